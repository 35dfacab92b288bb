/* bpf-list: the BPF programs that were loaded before the records began. /proc/kallsyms has them too, but without sizes,
 * and seccomp's nameless filters lie between them. */
#pragma once

#include "common/vec.h"

/* Appends an answer to MESSAGE_LIST_BPF. It takes CAP_SYS_ADMIN. */
int bpf_list_functions(struct byte_vec *out);
