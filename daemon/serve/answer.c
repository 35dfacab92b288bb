#include "daemon/serve/answer.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/io.h"

#define ALLOWANCE_BYTES (512 * MIB)

#define HUGE_PAGE_BYTES (2 * MIB)
#define QUICK_HEAP_BYTES (64 * MIB)
#define MAPPED_BLOCKS_MAX 65536 /* the C library's default, which a replay has changed */

int answer_append(struct answer *answer, const void *bytes, size_t size)
{
	assert(answer->size <= answer->size_max);

	if (size > answer->size_max - answer->size)
		return -E2BIG;
	if (write_all(answer->fd, bytes, size) < 0)
		return -ENOMEM;
	answer->size += size;
	return 0;
}

void answer_clear(struct answer *answer)
{
	if (ftruncate(answer->fd, 0) == 0 && lseek(answer->fd, 0, SEEK_SET) == 0)
		answer->size = 0;
}

/* The size of the private mappings, which is what RLIMIT_DATA limits, and of the stack. */
static int read_data_bytes(size_t *ret)
{
	char line[128], *field = line;
	size_t n_pages = 0;
	int r = read_line(line, sizeof(line), "/proc/self/statm");

	if (r < 0)
		return r;
	/* It is the sixth number. */
	for (int i = 0; i < 6; i++)
		n_pages = strtoul(field, &field, 10);
	*ret = n_pages * (size_t)getpagesize();
	return 0;
}

/* Most queries fit in a first stretch of huge pages, which spares them their page faults. Beyond it a large vector gets
 * a mapping of its own, and so grows without a copy and leaves no hole behind. */
static void prepare_heap(void)
{
	void *stretch;

	mallopt(M_TRIM_THRESHOLD, -1);
	mallopt(M_MMAP_MAX, 0);
	stretch = aligned_alloc(HUGE_PAGE_BYTES, QUICK_HEAP_BYTES);
	if (stretch)
		madvise(stretch, QUICK_HEAP_BYTES, MADV_HUGEPAGE);
	free(stretch);
	mallopt(M_MMAP_MAX, MAPPED_BLOCKS_MAX);
	mallopt(M_MMAP_THRESHOLD, MIB);
}

void answer_bound_memory(void)
{
	struct rlimit limit;
	size_t data_bytes;

	prepare_heap();
	if (read_data_bytes(&data_bytes) < 0)
		return;
	if (getrlimit(RLIMIT_DATA, &limit) < 0)
		return;
	limit.rlim_cur = MIN(limit.rlim_cur, data_bytes + ALLOWANCE_BYTES - QUICK_HEAP_BYTES);
	/* The sanitizer holds on to what is freed, and dies where an allocation would fail. */
#ifndef __SANITIZE_ADDRESS__
	(void)setrlimit(RLIMIT_DATA, &limit);
#endif
}
