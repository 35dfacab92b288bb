/* decoder: the kernel's bytes -> records.
 * A record's layout depends on the attributes of the counter that wrote it, so every counter is registered first. The
 * decoder also keeps what spans records: each group member's last count, and when throttling began. */
#pragma once

#include <linux/perf_event.h>

#include "common/hash.h"
#include "common/vec.h"
#include "daemon/capture/record.h"

/* For a counter that only carries side-band records. */
#define EVENT_NONE UINT32_MAX

struct stream {
	uint32_t event;
	uint64_t sample_type, read_format, branch_sample_type, registers_mask, interrupt_registers_mask;
	uint64_t period;      /* for samples that carry none */
	uint64_t interval_ns; /* between samples, or 0 if they do not follow a clock */
	uint16_t max_stack;
	bool has_trailer, wants_build_ids, excludes_idle;

	uint64_t last_count;
	bool follows_loss; /* of a leader: samples were dropped since its last one */
	uint64_t throttled_ns;
};

DEFINE_VEC(stream_vec, struct stream);

/* A zeroed decoder is empty. */
struct decoder {
	struct stream_vec streams;
	struct index_hash by_id;
};

void decoder_done(struct decoder *decoder);
int decoder_add_stream(struct decoder *decoder, uint64_t id, uint32_t event, const struct perf_event_attr *attr);

/* The members' growth up to the stream's next sample belongs to samples that were dropped. */
void decoder_note_loss(struct decoder *decoder, uint64_t id);

/* 0 for a record that has none. */
uint64_t decoder_time_of(struct decoder *decoder, struct cursor bytes);

/* Passes on at most one record; types that profd has no use for are skipped. -EBADMSG if the bytes do not fit. */
int decoder_feed(struct decoder *decoder, struct cursor bytes, const struct record_sink *sink);

/* Makes sense of a PERF_RECORD_MMAP or MMAP2 for a kernel address too, which decoder_feed() skips. */
int decoder_read_map(struct decoder *decoder, struct cursor bytes, struct record *ret);

static inline struct perf_event_header record_header(struct cursor bytes)
{
	struct perf_event_header header;

	cursor_copy(&bytes, &header, sizeof(header));
	return header;
}
