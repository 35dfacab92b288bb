#include "client/fleet/series.h"

#include "client/analysis/extract.h"
#include "client/formats/format.h"
#include "common/cgroup-path.h"
#include "common/clock.h"
#include "common/pprof.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static void keep_only(const char *allowed, char *text)
{
	for (; *text; text++)
		if (!strchr(allowed, *text))
			*text = '_';
}

/* How much of a unit's name is the same at each start. */
static size_t lasting_length(const char *unit)
{
	const char *type = strrchr(unit, '.') ?: unit + strlen(unit);
	bool is_service = streq(type, ".service");
	size_t stem_length = (size_t)(type - unit);

	if (streq(type, ".scope") || (is_service && startswith(unit, "run-")))
		return MIN(strcspn(unit, "@-"), stem_length);
	if (is_service || strchr(unit, '@'))
		return MIN(strcspn(unit, "@"), stem_length);
	/* With its type, ssh.socket stays apart from ssh.service. */
	return strlen(unit);
}

struct service_name service_of(const char *unit, const char *container, const char *executable)
{
	size_t length = lasting_length(unit);
	struct service_name name;

	if (*container)
		snprintf(name.text, sizeof(name.text), "container-%.64s", container_short_name(container).text);
	else if (length > 0)
		STRING_SET(name.text, unit_name_unescape(unit, length).text);
	else
		snprintf(name.text, sizeof(name.text), "%s", *unit || *executable ? "other" : "kernel");
	keep_only(ALPHANUMERIC "_.-", name.text);
	return name;
}

struct service_name service_of_task(const struct profile *profile, const struct profile_task *task)
{
	return service_of(profile_string(profile, task->unit), profile_string(profile, task->container),
			  profile_string(profile, task->executable));
}

static uint64_t hash_name(const struct profile *profile, uint32_t name, uint64_t seed)
{
	return hash_text(profile_string(profile, name), seed);
}

static uint64_t key_of(const struct profile *profile, const struct profile_stack *stack)
{
	uint64_t key = hash_name(profile, profile->tasks.items[stack->task].process_name, 0);

	for (uint32_t level = 0; level < stack->depth; level++)
		key = hash_name(profile, profile->functions.items[profile_function_at(profile, stack, level)].name,
				key);
	return key;
}

static int compare_entries(const void *left, const void *right, void *services)
{
	const struct series_entry *a = left, *b = right;

	if (a->service == b->service)
		return CMP(a->stack_key, b->stack_key);
	return strcmp(strtab_get(services, a->service), strtab_get(services, b->service));
}

int series_build(struct series *series)
{
	const struct profile *profile = series->profile;
	_cleanup_(u32_vec_done) struct u32_vec task_services = {};

	VEC_FOREACH(task, &profile->tasks) {
		struct service_name name = service_of_task(profile, task);
		uint32_t id;

		if (strtab_add(&series->services, name.text, &id) < 0 || u32_vec_push(&task_services, id) < 0)
			return -ENOMEM;
	}
	if (task_services.n == 0 || profile->stacks.n == 0)
		return 0;
	for (uint32_t i = 0; i < profile->stacks.n; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];
		struct series_entry entry = { key_of(profile, stack), task_services.items[stack->task], i };

		if (series_entry_vec_push(&series->entries, entry) < 0)
			return -ENOMEM;
	}
	qsort_r(series->entries.items, series->entries.n, sizeof(struct series_entry), compare_entries,
		&series->services);
	return 0;
}

void series_done(struct series *series)
{
	strtab_done(&series->services);
	series_entry_vec_done(&series->entries);
}

void series_part_done(struct series_part *part)
{
	byte_vec_done(&part->body);
}

/* Stacks of one key, such as those of several threads, count once and stay together. */
static int gather(const struct series *series, size_t first, size_t stacks_max, struct profile_stack_vec *stacks,
		  struct series_part *part)
{
	const struct series_entry *entries = series->entries.items;

	stacks->n = part->n_stacks = 0;
	for (size_t i = first; i < series->entries.n && entries[i].service == entries[first].service; i++) {
		bool is_new = i == first || entries[i].stack_key != entries[i - 1].stack_key;

		if (is_new && part->n_stacks == stacks_max) {
			part->after.stack_key = entries[i - (i > first)].stack_key;
			return 0;
		}
		part->n_stacks += is_new;
		if (profile_stack_vec_push(stacks, series->profile->stacks.items[entries[i].stack]) < 0)
			return -ENOMEM;
	}
	part->after.stack_key = UINT64_MAX;
	return 0;
}

/* -EFBIG if the server would refuse it. */
static int encode(const struct profile *whole, const struct profile_stack_vec *stacks, struct series_part *part)
{
	struct extraction extraction = {
		.stacks = stacks->items, .n_stacks = stacks->n, .tasks = TASKS_AS_FRAMES, .max_depth = PART_DEPTH_MAX
	};
	_cleanup_(byte_vec_done) struct byte_vec plain = {};
	_cleanup_(profile_done) struct profile profile = {};

	if (profile_extract(whole, extraction, &profile) < 0)
		return -ENOMEM;
	/* Profiles of one series and time would be taken for copies of each other. */
	profile.coverage.begin_wall_ns += (part->after.n_parts - 1) * NS_PER_MS;
	if (pprof_encode_for_others(&profile, "", &plain) < 0)
		return -ENOMEM;
	part->plain_size = plain.n;
	if (part->n_stacks > 1 && (plain.n > PART_BYTES_MAX || profile.stacks.n > PART_SAMPLES_MAX))
		return -EFBIG;
	return gzip(&plain, &part->body);
}

static bool is_sent(const struct series *series, const struct series_entry *entry,
		    const struct series_position *position)
{
	int order = strcmp(strtab_get(&series->services, entry->service), position->service.text);

	return order < 0 || (order == 0 && entry->stack_key <= position->stack_key);
}

int series_next_part(const struct series *series, const struct series_position *position, size_t stacks_max,
		     struct series_part *ret)
{
	_cleanup_(profile_stack_vec_done) struct profile_stack_vec stacks = {};
	size_t first = VEC_PARTITION(entry, &series->entries, is_sent(series, entry, position));

	if (first == series->entries.n)
		return 0;
	STRING_SET(ret->after.service.text, strtab_get(&series->services, series->entries.items[first].service));
	ret->after.n_parts = 1 + (streq(ret->after.service.text, position->service.text) ? position->n_parts : 0);
	for (;; stacks_max = ret->n_stacks / 2) {
		int r = gather(series, first, stacks_max, &stacks, ret);

		if (r == 0)
			r = encode(series->profile, &stacks, ret);
		if (r == 0)
			return 1;
		if (r != -EFBIG)
			return r;
	}
}
