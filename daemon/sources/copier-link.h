/* copier-link: attaches the copier (copier.h) to one set of counters, once some process has a recipe or an order.
 * The kernel cannot take a program off a counter, so the set keeps it until it is replaced. */
#pragma once

#include "daemon/capture/perf/counters.h"
#include "daemon/pipeline/pipeline.h"

enum copier_state {
	COPIER_DETACHED,
	COPIER_ATTACHING,
	COPIER_ATTACHED,
	COPIER_FAILED,
};

/* A zeroed one may be done with too. */
struct copier_link {
	struct pipeline *pipeline;
	struct counters *counters;
	enum copier_state state;
	uint32_t instance;
	uint64_t attempt;
	unsigned n_awaited; /* answers from the opener */
	int error;          /* the first among them */
	uint64_t needed_ns; /* when a process last had a recipe, as far as the checks have seen; or when it failed */
};

/* It must not move afterwards, and borrows the counters. */
void copier_link_init(struct copier_link *link, struct pipeline *pipeline, struct counters *counters);
void copier_link_done(struct copier_link *link);

/* As progress() of a source. */
void copier_link_progress(struct copier_link *link);

/* About once a second. True if the set should be replaced: it has the copier and has not needed it for a while, or
 * could not get it. */
bool copier_link_is_stale(struct copier_link *link, uint64_t now_ns);
