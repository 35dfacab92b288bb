#include "daemon/capture/recording/record-splitter.h"

void record_splitter_done(struct record_splitter *splitter)
{
	byte_vec_done(&splitter->partial);
}

/* 1 once the partial record has that many bytes. */
static int fill_to(struct byte_vec *partial, size_t size, struct cursor *piece)
{
	struct cursor added;

	if (partial->n >= size)
		return 1;
	added = cursor_take(piece, MIN(size - partial->n, piece->left));
	if (byte_vec_append(partial, (const char *)added.at, added.left) < 0)
		return -ENOMEM;
	return partial->n == size;
}

int record_splitter_next(struct record_splitter *splitter, struct cursor *piece, struct cursor *ret)
{
	struct byte_vec *partial = &splitter->partial;
	size_t size;
	int r;

	splitter->n_to_skip -= cursor_take(piece, MIN(splitter->n_to_skip, piece->left)).left;
	if (piece->left == 0)
		return 0;
	size = record_header(*piece).size;
	if (partial->n == 0 && size >= sizeof(struct perf_event_header) && size <= piece->left) {
		*ret = cursor_take(piece, size);
		return 1;
	}

	r = fill_to(partial, sizeof(struct perf_event_header), piece);
	if (r <= 0)
		return r;
	size = record_header(cursor_over(partial->items, partial->n)).size;
	if (size < sizeof(struct perf_event_header))
		return -EBADMSG;
	r = fill_to(partial, size, piece);
	if (r <= 0)
		return r;
	*ret = cursor_over(partial->items, size);
	partial->n = 0;
	return 1;
}
