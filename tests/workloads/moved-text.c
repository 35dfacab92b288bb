/* Usage: moved-text whole|part mmap|mremap. Moves its own text to anonymous memory, as programs do to have huge pages.
 * Built with -DMOVER, it is the library that does so. */

#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096L

void move_text(char *start, size_t size, int by_mremap);

#ifdef MOVER

void move_text(char *start, size_t size, int by_mremap)
{
	char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(copy, start, size);
	if (by_mremap) {
		if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
			err(EXIT_FAILURE, "mremap");
	} else {
		if (mmap(start, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
			 0) == MAP_FAILED)
			err(EXIT_FAILURE, "mmap");
		memcpy(start, copy, size);
	}
	if (mprotect(start, size, PROT_READ | PROT_EXEC) < 0)
		err(EXIT_FAILURE, "mprotect");
}

#else

__asm__(".text\n.fill 3 * 4096, 1, 0xcc");
DEFINE_CHAIN(moved);
__asm__(".text\n.fill 3 * 4096, 1, 0xcc");

/* The bounds of the map that has this code. */
static void find_text(uintptr_t *ret_start, uintptr_t *ret_end)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512], *rest;

	while (fgets(line, sizeof(line), maps)) {
		*ret_start = strtoul(line, &rest, 16);
		*ret_end = strtoul(rest + 1, NULL, 16);
		if (*ret_end > (uintptr_t)moved_inner)
			break;
	}
	fclose(maps);
}

int main(int argc, char **argv)
{
	uintptr_t start = 0, end = 0;

	find_text(&start, &end);
	if (strcmp(argv[1], "part") == 0) {
		start += PAGE;
		end -= PAGE;
	}
	move_text((char *)start, end - start, strcmp(argv[2], "mremap") == 0);
	rendezvous(0);
	moved_outer(200);
	return EXIT_SUCCESS;
}

#endif
