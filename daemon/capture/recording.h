/* recording: a perf.data file as a source of records, in time order.
 * recording-header.c reads what describes the file; recording.c indexes and plays the records. */
#pragma once

#include "daemon/capture/decoder.h"

struct indexed_record {
	uint64_t time_ns, offset;
};

DEFINE_VEC(indexed_record_vec, struct indexed_record);
DEFINE_HASH(build_id_hash, struct digest, struct build_id);

/* What tells whether the files and the kernel here are the ones that were recorded. */
struct recording_origin {
	uint64_t created_wall_ns, finished_wall_ns;
	char kernel_release[65];
	struct build_id kernel_build_id;
	uint64_t kernel_text; /* the address of _text, or 0 */
};

struct recording {
	struct cursor file, data;
	struct event_list *events;
	struct decoder decoder;
	struct recording_origin origin;
	struct build_id_hash build_ids; /* by path */
	bool marks_execs;

	struct indexed_record_vec index;
	size_t n_played;
	uint64_t begin_ns, end_ns; /* of the samples */
	uint64_t n_malformed;
};

/* Fills `events` too. Call recording_done() also after a failure. */
int recording_open(struct recording *recording, const char *path, struct event_list *events, struct complaint *why);
void recording_done(struct recording *recording);

/* Plays one record; false at the end. */
bool recording_play(struct recording *recording, const struct record_sink *sink);

/* The time of the next record to be played. */
uint64_t recording_position_ns(const struct recording *recording);

/* For recording.c: fills in everything up to `index` from `file`. */
int recording_read_header(struct recording *recording, struct complaint *why);
