/* bpf-list: the BPF programs that were loaded before the records began. /proc/kallsyms has them too, but without sizes,
 * and seccomp's nameless filters lie between them. */
#pragma once

#include "common/vec.h"

/* In the opener: it takes CAP_SYS_ADMIN. Appends, for each function, its 64-bit start and end and its name. */
int bpf_list_functions(struct byte_vec *out);
