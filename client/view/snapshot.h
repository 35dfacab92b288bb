/* snapshot: one profile and the timeline around it. They are fetched on a thread, so keys work while profd is slow. */
#pragma once

#include "client/analysis/timeline.h"
#include "client/connection/request.h"
#include "client/formats/headline.h"
#include "client/query/wait-notes.h"
#include "client/view/window.h"

struct snapshot {
	/* The caller's to fill in; the rest is zeroed. */
	struct client client;
	struct profile_request request;
	struct window window;
	struct filter surroundings;
	unsigned n_buckets;

	int error; /* -ENODATA comes with an empty profile */
	struct complaint why;
	struct profile profile;
	struct headline headline;
	struct wait_note wait_note;
	struct timeline timeline; /* empty if that failed */
	uint64_t took_ns;
	int done_fd;
};

void snapshot_free(struct snapshot *snapshot);
DEFINE_CLEANUP(struct snapshot *, snapshot_free);

void snapshot_fetch(struct snapshot *snapshot);

/* The snapshot is the thread's until the eventfd is readable. */
int snapshot_fetch_in_background(struct snapshot *snapshot, int done_fd, pthread_t *ret);

/* Whether it tells apart all that the request would. */
bool snapshot_has_detail_of(const struct snapshot *snapshot, const struct profile_request *request);
