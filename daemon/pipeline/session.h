/* session: a recording session: one event, or wall time, at a higher rate, for one client, as "profctl record" asks
 * for. The socket's routes call it a closeup. It is one more source in the pass, with a recorder and so a history of
 * its own. It can therefore crowd nothing out, and nothing of it is stored. It shares the model with history. */
#pragma once

#include "common/filter.h"
#include "daemon/capture/event-roster.h"
#include "daemon/pipeline/recorder.h"
#include "daemon/pipeline/source.h"

enum session_state {
	SESSION_OPENING,
	SESSION_SAMPLING,
	SESSION_STOPPED,
};

struct session_settings {
	const struct filter *filter;
	uint64_t frequency, wait_frequency;
	pid_t client;

	/* Called once, with 0 when it samples, and never from within session_new(). After an error it may free the
	 * session. */
	void (*on_started)(void *userdata, int error);
	void *userdata;
};

struct session {
	LIST_ENTRY(session) entry;
	struct pipeline *pipeline;
	uint32_t id;
	pid_t client;
	struct filter filter;
	void (*on_started)(void *userdata, int error);
	void *userdata;

	enum session_state state;
	struct source *sources[2]; /* wall time takes both. They are NULL once it is stopped. */
	unsigned n_unready;
	struct event_roster events; /* one for each source, which fills it in */
	struct recorder recorder;   /* zeroed while it is opening */
	uint64_t n_matched;
	uint64_t end_ns; /* once it is stopped */
};

LIST_HEAD(session_list, session);

#define SESSION_FOREACH(each, pipeline)                                                                                \
	for (struct session *each = LIST_FIRST(&(pipeline)->sessions); each; each = LIST_NEXT(each, entry))

/* -EBUSY if there are too many, and -EOPNOTSUPP if no source can sample for one. It complains of any failure. */
int session_new(struct pipeline *pipeline, const struct session_settings *settings, struct session **ret,
		struct complaint *why);
void session_free(struct session *session);

/* Frees its sources, and keeps the samples that the last pass has read. */
void session_stop(struct session *session);

/* NULL if there is none. */
struct session *session_find(const struct pipeline *pipeline, uint64_t id);

/* For its source */

/* Instead of source_attach(). The source's sink keeps what the filter may select. */
void session_attach(struct session *session, struct source *source, const struct source_kind *kind);

/* Either call may end in the source being freed. */
void session_ready(struct session *session);
void session_fail(struct session *session, int error);
