/* fake-kernel: perf events on the made-up hybrid machine, which no test machine has. It refuses what the real kernel
 * refuses, and writes rings as the real one does. */
#pragma once

#include "common/clock.h"
#include "daemon/capture/perf/counters.h"

struct fake_event {
	int fd; /* an eventfd that nothing signals; -1 once it is closed */
	uint64_t id;
	struct perf_event_attr attr;
	unsigned cpu;
	struct fake_event *leader; /* NULL for a leader */
	struct fake_event *output; /* whose ring it writes to */
	uint8_t *pages;
	size_t ring_size;
	uint64_t n_dropped; /* by its ring, and not yet reported */
	uint64_t n_lost;    /* of its own records, in all */
	struct counter_times times;
	bool enabled;
};

struct fake_kernel {
	bool has_pmu;
	unsigned max_precision[2]; /* of the big cores and of the small ones */
	size_t lockable_bytes, locked_bytes;
	struct fake_event events[256];
	size_t n_events; /* places that have been used. Once all have, those of closed events are used again. */
	uint64_t last_id;
	const struct clock *clock; /* unless NULL, the side-band counters run by it */

	struct event_list list;
	struct counters counters;
};

/* There is one at a time. */
struct fake_kernel *fake_kernel_new(void);
void fake_kernel_free(struct fake_kernel *kernel);
DEFINE_CLEANUP(struct fake_kernel *, fake_kernel_free);

struct perf_host fake_kernel_host(struct fake_kernel *kernel);

/* Fills `list` and `counters`. */
int fake_kernel_open(struct fake_kernel *kernel, const char *spec, size_t ring_size);

/* NULL if the event is not open on that CPU. EVENT_NONE is the side-band counter. */
struct fake_event *fake_event_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu);
struct fake_event *fake_twin_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu);

/* What a read() of a leader gives. */
void fake_event_set_times(struct fake_event *event, uint64_t enabled_ns, uint64_t running_ns);

uint64_t fake_event_id(const struct fake_kernel *kernel, const struct fake_event *event);

/* Adds the header and, except to a sample, the trailer. False if the ring had no room. */
bool fake_kernel_write(struct fake_kernel *kernel, struct fake_event *event, uint32_t type, uint16_t misc,
		       uint64_t time_ns, const void *body, size_t size);
