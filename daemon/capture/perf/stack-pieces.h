/* stack-pieces: puts the pages that the copier has written for a stack order (copier.h) together with their sample.
 * A zeroed set is empty. */
#pragma once

#include "common/vec.h"
#include "daemon/capture/record.h"

struct pieced_stack {
	uint64_t start;
	struct byte_vec bytes;
};

struct stack_pieces {
	struct pieced_stack own, other;
};

void stack_pieces_done(struct stack_pieces *pieces);
void stack_pieces_clear(struct stack_pieces *pieces);

static inline bool stack_pieces_are_empty(const struct stack_pieces *pieces)
{
	return pieces->own.bytes.n == 0 && pieces->other.bytes.n == 0;
}

/* The record is a stack_piece and its bytes. */
void stack_pieces_add(struct stack_pieces *pieces, struct cursor record);

/* The sample then points into the pieces, until they next change. */
void stack_pieces_extend(struct stack_pieces *pieces, struct sample *sample);
