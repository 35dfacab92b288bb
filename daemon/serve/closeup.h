/* closeup: one event at a higher rate, for one client, as "profctl record" asks for.
 * It has rings, a queue and a history of its own, so it can crowd nothing out, and nothing of it is stored. It shares
 * the model, and so reads its rings only after a pass over the side-band records. */
#pragma once

#include <event2/event.h>

#include "common/filter.h"
#include "daemon/capture/drain.h"
#include "daemon/capture/event-roster.h"
#include "daemon/history/recorder.h"
#include "daemon/serve/watches.h"

/* What the opener is asked for each CPU: first the counter that gets the ring, and then its twin. */
struct ring_request {
	struct perf_event_attr attr;
	uint32_t closeup, cpu;
	uint64_t is_twin;
};

struct ring_reply {
	uint32_t closeup, cpu;
	int32_t error;
	uint32_t is_twin;
};

struct closeup_host {
	int (*open_ring)(void *userdata, const struct ring_request *request); /* answered by closeups_take_ring() */
	event_callback_fn on_watermark;
	void *userdata;
};

struct closeup {
	LIST_ENTRY(closeup) entry;
	struct closeups *closeups;
	uint32_t id;
	pid_t client;
	struct filter filter;
	struct event_roster events; /* just one */
	struct history history;
	struct recorder recorder;
	uint64_t n_matched;
	uint64_t end_ns; /* 0 until it is stopped */

	/* Called once, with 0 when it samples. It may free the closeup only after an error. */
	void (*on_started)(void *userdata, int error);
	void *userdata;

	unsigned n_rings_awaited;
	int ring_error; /* the first, while other answers are awaited */
	bool is_sampling;
	struct counters counters;
	struct drain drain;
	struct watch_vec watches;
};

/* Zeroed apart from its first five members to begin with. */
struct closeups {
	struct event_base *base;
	struct closeup_host host;
	const struct event_list *events;
	const struct counters *counters;
	const struct recorder *recorder; /* these three are history's */

	LIST_HEAD(, closeup) all;
	uint32_t last_id;
};

/* The caller fills in `client`, `on_started` and `userdata`. -EBUSY if there are too many; complains of any failure. */
int closeup_new(struct closeups *closeups, const struct filter *filter, uint64_t frequency, struct closeup **ret,
		struct complaint *why);
void closeup_free(struct closeup *closeup);

/* Closes its counters, and keeps the samples that the last pass has read. */
void closeup_stop(struct closeup *closeup);

/* NULL if there is none. */
struct closeup *closeups_find(const struct closeups *closeups, uint64_t id);

/* Takes the descriptor. */
void closeups_take_ring(struct closeups *closeups, const struct ring_reply *reply, int fd);

/* These do for each what the live source does for history. */
void closeups_pass(struct closeups *closeups, struct clock_reading now, uint64_t until_ns);
void closeups_retry(struct closeups *closeups, uint64_t give_up_ns);
uint64_t closeups_oldest_waiting_ns(const struct closeups *closeups);
