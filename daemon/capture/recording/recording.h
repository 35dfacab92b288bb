/* recording: what perf record wrote, as a source of records in time order.
 * It is read to its end and indexed first, and then played. A file's records stay where they are, in a mapping. Those
 * that come through a pipe or compressed are held in memory, without the unused room of their stack copies: no
 * temporary file may have stack bytes. */
#pragma once

#include "daemon/capture/recording/record-splitter.h"
#include "daemon/capture/recording/recording-header.h"

struct indexed_record {
	uint64_t time_ns;
	uint64_t offset; /* in `file`, or in `held` if it has RECORD_IS_HELD */
};

#define RECORD_IS_HELD (UINT64_C(1) << 63)

DEFINE_VEC(indexed_record_vec, struct indexed_record);

/* perf record -z makes one zstd stream of the kernel's records, and cuts that into records of its own. */
struct decompression {
	struct ZSTD_DCtx_s *context;
	uint8_t *buffer;
	struct record_splitter splitter;
	uint64_t n_bytes_in, n_bytes_out;
};

struct recording {
	struct event_list *events;
	struct recording_header header;

	struct cursor file;
	bool is_mapped;
	struct byte_vec arrived; /* of the pieces: their first bytes, or all if they are of a file's form */
	bool is_piped;           /* the pieces have turned out to be of a pipe's form */
	uint64_t first_arrival_ns;
	struct record_splitter splitter;
	uint64_t n_bytes_split;
	struct decompression decompression;
	struct byte_vec held;
	uint64_t memory_used, memory_max;

	struct indexed_record_vec index;
	struct time_by_id exits; /* what `header.origin` points to */
	bool has_deferred_chains;
	size_t n_played;
	uint64_t begin_ns, end_ns; /* of the samples */
	uint64_t n_malformed;
};

/* `events` is filled when the recording has been read. */
void recording_init(struct recording *recording, struct event_list *events);
void recording_done(struct recording *recording);

/* Reads all of a regular file. The descriptor is not needed afterwards. */
int recording_read_file(struct recording *recording, int fd, struct complaint *why);

/* Instead of that, for a pipe: each piece as it comes, and then the end. */
int recording_read_piece(struct recording *recording, struct cursor piece, struct complaint *why);
int recording_end_pieces(struct recording *recording, struct complaint *why);

struct cursor recording_bytes_of(const struct recording *recording, const struct indexed_record *entry);

/* Plays one record; false at the end. */
bool recording_play(struct recording *recording, const struct record_sink *sink);

/* The time of the next record to be played. */
uint64_t recording_position_ns(const struct recording *recording);
