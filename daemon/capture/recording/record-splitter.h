/* record-splitter: cuts a recording's data into whole records, in whatever pieces it arrives.
 * A pipe and a decompressor both end their pieces in the middle of records. Only such a record is copied. */
#pragma once

#include "common/vec.h"
#include "daemon/capture/perf/sample-format.h"

/* A zeroed splitter is at the beginning of a record. */
struct record_splitter {
	struct byte_vec partial;
	uint64_t n_to_skip; /* bytes after the last record that belong to none */
};

void record_splitter_done(struct record_splitter *splitter);

/* Consumes from the piece. 1 and a record, valid until the next call; 0 when the piece is used up; -EBADMSG for a
 * record whose size is impossible. */
int record_splitter_next(struct record_splitter *splitter, struct cursor *piece, struct cursor *ret);

static inline bool record_splitter_is_between_records(const struct record_splitter *splitter)
{
	return splitter->partial.n == 0 && splitter->n_to_skip == 0;
}
