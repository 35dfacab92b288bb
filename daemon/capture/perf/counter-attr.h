/* counter-attr: what the kernel is asked for, for each kind of counter.
 * These are pure functions of an event and the settings. A clock's counter is opened with a period that is slightly
 * off (attr_with_skew()), while the decoder gets the attributes without that, so that all its samples weigh the
 * same. */
#pragma once

#include <linux/perf_event.h>

#include "daemon/capture/event-spec.h"

struct counter_settings {
	uint32_t stack_size;
	size_t ring_size;      /* 0 to size it by the rate */
	size_t ring_bytes_max; /* of all the set's rings together, or 0. The smallest rings may exceed it. */
	uint64_t registers_mask;
	bool with_cgroups;
	bool is_for_one_cgroup; /* counters_open() takes this from its host */
	uint16_t max_stack;     /* kernel.perf_event_max_stack */
	uint64_t max_frequency; /* kernel.perf_event_max_sample_rate */
	unsigned slowdown;      /* the rates are halved this many times, and the weights grow to match */
	bool can_read_losses;   /* counters_open() finds this out: each counter counts its dropped samples */
};

/* What to count and how often, without what to record. The counter begins disabled. */
struct perf_event_attr attr_for_event(const struct event_spec *event, const struct event_variant *variant);

/* A counter that counts nothing, and is there for its records or as a probe. */
struct perf_event_attr attr_for_dummy(void);

/* Side-band records are those that explain samples: of forks, execs, mappings and the like. */
struct perf_event_attr attr_for_sideband(const struct counter_settings *settings, size_t ring_size);

/* The doorbell wakes its reader at the first exec, rename or mapping. */
struct perf_event_attr attr_for_doorbell(void);

/* Reports the BPF programs and trampolines of the whole machine, into the side-band ring. */
struct perf_event_attr attr_for_kernel_code(void);

/* The event by which the copier writes its records. */
struct perf_event_attr attr_for_copier(const struct counter_settings *settings);

/* For the event at `index` in the list, which must run on that CPU. A member takes no samples: its leader reads it. */
struct perf_event_attr attr_for_sampler(const struct counter_settings *settings, const struct event_list *events,
					uint32_t index, unsigned cpu);
struct perf_event_attr attr_for_member(const struct event_spec *event, unsigned cpu);

/* Makes a clock run up to 0.4% fast, or its twin (turns.h) as slow, so that within a long turn too the phase moves
 * against periods of whole seconds. Other counters are left as they are. */
struct perf_event_attr attr_with_skew(struct perf_event_attr attr, bool is_twin);
