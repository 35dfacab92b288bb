#include "client/query/nearest-names.h"

#include "common/clock.h"

#define SUGGESTED_MAX 4

struct candidate {
	const char *name;
	size_t distance;
};

DEFINE_VEC(candidate_vec, struct candidate);

/* Waits know of every thread, so they come first. */
static int request_tasks(const struct client *client, struct filter filter, const struct coverage *coverage,
			 struct profile *profile)
{
	struct profile_request request = {
		.filter = filter,
		.detail = DETAIL_THREADS,
		.span_s = (unsigned)MAX(howmany(coverage->duration_ns, NS_PER_S), 1),
		.has_no_stacks = true,
	};

	STRING_SET(request.filter.event, WALL_EVENT_NAME);
	if (request_profile(client, &request, profile, &(struct complaint){}) == 0)
		return 0;
	STRING_SET(request.filter.event, filter.event);
	return request_profile(client, &request, profile, &(struct complaint){});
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

static int list_candidates(const struct profile *all, bool is_unit, const char *typed, struct candidate_vec *out)
{
	_cleanup_(index_hash_done) struct index_hash seen = {};

	VEC_FOREACH(task, &all->tasks) {
		const uint32_t names[] = { is_unit ? task->unit : task->process_name, is_unit ? 0 : task->thread_name };

		ARRAY_FOREACH(id, names) {
			const char *name = profile_string(all, *id);

			if (*id == 0 || index_hash_get(&seen, *id) || streq(name, MERGED_NAME))
				continue;
			if (index_hash_put(&seen, *id, 1) < 0 ||
			    candidate_vec_push(out, (struct candidate){ name, distance_to(name, typed) }) < 0)
				return -ENOMEM;
		}
	}
	candidate_vec_sort(out, compare_candidates);
	return 0;
}

static bool suggest(const struct client *client, const struct filter *filter, bool is_unit,
		    const struct coverage *coverage, const char *period, struct complaint *why)
{
	struct filter everything = { .since = filter->since, .until = filter->until }, named;
	const char *typed = is_unit ? filter->unit : filter->comm;
	_cleanup_(candidate_vec_done) struct candidate_vec candidates = {};
	_cleanup_(profile_done) struct profile profile = {};
	char names[512] = "";

	STRING_SET(everything.event, filter->event);
	STRING_SET(everything.container, filter->container);
	named = everything;
	string_set(is_unit ? named.unit : named.comm, PATTERN_SIZE, typed);
	if (!*typed || request_tasks(client, named, coverage, &profile) < 0 || profile.task_totals.n > 0)
		return false;
	if (request_tasks(client, everything, coverage, &profile) < 0 ||
	    list_candidates(&profile, is_unit, typed, &candidates) < 0 || candidates.n == 0)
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
