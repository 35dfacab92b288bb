/* late-rules: remembers late rules (late-rule.h) by the address that was asked about. A zeroed set is empty. */
#pragma once

#include "common/hash.h"
#include "daemon/isa/late-rule.h"

DEFINE_VEC(late_rule_vec, struct late_rule);

struct late_rules {
	struct index_hash by_address; /* an index into `distinct` */
	struct digest_hash by_content;
	struct late_rule_vec distinct;
};

void late_rules_done(struct late_rules *rules);

/* NULL if there is none. It is valid until the next change. */
const struct late_rule *late_rules_get(const struct late_rules *rules, uint64_t address);

/* A set that has `n_max` addresses starts afresh. */
int late_rules_put(struct late_rules *rules, uint64_t address, const struct late_rule *rule, size_t n_max);
