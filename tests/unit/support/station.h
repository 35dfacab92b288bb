/* station: a daemon's history, store and queries on made-up samples and clocks, so that a test can live through weeks.
 * The store is a real one. */
#pragma once

#include "daemon/query/query.h"
#include "tests/unit/support/sim.h"

#define DAY_S 86400
#define SAMPLE_NS (10 * NS_PER_MS)

/* 2026-01-05 00:00:00 UTC */
#define FIRST_WALL_S UINT64_C(1767571200)

/* Everything that outlives a run. Set the limits and events before station_start(). */
struct station {
	char directory[PATH_MAX];
	struct store_limits limits;
	struct event_roster events;
	uint64_t monotonic_ns, suspended_ns, wall_ns;
	unsigned n_boots;

	struct sim *sim;
	struct image *image; /* /bin/app, whose function at 0xN00 is fN */
	struct history history;
	struct batcher batcher;
	struct writer writer;
	struct archive_state state;
	bool is_writing;
	uint64_t n_repairs_followed;
	unsigned n_slices;      /* of work ahead of batches */
	struct profile profile; /* the last answer */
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

/* While it runs, this stores and tidies as the daemon would, but at most once a minute. */
void station_wait(struct station *station, uint64_t seconds);
void station_suspend(struct station *station, uint64_t seconds);
void station_set_clock(struct station *station, int64_t seconds_later);

struct query station_query(struct station *station, const char *since, const char *until);

/* Leaves the answer in `profile`, and returns its samples. */
uint64_t station_ask(struct station *station, const struct query *query);

/* "@SECONDS" from FIRST_WALL_S on. A few of these are valid at once. */
const char *wall_time(int64_t seconds);
