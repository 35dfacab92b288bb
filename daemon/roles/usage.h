/* usage: the CPU time and the memory that our own processes use. Nothing here can stall the loop. */
#pragma once

#include "common/macro.h"

struct usage_totals {
	uint64_t cpu_ns, resident_bytes;
	uint64_t anonymous_bytes; /* the part that the kernel cannot take back */
};

/* 0 if there is no such process. */
uint64_t process_cpu_ns(pid_t pid);

/* Adds nothing if there is no such process. */
void usage_add_process(struct usage_totals *totals, pid_t pid);

/* Of all that have been waited for. */
uint64_t usage_ended_children_cpu_ns(void);
