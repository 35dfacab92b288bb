#include "daemon/unwind/rules/late-rules.h"

/* Real code has far fewer distinct rules than addresses. */
#define ADDRESSES_PER_RULE 8

void late_rules_done(struct late_rules *rules)
{
	index_hash_done(&rules->by_address);
	digest_hash_done(&rules->by_content);
	late_rule_vec_done(&rules->distinct);
}

const struct late_rule *late_rules_get(const struct late_rules *rules, uint64_t address)
{
	const uint32_t *index = index_hash_get(&rules->by_address, address);

	return index ? &rules->distinct.items[*index] : NULL;
}

int late_rules_put(struct late_rules *rules, uint64_t address, const struct late_rule *rule, size_t n_max)
{
	uint32_t *id;

	if (rules->by_address.n >= n_max || rules->distinct.n >= n_max / ADDRESSES_PER_RULE)
		late_rules_done(rules);
	if (late_rule_vec_reserve(&rules->distinct, 1) < 0)
		return -ENOMEM;
	id = digest_hash_ensure(&rules->by_content, digest_of(rule, sizeof(*rule)));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		late_rule_vec_push(&rules->distinct, *rule);
		*id = (uint32_t)rules->distinct.n;
	}
	return index_hash_put(&rules->by_address, address, *id - 1);
}
