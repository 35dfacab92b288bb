/* owners: the changes of a process's effective user, through time. A zeroed list is empty. */
#pragma once

#include "common/vec.h"

#define UID_UNKNOWN UINT32_MAX

/* Before any change. That user is in the process's identity, since /proc may tell it only after the first sample. */
#define UID_AS_AT_FIRST (UINT32_MAX - 1)

struct owner {
	uint64_t since_ns;
	uint32_t uid;
};

DEFINE_VEC(owner_vec, struct owner);

void owners_change(struct owner_vec *owners, uint32_t uid, uint64_t time_ns);
uint32_t owners_at(const struct owner_vec *owners, uint64_t time_ns);
