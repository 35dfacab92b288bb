/* station: the real pipeline, store and queries on made-up samples and clocks, so that a test can live
 * through weeks. */
#pragma once

#include "tests/unit/support/sim.h"
#include "tests/unit/support/testbed.h"

#define DAY_S 86400
#define SAMPLE_NS (10 * NS_PER_MS)

/* Everything that outlives a run. Set the limits and events before station_start(). */
struct station {
	char directory[PATH_MAX];
	struct store_limits limits;
	struct event_roster events;
	uint64_t monotonic_ns, suspended_ns, wall_ns;
	unsigned n_boots;

	struct testbed bed;
	struct sim *sim;     /* only for its records, which go to the pipeline's model; NULL between runs */
	struct image *image; /* /bin/app, whose function at 0xN00 is fN */
	struct history *history;
	struct writer writer;
	struct archive_state state; /* for queries: a copy of the pipeline's, as of the last chores */
	bool is_writing;            /* or else the writer gets nothing more, as if the daemon had crashed */
	struct profile profile;     /* the last answer */
};

struct made_sample {
	uint32_t pid, tid; /* a tid of 0 is the pid */
	uint16_t cpu;
	uint32_t addresses[4]; /* outermost first, up to a 0 */
	uint64_t weights[2];   /* for each event; 0 for SAMPLE_NS, and for none of the second */
	const char *cgroup;
	bool is_truncated;
};

/* In a directory of its own, with cpu-clock, and a week within 1 GiB. */
struct station *station_new(void);
void station_free(struct station *station);
DEFINE_CLEANUP(struct station *, station_free);

/* Process 1, named init, is running by then. */
void station_start(struct station *station);
void station_stop(struct station *station);
void station_reboot(struct station *station);

/* A child of `parent` that runs as `uid`. */
void station_spawn(struct station *station, uint32_t parent, uint32_t pid, const char *name, uint32_t uid);

void station_sample(struct station *station, struct made_sample sample);

/* While it runs, each call ends in a pass. The chores come only once a minute, in its first second, when the minute
 * before has settled and can be stored. */
void station_wait(struct station *station, uint64_t seconds);
void station_suspend(struct station *station, uint64_t seconds);
void station_set_clock(struct station *station, int64_t seconds_later);

struct query station_query(struct station *station, const char *since, const char *until);

/* Leaves the answer in `profile`, and returns its samples. */
uint64_t station_ask(struct station *station, const struct query *query);

/* "@SECONDS" from FIRST_WALL_S on. A few of these are valid at once. */
const char *wall_time(int64_t seconds);
