/* x86-flow: code-flow.h for x86, where `word_size` is 8 or 4. It counts what is pushed. */
#pragma once

#include "daemon/isa/code-flow.h"

int x86_flow_find_starts(struct code_piece piece, unsigned word_size, struct function_starts *starts);
int x86_flow_derive(struct code_piece piece, unsigned word_size, const struct function_starts *starts,
		    struct derived_table *out);
struct derived_rule x86_flow_look_ahead(struct cursor bytes, unsigned word_size);
size_t x86_flow_straight_size(struct cursor bytes, unsigned word_size);
