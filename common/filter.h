/* filter: which samples a query is about. profctl's options and the socket's query parameters are the same table, so
 * the two accept the same values. A zeroed filter selects every sample of the first event. */
#pragma once

#include "common/cpuset.h"
#include "common/options.h"
#include "common/pattern.h"
#include "common/time-expr.h"
#include "common/wait-reason.h"

#define FILTER_IDS_MAX 64

/* Ends each refusal of an answer for its size. */
#define NARROW_ADVICE "Narrow the query, with --since, --unit or --pid for instance."

struct id_list {
	uint32_t ids[FILTER_IDS_MAX];
	size_t n;
};

struct filter {
	struct id_list pids, tids;
	bool children;
	bool is_native; /* a runtime's own C frames are not folded away. It selects the same samples. */
	bool has_cpus, has_uid;
	uint32_t uid;
	uint32_t waits; /* the set of reasons, or 0 for all. CPU time is not affected. */
	struct cpuset cpus;
	char comm[PATTERN_SIZE], unit[PATTERN_SIZE]; /* lists */
	char event[256], container[256];
	char focus[PATTERN_SIZE], ignore[PATTERN_SIZE];
	char hide[PATTERN_SIZE]; /* profctl applies this one itself. It selects the same samples. */
	char cgroup[4096];
	struct moment since, until;
	char since_text[TIME_TEXT_MAX], until_text[TIME_TEXT_MAX]; /* as period_opts were given them */
};

/* Their target is a struct filter. */
extern const struct opt filter_opts[], period_opts[], hide_opts[];
int filter_set_pid(void *target, const char *value, struct complaint *why);
int filter_set_since(void *target, const char *value, struct complaint *why); /* one time, and never a range */

/* Looking up a name can block, so only profctl turns this on. The socket takes a user's number. */
extern bool filter_takes_user_names;

/* Checks what no single option can, and makes reasons without an event stand for waits. */
int filter_validate(struct filter *filter, struct complaint *why);

static inline bool filter_has_waits(const struct filter *filter)
{
	return streq(filter->event, WAIT_EVENT_NAME) || streq(filter->event, WALL_EVENT_NAME);
}

static inline bool filter_selects_stacks(const struct filter *filter)
{
	return *filter->focus || *filter->ignore;
}

/* Whether anything but process or thread ids narrows the samples of its event. */
bool filter_selects_more_than_ids(const struct filter *filter);

static inline bool filter_selects_all(const struct filter *filter)
{
	return filter->pids.n + filter->tids.n == 0 && !filter_selects_more_than_ids(filter);
}

static inline bool filter_has_period(const struct filter *filter)
{
	return filter->since.kind != MOMENT_UNSET || filter->until.kind != MOMENT_UNSET;
}

bool id_list_has(const struct id_list *list, uint32_t id);

/* The filter as a query string, ending in '&' unless it is empty. */
void filter_write_query(const struct filter *filter, FILE *out);

/* The options that select the same samples, apart from the event and the period. Each comes after a space, and is
 * quoted for a shell. Allocated; NULL without memory. */
char *filter_format_options(const struct filter *filter);

/* The same for the event and the reasons of waits. */
char *filter_format_event(const struct filter *filter);

/* Prints the option, a space and the value in such quotes, unless the value is empty. */
void print_shell_option(const char *option, const char *value, FILE *out);
