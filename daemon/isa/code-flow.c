#include "daemon/isa/code-flow.h"

#include "daemon/isa/arm64-flow.h"
#include "daemon/isa/x86-flow.h"

int code_flow_find_starts(struct code_piece piece, enum isa isa, struct function_starts *starts)
{
	if (isa == ISA_ARM64)
		return arm64_flow_find_starts(piece, starts);
	return x86_flow_find_starts(piece, isa_word_size(isa), starts);
}

int code_flow_derive(struct code_piece piece, enum isa isa, const struct function_starts *starts,
		     struct derived_table *out)
{
	if (isa == ISA_ARM64)
		return arm64_flow_derive(piece, starts, out);
	return x86_flow_derive(piece, isa_word_size(isa), starts, out);
}

struct derived_rule code_flow_look_ahead(struct cursor bytes, enum isa isa)
{
	return isa == ISA_ARM64 ? arm64_look_ahead(bytes) : x86_flow_look_ahead(bytes, isa_word_size(isa));
}

size_t code_flow_straight_size(struct cursor bytes, enum isa isa)
{
	return isa == ISA_ARM64 ? arm64_flow_straight_size(bytes) : x86_flow_straight_size(bytes, isa_word_size(isa));
}
