/* fake-kernel: perf events on the made-up hybrid machine, which no test machine has. It refuses what the real kernel
 * refuses, and writes rings as the real one does. */
#pragma once

#include "daemon/capture/perf/counters.h"

struct fake_event {
	int fd; /* -1 once its number has been reused */
	struct perf_event_attr attr;
	unsigned cpu;
	struct fake_event *leader; /* NULL for a leader */
	struct fake_event *output; /* whose ring it writes to */
	uint8_t *pages;
	size_t ring_size;
	uint64_t n_dropped; /* and not yet reported */
	bool enabled;
};

struct fake_kernel {
	bool has_pmu;
	unsigned max_precision[2]; /* of the big cores and of the small ones */
	size_t lockable_bytes, locked_bytes;
	struct fake_event events[256];
	size_t n_events;

	struct event_list list;
	struct counters counters;
};

struct fake_kernel *fake_kernel_new(void);
void fake_kernel_free(struct fake_kernel *kernel);
DEFINE_CLEANUP(struct fake_kernel *, fake_kernel_free);

/* Fills `list` and `counters`. */
int fake_kernel_open(struct fake_kernel *kernel, const char *spec, size_t ring_size);

/* NULL if the event is not open on that CPU. EVENT_NONE is the side-band counter. */
struct fake_event *fake_event_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu);
struct fake_event *fake_twin_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu);

/* What the next read() of a leader gives. */
void fake_event_set_times(const struct fake_event *event, uint64_t enabled_ns, uint64_t running_ns);

uint64_t fake_event_id(const struct fake_kernel *kernel, const struct fake_event *event);

/* Adds the header and, except to a sample, the trailer. False if the ring had no room. */
bool fake_kernel_write(struct fake_kernel *kernel, struct fake_event *event, uint32_t type, uint16_t misc,
		       uint64_t time_ns, const void *body, size_t size);
