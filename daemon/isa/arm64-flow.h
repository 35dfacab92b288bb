/* arm64-flow: code-flow.h for arm64. It follows the stack pointer, the frame pointer and the return address. */
#pragma once

#include "daemon/isa/code-flow.h"

int arm64_flow_find_starts(struct code_piece piece, struct function_starts *starts);
int arm64_flow_derive(struct code_piece piece, const struct function_starts *starts, struct derived_table *out);
struct derived_rule arm64_look_ahead(struct cursor bytes);
size_t arm64_flow_straight_size(struct cursor bytes);
