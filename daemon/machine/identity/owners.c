#include "daemon/machine/identity/owners.h"

/* Only samples that are still unread need the earlier ones. */
#define CHANGES_MAX 32

void owners_change(struct owner_vec *owners, uint32_t uid, uint64_t time_ns)
{
	if (owners->n == CHANGES_MAX) {
		owners->items[0].uid = UID_UNKNOWN;
		owner_vec_splice(owners, 1, 1, NULL, 0);
	}
	if (owner_vec_push(owners, (struct owner){ time_ns, uid }) < 0 && owners->n > 0)
		VEC_LAST(owners).uid = UID_UNKNOWN;
}

uint32_t owners_at(const struct owner_vec *owners, uint64_t time_ns)
{
	size_t n_before = VEC_PARTITION(owner, owners, owner->since_ns <= time_ns);

	return n_before > 0 ? owners->items[n_before - 1].uid : UID_AS_AT_FIRST;
}
