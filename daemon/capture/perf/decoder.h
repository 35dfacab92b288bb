/* decoder: the kernel's bytes -> records.
 * A record's layout depends on the attributes of the counter that wrote it, so every counter is registered first, as a
 * stream. The decoder also keeps what spans records: each counter's last reading, and when throttling began. */
#pragma once

#include "common/hash.h"
#include "common/vec.h"
#include "daemon/capture/perf/sample-format.h"
#include "daemon/capture/perf/skid.h"

/* For a counter that only carries side-band records. */
#define EVENT_NONE UINT32_MAX

/* A counter's totals at the last sample that had them. */
struct counter_totals {
	uint64_t count, enabled_ns, running_ns;
	uint64_t n_losses; /* the decoder's, by then */
};

struct stream {
	uint32_t event;
	struct sample_format format;
	uint64_t period;      /* for samples that carry none */
	uint64_t interval_ns; /* between samples, or 0 if they do not follow a clock */
	bool has_trailer, wants_build_ids, excludes_idle, is_clock, takes_samples, is_precise;
	bool counts_by_thread; /* each thread has inherited a counter of its own, under the same id */
	bool is_scaled;        /* whenever it is enabled but not running, that is for want of room in the PMU */

	struct skid skid;
	struct counter_totals reading; /* unless it counts by thread */
	uint64_t last_loss;            /* the decoder's n_losses just after this leader last dropped samples */
	uint64_t throttled_ns;
};

/* Thread ids are reused, and serials are not. */
struct counted_thread {
	uint32_t serial;
	uint64_t n_losses; /* the decoder's, when it began */
};

/* The callers of the samples that a thread had during one stay in the kernel, taken as it left. */
struct deferred_chain {
	struct cursor addresses;
	uint64_t since_ns; /* the thread ran another program before that */
};

struct deferred_key {
	uint64_t cookie, tid;
};

DEFINE_VEC(stream_vec, struct stream);
DEFINE_HASH(counted_thread_hash, uint32_t, struct counted_thread);
DEFINE_HASH(counter_totals_hash, uint64_t, struct counter_totals);
DEFINE_HASH(deferred_chain_hash, struct deferred_key, struct deferred_chain);

/* A zeroed decoder is empty, and is for this machine's counters. */
struct decoder {
	struct stream_vec streams;
	struct index_hash by_id;
	bool wants_build_ids, counts_by_thread; /* some stream does */
	bool knows_pmu;
	enum precise_pmu pmu;

	uint64_t n_losses;
	struct counted_thread_hash threads; /* by tid */
	uint32_t last_serial;
	struct counter_totals_hash thread_readings; /* by stream and thread's serial */
	struct deferred_chain_hash deferred_chains;

	uint64_t n_scaled;          /* samples whose weights make up for multiplexing */
	uint64_t n_mixed_registers; /* samples that lost their callers to skid */
};

void decoder_done(struct decoder *decoder);
int decoder_add_stream(struct decoder *decoder, uint64_t id, uint32_t event, const struct perf_event_attr *attr);

/* Streams are added with their events' places in a list. This gives them the numbers that history has for those. */
void decoder_renumber(struct decoder *decoder, const uint32_t numbers[EVENTS_MAX]);

/* NULL if there is none. */
struct stream *decoder_find_stream(struct decoder *decoder, uint64_t id);

/* The stream whose layout the record has. There must be at least one. */
struct stream *decoder_stream_of(struct decoder *decoder, struct cursor bytes);

/* For the counters of another machine, before the first sample is fed. */
void decoder_set_pmu(struct decoder *decoder, enum precise_pmu pmu);

/* The members' growth up to the stream's next sample belongs to samples that were dropped. */
void decoder_note_loss(struct decoder *decoder, uint64_t id);

/* 0 for a record that has none. */
uint64_t decoder_time_of(struct decoder *decoder, struct cursor bytes);

/* The thread in the trailer of a record that is not a sample. */
uint32_t decoder_tid_of(struct decoder *decoder, struct cursor bytes);

/* Passes on at most one record; types that profd has no use for are skipped. -EBADMSG if the bytes do not fit. */
int decoder_feed(struct decoder *decoder, struct cursor bytes, const struct record_sink *sink);

/* Makes sense of a PERF_RECORD_MMAP or MMAP2 for a kernel address too, which decoder_feed() skips. */
int decoder_read_map(struct decoder *decoder, struct cursor bytes, struct record *ret);
