#include "common/heap.h"

#include <malloc.h>
#include <sys/mman.h>

#include "common/macro.h"

#define HUGE_PAGE_SIZE (2 * MIB)
#define RESERVED_SIZE (256 * MIB)

void heap_favour_speed(void)
{
	static bool is_done;
	void *reserve;

	if (is_done)
		return;
	is_done = true;
	mallopt(M_MMAP_MAX, 0);
	mallopt(M_TRIM_THRESHOLD, -1);
	/* Freed untouched, it becomes the room that later allocations come from. */
	reserve = aligned_alloc(HUGE_PAGE_SIZE, RESERVED_SIZE);
	if (reserve)
		madvise(reserve, RESERVED_SIZE, MADV_HUGEPAGE);
	free(reserve);
}

/* The C library would raise both thresholds once one large table has been freed. */
void heap_favour_memory(void)
{
	mallopt(M_MMAP_THRESHOLD, 256 * KIB);
	mallopt(M_TRIM_THRESHOLD, MIB);
}
