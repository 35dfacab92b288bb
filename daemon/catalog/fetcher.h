/* fetcher: has debug files downloaded from debuginfod servers, one at a time and each by a process of its own.
 * They arrive in a cache, where the opener finds them like any other debug file, so nothing ever waits for them. */
#pragma once

#include "daemon/catalog/context.h"

DEFINE_VEC(build_id_vec, struct build_id);
DEFINE_HASH(asked_hash, struct build_id, uint64_t);

struct fetcher {
	const struct catalog_context *context;
	void (*on_attempt)(void *userdata, bool has_fetched);
	void *userdata;

	bool has_servers, has_warned;
	bool is_busy; /* with `current`, which has left the queue */
	struct build_id current;
	struct build_id_vec queue;
	struct asked_hash asked; /* when */
};

/* Before any helper starts, since they get it through the environment. */
int fetcher_choose_cache(const char *state_directory);

/* `on_attempt` is called as each download ends, and after the next has begun. */
void fetcher_init(struct fetcher *fetcher, const struct catalog_context *context,
		  void (*on_attempt)(void *userdata, bool has_fetched), void *userdata);
void fetcher_done(struct fetcher *fetcher);

/* NULL if nothing is to be fetched, as at first. */
int fetcher_set_servers(struct fetcher *fetcher, const char *urls);

/* True if it will try to get the debug file of that build. */
bool fetcher_ask(struct fetcher *fetcher, const struct build_id *id);
