/* Usage: bpf-updates MS. Updates a BPF map of its own, during which the kernel runs no BPF program for a sample. */

#include <linux/bpf.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "workload.h"

#define VALUE_SIZE 16384

int main(int argc, char **argv)
{
	static char value[VALUE_SIZE];
	union bpf_attr map = {
		.map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = VALUE_SIZE, .max_entries = 1
	};
	uint32_t key = 0;
	union bpf_attr update = { .key = (uintptr_t)&key, .value = (uintptr_t)value };
	long fd = syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));

	if (argc != 2 || fd < 0)
		err(EXIT_FAILURE, "bpf");
	update.map_fd = (uint32_t)fd;
	FOR_CPU_MS(atol(argv[1]))
		for (int i = 0; i < 100; i++)
			syscall(SYS_bpf, BPF_MAP_UPDATE_ELEM, &update, sizeof(update));
	return EXIT_SUCCESS;
}
