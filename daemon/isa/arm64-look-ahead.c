#include "daemon/isa/arm64-decode.h"
#include "daemon/isa/arm64-flow.h"
#include "daemon/isa/arm64-rule.h"

#define STEPS_MAX 64

/* What the instructions so far have done. Offsets are from the first stack pointer, or from the frame pointer once the
 * stack pointer has been taken from that. */
struct outlook {
	int64_t sp, link_offset;
	bool is_from_fp, has_loaded_link, has_loaded_record, has_overwritten_link;
};

static struct derived_rule rule_before_return(const struct outlook *outlook)
{
	int64_t link_depth = outlook->has_loaded_link ? outlook->sp - outlook->link_offset : 0;

	if (outlook->has_overwritten_link)
		return (struct derived_rule){};
	if (!outlook->is_from_fp)
		return arm64_rule_by_sp(outlook->sp, link_depth, outlook->has_loaded_record);
	if (outlook->has_loaded_record && outlook->link_offset == sizeof(uint64_t))
		return arm64_rule_by_fp(link_depth);
	return (struct derived_rule){};
}

struct derived_rule arm64_look_ahead(struct cursor bytes)
{
	const struct derived_rule in_prologue = { .kind = DERIVED_PROLOGUE }, unknown = {};
	struct outlook outlook = {};
	size_t at = 0;

	for (unsigned step = 0; step < STEPS_MAX; step++, at += ARM64_INSTRUCTION_SIZE) {
		struct arm64_instruction instruction = arm64_decode(bytes, at);
		bool link_is_as_it_was = !outlook.has_loaded_link && !outlook.has_overwritten_link;
		int32_t offset;
		bool has_link = arm64_transfers(instruction, ARM64_LINK, &offset);

		outlook.has_overwritten_link |= arm64_writes(instruction, ARM64_LINK);
		switch (instruction.effect) {
		case ARM64_STORE:
			if (link_is_as_it_was && arm64_transfers_record(instruction)) {
				if (arm64_pushes_record(instruction) || outlook.sp < 0)
					return arm64_rule_by_sp(0, 0, false);
				return in_prologue;
			}
			if (has_link)
				return unknown;
			outlook.sp += instruction.operand;
			break;
		case ARM64_LOAD:
			if (has_link) {
				outlook.link_offset = outlook.sp + offset;
				outlook.has_loaded_link = true;
				outlook.has_loaded_record = arm64_transfers_record(instruction);
				outlook.has_overwritten_link = false;
			}
			outlook.sp += instruction.operand;
			break;
		case ARM64_ADD_TO_SP:
			outlook.sp += instruction.operand;
			break;
		case ARM64_SET_FP:
			return link_is_as_it_was ? in_prologue : unknown;
		case ARM64_SP_FROM_FP:
			if (outlook.has_loaded_link)
				return unknown;
			outlook.is_from_fp = true;
			outlook.sp = instruction.operand;
			break;
		case ARM64_RETURN:
			return rule_before_return(&outlook);
		case ARM64_JUMP:
			at += (size_t)instruction.operand - ARM64_INSTRUCTION_SIZE;
			break;
		case ARM64_OTHER:
		case ARM64_PADDING:
		case ARM64_CONSTANT:
		case ARM64_BRANCH:
			break;
		default:
			return unknown;
		}
	}
	return unknown;
}
