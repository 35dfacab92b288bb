/* query: history, in memory and on disk -> an answer.
 * Its work grows with the history and it reads the disk, so the daemon runs it in a forked child. */
#pragma once

#include "common/filter.h"
#include "common/profile.h"
#include "daemon/capture/event-roster.h"
#include "daemon/history/history.h"
#include "daemon/machine/identity/command-line.h"
#include "daemon/query/viewer.h"
#include "daemon/store/slice.h"
#include "daemon/store/state.h"

/* Lists the processes that have had a pid at any time in a period. `list` may be NULL. */
struct pid_holders {
	int (*list)(const void *userdata, uint32_t pid, uint64_t since_ns, uint64_t until_ns, struct ancestor_vec *out);
	const void *userdata;
};

struct query {
	struct viewer viewer;
	struct filter filter;
	uint64_t span_ns;          /* for a filter that has no beginning */
	uint64_t begin_at, end_at; /* unless the end is 0, these stand for the filter's times */
	enum detail detail;
	bool is_brief;      /* the stacks of a large answer need not tell processes of one name apart */
	bool has_no_stacks; /* the answer has the totals of the tasks alone */
	bool tells_cpus_apart;
	bool has_all_events; /* instead of the filter's */
	bool has_buckets;    /* a profile too, and not only a timeline */
	uint64_t n_buckets_max;

	const char *host;          /* NULL for this one */
	const struct slice *slice; /* unless NULL, it answers instead of memory and the store */
	const struct event_roster *events;
	const struct history *history;
	enum command_lines command_lines;
	struct pid_holders holders;
	uint64_t now_ns;
	bool ends_with_visit; /* `now_ns` is the end of the last second that has had its visits, and later samples do
				 not count */
	uint64_t n_names_pending, n_samples_pending;
	const struct archive_state *archive; /* NULL if there is no store */
	const char *store_problem;           /* if set, the store is left alone, and the answer says why */
	bool *met_damage; /* unless NULL, set if the answer left out damage that the writer has yet to repair */
};

/* The run of the daemon that answers, or that has exported the slice. */
static inline int64_t query_run(const struct query *query)
{
	return query->slice ? query->slice->head.run : query->history->timebase.run.id;
}

/* These fail with -EINVAL and a complaint, with -E2BIG if the answer would be too large, with -ENOMEM, or else for the
 * store's sake. docs/socket.md describes the answers. */

/* `profile` starts empty and is the caller's to free, also after a failure. */
int query_profile(const struct query *query, struct profile *profile, struct complaint *why);

/* Stacks share most of their frames, so spelled out they take many times the memory. This hands them to the sink a
 * batch at a time, as the profile's only stacks, and leaves the last batch and the tasks' totals in the profile. All
 * else is complete before the first batch. */
struct stack_sink {
	int (*take)(struct profile *profile, void *userdata);
	void *userdata;
};

int query_profile_in_batches(const struct query *query, struct profile *profile, struct stack_sink sink,
			     struct complaint *why);

int query_timeline(const struct query *query, json_t **ret, struct complaint *why);

/* When each process was first and last sampled. */
int query_sightings(const struct query *query, json_t **ret, struct complaint *why);

/* Writes a slice that has nothing but what the filter selects and the viewer may see. */
int query_export(const struct query *query, struct slice_writer *writer, struct complaint *why);

/* What a query will need, found without waiting. */
struct query_reach {
	bool needs_memory, needs_store;
	uint64_t age_ns; /* of its beginning */
};

struct query_reach query_reach_of(const struct query *query);
