#include "daemon/isa/arm64-rule.h"

#define STACK_ALIGNMENT 16

/* What the bit fields below can hold. */
#define FRAME_SIZE_LIMIT (128 * 1024)

union packing {
	struct derived_rule rule;
	struct {
		uint32_t kind : 4;
		uint32_t aligned_size : 13;
		uint32_t link_words : 14;
		uint32_t has_record : 1;
	};
};

static bool fits(int64_t n_bytes, int64_t unit)
{
	return n_bytes >= 0 && n_bytes < FRAME_SIZE_LIMIT && n_bytes % unit == 0;
}

static struct derived_rule pack(enum derived_kind kind, struct arm64_frame frame)
{
	union packing packing = {};

	if (!fits(frame.size, STACK_ALIGNMENT) || !fits(frame.link_depth, ARM64_WORD_SIZE))
		return (struct derived_rule){ .kind = DERIVED_NONE };
	packing.kind = kind;
	packing.aligned_size = (uint32_t)(frame.size / STACK_ALIGNMENT);
	packing.link_words = (uint32_t)(frame.link_depth / ARM64_WORD_SIZE);
	packing.has_record = frame.has_record;
	return packing.rule;
}

struct derived_rule arm64_rule_by_sp(int64_t frame_size, int64_t link_depth, bool has_record)
{
	return pack(DERIVED_BY_SP, (struct arm64_frame){ frame_size, link_depth, has_record });
}

struct derived_rule arm64_rule_by_fp(int64_t link_depth)
{
	return pack(DERIVED_BY_FP, (struct arm64_frame){ .link_depth = link_depth });
}

struct arm64_frame arm64_rule_unpack(struct derived_rule rule)
{
	union packing packing = { .rule = rule };

	return (struct arm64_frame){
		.size = (int64_t)STACK_ALIGNMENT * packing.aligned_size,
		.link_depth = ARM64_WORD_SIZE * packing.link_words,
		.has_record = packing.has_record,
	};
}
