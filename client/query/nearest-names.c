#include "client/query/nearest-names.h"

#include "common/clock.h"

#define SUGGESTED_MAX 4

struct candidate {
	const char *name;
	size_t distance;
};

DEFINE_VEC(candidate_vec, struct candidate);

/* The threads that have run, and those that have only waited. */
struct tasks {
	struct profile profiles[2];
};

static void tasks_done(struct tasks *tasks)
{
	ARRAY_FOREACH(profile, tasks->profiles)
		profile_done(profile);
}

/* Returns whether there are any. */
static bool request_tasks(const struct client *client, struct filter filter, const struct coverage *coverage,
			  struct tasks *tasks)
{
	struct profile_request request = {
		.filter = filter,
		.detail = DETAIL_THREADS,
		.span_s = (unsigned)MAX(howmany(coverage->duration_ns, NS_PER_S), 1),
		.has_no_stacks = true,
	};

	if (filter_has_waits(&filter))
		STRING_SET(request.filter.event, "");
	(void)request_profile(client, &request, &tasks->profiles[0], &(struct complaint){});
	STRING_SET(request.filter.event, WAIT_EVENT_NAME);
	(void)request_profile(client, &request, &tasks->profiles[1], &(struct complaint){});
	return tasks->profiles[0].task_totals.n + tasks->profiles[1].task_totals.n > 0;
}

/* A name that has the typed one in it, or is in it, is the nearest. */
static size_t distance_to(const char *name, const char *list)
{
	size_t length = strlen(name) - (endswith(name, ".service") ? strlen(".service") : 0), least = SIZE_MAX;
	_cleanup_free_ char *stem = strndup(name, length), *copy = strdup(list);
	char *rest;

	if (!stem || !copy)
		return least;
	for (char *typed = strtok_r(copy, ",*?", &rest); typed; typed = strtok_r(NULL, ",*?", &rest)) {
		if (endswith(typed, ".service"))
			typed[strlen(typed) - strlen(".service")] = '\0';
		if (strcasestr(stem, typed) || (length > 2 && strcasestr(typed, stem)))
			return 0;
		least = MIN(least, edit_distance(typed, strlen(typed), stem, length));
		least = MIN(least, edit_distance(typed, strlen(typed), stem, strcspn(stem, "@-_. ")) + 1);
	}
	return least;
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return CMP(a->distance, b->distance) ?: strcmp(a->name, b->name);
}

static int add_candidate(const char *name, const char *typed, struct digest_hash *seen, struct candidate_vec *out)
{
	uint32_t *is_listed = digest_hash_ensure(seen, digest_of(name, strlen(name)));

	if (!is_listed)
		return -ENOMEM;
	if (!*name || streq(name, MERGED_NAME) || streq(name, UNKNOWN_NAME) || TAKE(*is_listed, true))
		return 0;
	return candidate_vec_push(out, (struct candidate){ name, distance_to(name, typed) });
}

static int list_candidates(const struct tasks *tasks, bool is_unit, const char *typed, struct candidate_vec *out)
{
	_cleanup_(digest_hash_done) struct digest_hash seen = {};

	ARRAY_FOREACH(profile, tasks->profiles)
		VEC_FOREACH(task, &profile->tasks)
			if (add_candidate(profile_string(profile, is_unit ? task->unit : task->process_name), typed,
					  &seen, out) < 0 ||
			    (!is_unit &&
			     add_candidate(profile_string(profile, task->thread_name), typed, &seen, out) < 0))
				return -ENOMEM;
	candidate_vec_sort(out, compare_candidates);
	return 0;
}

static bool suggest(const struct client *client, const struct filter *filter, bool is_unit,
		    const struct coverage *coverage, const char *period, struct complaint *why)
{
	struct filter everything = { .since = filter->since, .until = filter->until }, named;
	const char *typed = is_unit ? filter->unit : filter->comm;
	_cleanup_(candidate_vec_done) struct candidate_vec candidates = {};
	_cleanup_(tasks_done) struct tasks tasks = {};
	char names[512] = "";

	STRING_SET(everything.event, filter->event);
	STRING_SET(everything.container, filter->container);
	named = everything;
	string_set(is_unit ? named.unit : named.comm, PATTERN_SIZE, typed);
	if (!*typed || request_tasks(client, named, coverage, &tasks))
		return false;
	if (!request_tasks(client, everything, coverage, &tasks) ||
	    list_candidates(&tasks, is_unit, typed, &candidates) < 0 || candidates.n == 0)
		return false;
	for (size_t i = 0, used = 0; i < MIN(candidates.n, SUGGESTED_MAX); i++, used = strlen(names))
		snprintf(names + used, sizeof(names) - used, "%s%s", i > 0 ? ", " : "", candidates.items[i].name);
	complaint_set(why, "No %s %s matches '%.200s'. The nearest %s: %s.", is_unit ? "unit" : "process or thread",
		      period, typed, candidates.n == 1 ? "is" : "are", names);
	return true;
}

bool suggest_names(const struct client *client, const struct filter *filter, const struct coverage *coverage,
		   const char *period, struct complaint *why)
{
	return suggest(client, filter, true, coverage, period, why) ||
	       suggest(client, filter, false, coverage, period, why);
}

static void check_list(const struct client *client, struct filter filter, bool is_unit, const struct coverage *coverage)
{
	char *typed = is_unit ? filter.unit : filter.comm, *rest;
	_cleanup_free_ char *list = strchr(typed, ',') ? strdup(typed) : NULL;
	struct complaint why;

	for (char *name = list ? strtok_r(list, ",", &rest) : NULL; name; name = strtok_r(NULL, ",", &rest)) {
		string_set(typed, PATTERN_SIZE, name);
		if (suggest(client, &filter, is_unit, coverage, "in that period", &why))
			log_warning("%s", why.text);
	}
}

void warn_of_unmatched_names(const struct client *client, const struct filter *filter, const struct coverage *coverage)
{
	check_list(client, *filter, true, coverage);
	check_list(client, *filter, false, coverage);
}
