/* timebase: history's clock, and how it relates to the records' and to the wall's.
 * It starts at the wall time and then counts the time that really passes, also in a suspend, so it never jumps back.
 * A name that ends in _at is a time on it, in nanoseconds. In a zeroed timebase it is the same as the
 * records' clock. */
#pragma once

#include "common/clock.h"
#include "common/vec.h"

#define BOOT_ID_SIZE 40

struct clock_reading {
	uint64_t monotonic_ns, boot_ns, wall_ns;
};

/* From one start of the daemon to its end. */
struct run {
	int64_t id;
	char boot[BOOT_ID_SIZE]; /* the kernel's id of this boot */
	uint64_t begin_at, boot_at;
	int64_t first_wall_offset_s;
};

/* A time in which the machine did not sleep and neither the wall clock nor the list of events was changed. */
struct stretch {
	uint64_t begin_at, end_at; /* the last one ends at FOREVER_NS */
	uint64_t monotonic_begin_ns;
	int64_t wall_offset_s;  /* added to history's time, it gives the wall's */
	uint32_t n_sleeps;      /* of this run so far */
	uint32_t absent_events; /* as in the event_roster */
};

DEFINE_VEC(stretch_vec, struct stretch);

struct timebase {
	struct run run;
	struct stretch_vec stretches;
	uint64_t suspended_ns; /* since the boot */
	uint64_t read_ns;      /* when the clocks were last read */
};

struct clock_reading clocks_read(const struct clock *clock);

/* The run began at `begin_ns`, shortly before the reading. */
int timebase_start(struct timebase *timebase, uint64_t begin_ns, struct clock_reading now);
void timebase_done(struct timebase *timebase);

/* Before each pass. What has happened to the clocks counts as of the previous call. */
void timebase_observe(struct timebase *timebase, struct clock_reading now);

/* Other events are sampled from the beginning of the second of the last reading on. */
void timebase_change_events(struct timebase *timebase, uint32_t absent_events);

void timebase_expire(struct timebase *timebase, uint64_t oldest_at);

uint64_t timebase_at(const struct timebase *timebase, uint64_t monotonic_ns);

static inline uint64_t shifted(uint64_t ns, int64_t seconds)
{
	return ns + (uint64_t)seconds * NS_PER_S;
}
