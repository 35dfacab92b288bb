/* sample-format: the fields of one PERF_RECORD_SAMPLE, as they stand in it.
 * Which fields a sample has is set by the attributes of its counter. Nothing here depends on earlier records, so a
 * sample can be read any number of times, in any order. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/capture/record.h"

/* The headers of older kernels lack these. */
#define BRANCH_HAS_COUNTERS (UINT64_C(1) << 19) /* PERF_SAMPLE_BRANCH_COUNTERS */
#define REGISTERS_HAVE_SIMD (UINT64_C(1) << 2)  /* PERF_SAMPLE_REGS_ABI_SIMD */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)  /* PERF_CONTEXT_USER_DEFERRED */
#define RECORD_DEFERRED_CHAIN 22                /* PERF_RECORD_CALLCHAIN_DEFERRED */

struct sample_format {
	uint64_t sample_type, read_format, registers_mask, interrupt_registers_mask;
	uint64_t branch_sample_type; /* with BRANCH_HAS_COUNTERS if any counter of the group asks for that */
	uint16_t max_stack;
};

/* What a sample holds beside the record that it becomes. A field that it lacks is zero. */
struct sample_extras {
	uint64_t period;
	uint64_t enabled_ns, running_ns; /* of its counter, in all */
	struct cursor counts;            /* of its group: read with sample_take_count() */
	uint64_t deferred_cookie;        /* names the later record that has its user chain */
	struct cursor stack_field;       /* the stack's copy, with its unused room and the sizes around it */
};

struct sample_format sample_format_of(const struct perf_event_attr *attr);

/* Fills in all of the record that is in these bytes, which leaves out the weights. -EBADMSG if they do not fit. */
int sample_read(const struct sample_format *format, struct cursor bytes, struct record *ret,
		struct sample_extras *ret_extras);

struct group_count {
	uint64_t id, value;
};

struct group_count sample_take_count(const struct sample_format *format, struct cursor *counts);

static inline struct perf_event_header record_header(struct cursor bytes)
{
	struct perf_event_header header;

	cursor_copy(&bytes, &header, sizeof(header));
	return header;
}

/* The room that these fields take, at eight bytes for each one that is present. */
static inline size_t fields_size(uint64_t present, uint64_t fields)
{
	return sizeof(uint64_t) * (size_t)__builtin_popcountll(present & fields);
}
