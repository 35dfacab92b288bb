/* answer: what a query's process writes, and the bound on the memory that it takes to do so. */
#pragma once

#include "common/macro.h"

struct answer {
	int fd; /* a memfd, which the loop sends on */
	size_t size, size_max;
};

/* -E2BIG if the answer would pass its limit, and -ENOMEM for any other failure. */
int answer_append(struct answer *answer, const void *bytes, size_t size);

/* Takes back all that has been appended. */
void answer_clear(struct answer *answer);

/* From here on, allocations fail once this process has grown by a query's allowance. */
void answer_bound_memory(void);
