/* Usage: low-code FILE [NAME]
 * Maps anonymous code and that file below itself, takes the name if there is one, and spins once the test lets it. */

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "workload.h"

DEFINE_CHAIN(low);

static void map_code(uintptr_t address, int flags, int fd)
{
	if (mmap((void *)address, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | flags, fd, 0) == MAP_FAILED)
		abort();
}

int main(int argc, char **argv)
{
	map_code(0x100000, MAP_ANONYMOUS, -1);
	map_code(0x200000, 0, open(argv[1], O_RDONLY | O_CLOEXEC));
	if (argc > 2)
		prctl(PR_SET_NAME, argv[2]);
	rendezvous(0);
	OUTER(low)(60000);
	return 0;
}
