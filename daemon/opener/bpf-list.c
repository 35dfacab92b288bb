#include "daemon/opener/bpf-list.h"

#include <endian.h>
#include <inttypes.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

/* The verifier's own limit. */
#define FUNCTIONS_MAX 256

static int bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

/* The unused part of the union must be zero, which an initialiser does not promise. */
#define ZEROED(attr) ((union bpf_attr *)memset(&(attr), 0, sizeof(attr)))

static int add_program(uint32_t id, struct byte_vec *out)
{
	uint64_t starts[FUNCTIONS_MAX] = {}, tag;
	uint32_t sizes[FUNCTIONS_MAX] = {};
	struct bpf_prog_info info = {
		.nr_jited_ksyms = FUNCTIONS_MAX,
		.nr_jited_func_lens = FUNCTIONS_MAX,
		.jited_ksyms = (uintptr_t)starts,
		.jited_func_lens = (uintptr_t)sizes,
	};
	_cleanup_close_ int fd = -1;
	union bpf_attr attr;
	char name[80];
	int length;

	ZEROED(attr)->prog_id = id;
	fd = bpf(BPF_PROG_GET_FD_BY_ID, &attr);
	ZEROED(attr)->info.bpf_fd = (uint32_t)fd;
	attr.info.info = (uintptr_t)&info;
	attr.info.info_len = sizeof(info);
	if (fd < 0 || bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) < 0)
		return 0;
	memcpy(&tag, info.tag, sizeof(tag));
	length = snprintf(name, sizeof(name), "bpf_prog_%016" PRIx64 "%s%.*s", be64toh(tag), *info.name ? "_" : "",
			  (int)sizeof(info.name), info.name);
	for (size_t i = 0; i < FUNCTIONS_MAX && starts[i] != 0; i++) {
		uint64_t range[] = { starts[i], starts[i] + sizes[i] };

		/* Only the first function is the program itself. */
		if (i > 0)
			snprintf(name + length, sizeof(name) - (size_t)length, ".part.%zu", i);
		/* The list must never end within an entry. */
		if (byte_vec_reserve(out, sizeof(range) + sizeof(name)) < 0)
			return -ENOMEM;
		byte_vec_append(out, (const char *)range, sizeof(range));
		byte_vec_append(out, name, strlen(name) + 1);
	}
	return 0;
}

int bpf_list_functions(struct byte_vec *out)
{
	union bpf_attr attr;
	int r = 0;

	for (ZEROED(attr); r == 0 && bpf(BPF_PROG_GET_NEXT_ID, &attr) == 0; attr.start_id = attr.next_id)
		r = add_program(attr.next_id, out);
	return r;
}
