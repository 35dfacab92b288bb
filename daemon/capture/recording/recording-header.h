/* recording-header: what a recording says about itself: its counters, and the machine and the files that it is of.
 * A file has that in a header and in sections after the data. What perf writes to a pipe has the same in records of
 * perf's own types, before the first sample. Both become streams in a decoder. */
#pragma once

#include "daemon/capture/origin.h"
#include "daemon/capture/recording/recording-events.h"

#define CUT_SHORT_MESSAGE "It is cut short or damaged. Copy it again in full, or record again."

/* The magic number and the header's size, which is all the header that a pipe has. */
#define RECORDING_PREFIX_SIZE 16

/* Types from the first of these up are perf's own, not the kernel's. */
enum {
	FIRST_TOOL_RECORD = 64,
	TOOL_RECORD_ATTR = 64,
	TOOL_RECORD_TRACING_DATA = 66,
	TOOL_RECORD_BUILD_ID = 67,
	TOOL_RECORD_ID_INDEX = 69,
	TOOL_RECORD_AUXTRACE = 71,
	TOOL_RECORD_EVENT_UPDATE = 78,
	TOOL_RECORD_FEATURE = 80,
	TOOL_RECORD_COMPRESSED = 81,
	TOOL_RECORD_COMPRESSED_2 = 83, /* it begins with its data's size, and ends with padding */
};

DEFINE_HASH(build_id_hash, struct digest, struct build_id);

struct recording_header {
	struct recorded_event_vec events;
	struct decoder decoder; /* until recording_header_finish(), a stream's event is an index of `events` */
	struct recording_origin origin;
	struct build_id_hash build_ids; /* by path */
	bool marks_execs, has_groups;
	enum precise_pmu pmu;
};

void recording_header_done(struct recording_header *header);

/* From its first RECORDING_PREFIX_SIZE bytes: 1 for the form that perf writes to a pipe, and 0 for a file's. */
int recording_is_piped(struct cursor start, struct complaint *why);

/* For a file's form. `ret_data` is the part that has the records. */
int recording_header_read_file(struct recording_header *header, struct cursor file, struct cursor *ret_data,
			       struct complaint *why);

/* For a record of one of perf's own types, in either form. */
int recording_header_read_record(struct recording_header *header, struct cursor bytes, struct complaint *why);

/* After the last of those: fills `events`, and gives the decoder their numbers. */
int recording_header_finish(struct recording_header *header, struct event_list *events, struct complaint *why);
