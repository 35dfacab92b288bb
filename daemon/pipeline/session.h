/* session: one event at a higher rate, for one client, as "profctl record" asks for.
 * It has rings, a queue and a history of its own, so it can crowd nothing out, and nothing of it is stored. It shares
 * the model, and so reads its rings only after a pass over the side-band records. */
#pragma once

#include <event2/event.h>

#include "common/filter.h"
#include "daemon/capture/event-roster.h"
#include "daemon/capture/perf/drain.h"
#include "daemon/pipeline/recorder.h"
#include "daemon/roles/watches.h"

/* What the opener is asked for each CPU: first the counter that gets the ring, and then its twin. */
struct ring_request {
	struct perf_event_attr attr;
	uint32_t session, cpu;
	uint64_t is_twin;
};

struct ring_reply {
	uint32_t session, cpu;
	int32_t error;
	uint32_t is_twin;
};

struct session_host {
	int (*open_ring)(void *userdata, const struct ring_request *request); /* answered by sessions_take_ring() */
	event_callback_fn on_watermark;
	void *userdata;
};

struct session {
	LIST_ENTRY(session) entry;
	struct sessions *sessions;
	uint32_t id;
	pid_t client;
	struct filter filter;
	struct event_roster events; /* just one */
	struct history history;
	struct recorder recorder;
	uint64_t n_matched;
	uint64_t end_ns; /* 0 until it is stopped */

	/* Called once, with 0 when it samples. It may free the session only after an error. */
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
struct sessions {
	struct event_base *base;
	struct session_host host;
	const struct event_list *events;
	const struct counters *counters;
	const struct recorder *recorder; /* these three are history's */

	LIST_HEAD(, session) all;
	uint32_t last_id;
};

/* The caller fills in `client`, `on_started` and `userdata`. -EBUSY if there are too many; complains of any failure. */
int session_new(struct sessions *sessions, const struct filter *filter, uint64_t frequency, struct session **ret,
		struct complaint *why);
void session_free(struct session *session);

/* Closes its counters, and keeps the samples that the last pass has read. */
void session_stop(struct session *session);

/* NULL if there is none. */
struct session *sessions_find(const struct sessions *sessions, uint64_t id);

/* Takes the descriptor. */
void sessions_take_ring(struct sessions *sessions, const struct ring_reply *reply, int fd);

/* These do for each what the live source does for history. */
void sessions_pass(struct sessions *sessions, struct clock_reading now, uint64_t until_ns);
void sessions_retry(struct sessions *sessions, uint64_t give_up_ns);
uint64_t sessions_oldest_waiting_ns(const struct sessions *sessions);
