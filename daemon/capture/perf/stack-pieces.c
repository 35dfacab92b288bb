#include "daemon/capture/perf/stack-pieces.h"

#include "daemon/capture/bpf/copier.h"

/* perf's number on x86, where alone there are pieces. */
#define REGISTER_SP 7

/* Zeroes could be read as the end of the stack. */
#define FILLER 0xff

void stack_pieces_done(struct stack_pieces *pieces)
{
	byte_vec_done(&pieces->own.bytes);
	byte_vec_done(&pieces->other.bytes);
}

void stack_pieces_clear(struct stack_pieces *pieces)
{
	pieces->own.bytes.n = pieces->other.bytes.n = 0;
}

void stack_pieces_add(struct stack_pieces *pieces, struct cursor record)
{
	struct pieced_stack *stack;
	struct stack_piece piece;
	struct cursor bytes;
	size_t n_missing;

	cursor_copy(&record, &piece, sizeof(piece));
	bytes = cursor_take(&record, piece.size);
	if (bytes.failed || piece.offset > ORDER_DEPTH_MAX)
		return;
	stack = piece.is_of_other ? &pieces->other : &pieces->own;
	if (piece.start != stack->start || piece.offset < stack->bytes.n)
		stack->bytes.n = 0;
	stack->start = piece.start;
	n_missing = piece.offset - stack->bytes.n;
	if (byte_vec_reserve(&stack->bytes, n_missing + bytes.left + 1) < 0)
		return;
	memset(stack->bytes.items + stack->bytes.n, FILLER, n_missing);
	stack->bytes.n += n_missing;
	byte_vec_append(&stack->bytes, (const char *)bytes.at, bytes.left);
}

void stack_pieces_extend(struct stack_pieces *pieces, struct sample *sample)
{
	unsigned n_before_sp = (unsigned)__builtin_popcountll(sample->registers_mask & ((1 << REGISTER_SP) - 1));
	struct cursor sp = cursor_slice(sample->registers, n_before_sp * sizeof(uint64_t), sizeof(uint64_t));
	struct byte_vec *own = &pieces->own.bytes;

	if (own->n > sample->stack.left && cursor_u64(&sp) == pieces->own.start) {
		if (sample->stack.left > 0)
			memcpy(own->items, sample->stack.at, sample->stack.left);
		sample->stack = cursor_over(own->items, own->n);
		sample->is_stack_extended = true;
	}
	sample->other_start = pieces->other.start;
	sample->other_stack = cursor_over(pieces->other.bytes.items, pieces->other.bytes.n);
}
