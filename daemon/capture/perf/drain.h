/* drain: one pass over every CPU's rings.
 * Rings are not ordered against each other. So a pass first gives the sink the side-band records of all CPUs in time
 * order, and only then the samples, CPU by CPU, from where they lie. Whatever a sample depends on was written before
 * it, and has therefore been seen. */
#pragma once

#include "daemon/capture/perf/counters.h"

struct pending_record {
	uint64_t time_ns;
	size_t offset, size;
};

DEFINE_VEC(pending_record_vec, struct pending_record);

/* The kernel reports drops twice, and each way can be the first. */
struct loss_tally {
	uint64_t in_records, passed_on;
};

DEFINE_VEC(loss_tally_vec, struct loss_tally);

/* Says whether a sample is of nothing but idleness, by its stack alone. */
struct idle_judge {
	bool (*is_idle)(void *userdata, const struct record *record);
	void *userdata;
};

struct drain {
	struct counters *counters;
	struct record_sink sink;
	struct idle_judge idle_judge; /* optional: the sink is spared such samples, and their repeats are not decoded */
	uint64_t (*now_ns)(void);
	uint64_t taken_over_ns; /* another drain has passed on the records up to here */
	uint64_t done_ns;       /* every record up to here has been passed on */
	uint64_t n_sideband, n_sideband_lost, n_malformed;

	struct byte_vec sideband_bytes;
	struct pending_record_vec sideband_order;
	struct loss_tally_vec losses; /* one for each CPU */
};

int drain_init(struct drain *drain, struct counters *counters, struct record_sink sink, uint64_t (*now_ns)(void));
void drain_done(struct drain *drain);

/* Goes on where another has stopped, whose last pass came after our counters were enabled. */
void drain_take_over(struct drain *drain, const struct drain *earlier);

/* Passes on every record up to now, and advances done_ns. */
void drain_pass(struct drain *drain);

/* For counters without side-band rings, once another drain has reached that time. */
void drain_samples_until(struct drain *drain, uint64_t until_ns);
