/* served: what the routes may look at. The daemon owns all of it. */
#pragma once

#include <jansson.h>

#include "daemon/pipeline/session.h"
#include "daemon/store/loop/archive.h"

#define RELOAD_FAILED_MESSAGE "The old configuration stays in force."

struct served {
	const struct event_roster *roster;
	const struct event_list *events; /* those that are sampled now */
	struct recorder *recorder;       /* and through it the catalog, the machine and the history */
	struct archive *archive;         /* NULL if history is only in memory */
	struct sessions *sessions;       /* NULL for a recording */
	const char *recording;           /* NULL when sampling live */
	const char *cgroup;              /* NULL for the whole machine */
	uint64_t started_ns;
	uint64_t until_ns; /* every sample up to here has reached the recorder */

	/* Moves until_ns to now. */
	void (*catch_up)(void *userdata);
	/* Adds what only the source and the helpers know to the status. */
	void (*describe)(void *userdata, json_t *status);
	/* Returns the number under which server_reloaded() will report it. */
	uint64_t (*reload)(void *userdata);
	void *userdata;
};
