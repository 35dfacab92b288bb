/* docs/formats.md describes the shapes. A profile is written entry by entry, since a tree of it all would be large. */

#include <inttypes.h>

#include "client/formats/diff.h"
#include "client/formats/format.h"
#include "client/formats/ranking-table.h"
#include "common/clock.h"

#define SHAPE_VERSION 1
#define DIGITS JSON_REAL_PRECISION(9)

static json_t *string_or_null(const struct profile *profile, uint32_t id)
{
	return id == 0 ? json_null() : json_string(profile_string(profile, id));
}

static json_t *number_or_null(uint32_t number)
{
	return number == 0 ? json_null() : json_integer(number);
}

static json_t *describe_event(const struct profile *profile)
{
	return json_pack("{s:i, s:o, s:s}", "version", SHAPE_VERSION, "event", string_or_null(profile, profile->event),
			 "unit", measure_info(profile->measure)->unit);
}

static json_t *describe_period(const struct profile *profile)
{
	struct totals totals = profile_totals(profile);

	return json_pack("{s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "coverage",
			 coverage_to_json(&profile->coverage), "period", (json_int_t)profile->period, "samples",
			 (json_int_t)totals.samples, "weight", (json_int_t)totals.weight, "samples_truncated",
			 (json_int_t)totals.truncated_samples, "samples_inferred", (json_int_t)totals.inferred_samples,
			 "samples_taken", (json_int_t)profile->samples_taken, "samples_lost",
			 (json_int_t)profile->samples_lost, "samples_throttled", (json_int_t)profile->samples_throttled,
			 "names_pending", (json_int_t)profile->names_pending);
}

static json_t *describe_image(const struct profile *profile, size_t index)
{
	const struct profile_image *image = &profile->images.items[index];

	return json_pack("{s:o, s:o}", "path", string_or_null(profile, image->path), "build_id",
			 string_or_null(profile, image->build_id));
}

static json_t *describe_frame(const struct profile *profile, size_t index)
{
	static const char *const kind_names[] = { [KIND_NATIVE] = "native",
						  [KIND_KERNEL] = "kernel",
						  [KIND_JIT] = "jit",
						  [KIND_INLINED] = "inlined",
						  [KIND_MARK] = "mark" };
	const struct profile_frame *frame = &profile->frames.items[index];
	const struct profile_function *function = &profile->functions.items[frame->function];
	bool has_image = function->image != PROFILE_NO_IMAGE;

	return json_pack("{s:o, s:s, s:b, s:o, s:o, s:o, s:o}", "function", string_or_null(profile, function->name),
			 "kind", kind_names[function_kind(profile, function)], "named", function->named, "image",
			 has_image ? json_integer(function->image) : json_null(), "address",
			 has_image ? json_sprintf("0x%" PRIx64, frame->address) : json_null(), "file",
			 string_or_null(profile, function->file), "line", number_or_null(frame->line));
}

static json_t *describe_thread(const struct profile *profile, size_t index)
{
	const struct profile_task *task = &profile->tasks.items[index];

	return json_pack(
		"{s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "cgroup",
		string_or_null(profile, task->cgroup), "parents", string_or_null(profile, task->parents), "pid",
		number_or_null(task->pid), "tid", number_or_null(task->tid), "process",
		string_or_null(profile, task->process_name), "thread", string_or_null(profile, task->thread_name),
		"executable", string_or_null(profile, task->executable), "command_line",
		string_or_null(profile, task->command_line), "unit", string_or_null(profile, task->unit), "container",
		string_or_null(profile, task->container), "wait", string_or_null(profile, task->wait), "uid",
		task->uid ? json_integer(strtoll(profile_string(profile, task->uid), NULL, 10)) : json_null());
}

static json_t *describe_stack(const struct profile *profile, size_t index)
{
	const struct profile_stack *stack = &profile->stacks.items[index];
	_cleanup_(json_decrefp) json_t *frames = json_array();

	for (uint32_t level = stack->depth; level > 0; level--)
		if (json_array_append_new(frames, json_integer(profile->stack_frames.items[stack->first + level - 1])) <
		    0)
			return NULL;
	return json_pack("{s:I, s:I, s:I, s:O}", "thread", (json_int_t)stack->task, "samples",
			 (json_int_t)stack->samples, "weight", (json_int_t)stack->weight, "frames", frames);
}

/* Takes the reference. Whoever opened `out` learns of a failed write. */
static int print_json(json_t *json, size_t flags, FILE *out)
{
	if (!json)
		return -ENOMEM;
	json_dumpf(json, out, flags | DIGITS);
	json_decref(json);
	return 0;
}

static int print_list(const struct profile *profile, const char *key, size_t n,
		      json_t *(*describe)(const struct profile *profile, size_t index), FILE *out)
{
	int r = 0;

	fprintf(out, ",\n\"%s\":[", key);
	for (size_t i = 0; i < n && r == 0; i++) {
		fputs(i > 0 ? ",\n" : "\n", out);
		r = print_json(describe(profile, i), JSON_COMPACT, out);
	}
	fputs("\n]", out);
	return r;
}

int format_json(const struct profile *profile, FILE *out)
{
	const struct {
		const char *key;
		size_t n;
		typeof(describe_image) *describe;
	} lists[] = {
		{ "images", profile->images.n, describe_image },
		{ "frames", profile->frames.n, describe_frame },
		{ "threads", profile->tasks.n, describe_thread },
		{ "stacks", profile->stacks.n, describe_stack },
	};
	int r;

	fputc('{', out);
	r = print_json(describe_event(profile), JSON_COMPACT | JSON_EMBED, out);
	if (r < 0)
		return r;
	fputs(",\n", out);
	r = print_json(describe_period(profile), JSON_COMPACT | JSON_EMBED, out);
	if (r < 0)
		return r;
	ARRAY_FOREACH(list, lists) {
		r = print_list(profile, list->key, list->n, list->describe, out);
		if (r < 0)
			return r;
	}
	fputs("}\n", out);
	return 0;
}

static const char *const verdict_names[] = {
	[VERDICT_NOISE] = "noise",
	[VERDICT_GREW] = "grew",
	[VERDICT_SHRANK] = "shrank",
	[VERDICT_UNDECIDED] = "undecided",
};

/* In the measure's rate_unit, such as cores. */
static double shown_rate(const struct comparison *comparison, double rate)
{
	return rate / measure_info(comparison->profiles[AFTER]->measure)->scale;
}

static json_t *describe_range(const struct comparison *comparison, const struct figure *measure)
{
	return json_pack("[f, f]", shown_rate(comparison, measure->least_change),
			 shown_rate(comparison, measure->most_change));
}

static json_t *describe_change(const struct comparison *comparison, const struct change *change)
{
	const struct figure *self = &change->self, *total = &change->total;
	enum verdict verdict = change_verdict(change);

	return json_pack("{s:s, s:s, s:f, s:f, s:f, s:f, s:o, s:s, s:s, s:o, s:o}", "name",
			 strtab_get(&comparison->texts, change->label), "process",
			 strtab_get(&comparison->texts, change->process), "before",
			 shown_rate(comparison, self->rates[BEFORE]), "after",
			 shown_rate(comparison, self->rates[AFTER]), "total_before",
			 shown_rate(comparison, total->rates[BEFORE]), "total_after",
			 shown_rate(comparison, total->rates[AFTER]), "within_noise",
			 verdict == VERDICT_UNDECIDED ? json_null() : json_boolean(verdict == VERDICT_NOISE), "verdict",
			 verdict_names[self->verdict], "total_verdict", verdict_names[total->verdict], "change_range",
			 describe_range(comparison, self), "total_change_range", describe_range(comparison, total));
}

int format_diff_json(const void *what, FILE *out)
{
	const struct diff *diff = what;
	_cleanup_(comparison_done) struct comparison comparison = {};
	_cleanup_(json_decrefp) json_t *json = describe_event(&diff->profiles[AFTER]), *changes = json_array();
	int r = diff_compare(diff, &comparison);

	for (size_t i = 0; i < MIN(comparison.changes.n, diff->max_rows) && r == 0; i++)
		r = json_array_append_new(changes, describe_change(&comparison, &comparison.changes.items[i]));
	if (r < 0 ||
	    json_object_update_new(json, json_pack("{s:s, s:o, s:o, s:O}", "by", grouping_names[diff->grouping],
						   "before", describe_period(&diff->profiles[BEFORE]), "after",
						   describe_period(&diff->profiles[AFTER]), "changes", changes)) < 0)
		return -ENOMEM;
	r = print_json(TAKE_PTR(json), JSON_INDENT(2), out);
	fputc('\n', out);
	return r;
}

int print_json_document(json_t *json, FILE *out)
{
	int r = print_json(json, JSON_INDENT(2) | DIGITS, out);

	fputc('\n', out);
	return r;
}

static json_t *describe_row_code(const struct profile *profile, enum grouping grouping, const struct ranked_row *row)
{
	const struct profile_function *function = &profile->functions.items[row->function];
	const char *image = function_image_path(profile, function);

	if (grouping == BY_IMAGE)
		return json_pack("{s:s}", "name", image);
	return json_pack("{s:s, s:s, s:b, s:o, s:o}", "name", profile_string(profile, function->name), "image", image,
			 "inlined", function->inlined, "file", string_or_null(profile, function->file), "line",
			 number_or_null(grouping == BY_LINE ? row->line : 0));
}

static json_t *describe_row(const struct profile *profile, enum grouping grouping, const struct ranked_row *row)
{
	const struct profile_task *task = &profile->tasks.items[row->task];
	double scale = measure_info(profile->measure)->scale;
	bool is_one_process = row->n_processes == 1 && !row->has_merged_processes;
	bool is_of_task = grouping == BY_PROCESS || grouping == BY_THREAD;
	json_t *json = grouping_is_by_code(grouping) ? describe_row_code(profile, grouping, row)
						     : json_pack("{s:s}", "name", task_label(profile, grouping, task));

	json_object_update_new(
		json, json_pack("{s:f, s:f, s:I, s:I, s:I}", "self", profile_rate(profile, row->self) / scale, "total",
				profile_rate(profile, row->total) / scale, "self_weight", (json_int_t)row->self,
				"total_weight", (json_int_t)row->total, "processes", (json_int_t)row->n_processes));
	if (is_of_task || grouping_is_by_code(grouping))
		json_object_update_new(json,
				       json_pack("{s:o, s:o}", "process", string_or_null(profile, task->process_name),
						 "pid", number_or_null(is_one_process ? task->pid : 0)));
	if (is_of_task)
		json_object_update_new(json, json_pack("{s:o, s:o, s:o, s:o}", "tid",
						       number_or_null(grouping == BY_THREAD ? task->tid : 0), "unit",
						       string_or_null(profile, task->unit), "command_line",
						       string_or_null(profile, task->command_line), "parents",
						       string_or_null(profile, task->parents)));
	return json;
}

int format_ranking_json(const struct profile *profile, struct ranking_choice choice, FILE *out)
{
	_cleanup_(ranking_done) struct ranking ranking = {};
	json_t *json, *rows;
	uint64_t whole;

	if (rank_for_display(profile, choice, &ranking, &whole) < 0)
		return -ENOMEM;
	rows = json_array();
	VEC_FOREACH(row, &ranking)
		json_array_append_new(rows, describe_row(profile, choice.grouping, row));
	json = describe_event(profile);
	json_object_update_new(json, describe_period(profile));
	json_object_update_new(json, json_pack("{s:s, s:b, s:o}", "by", grouping_names[choice.grouping],
					       "too_few_samples", profile_is_too_small(profile), "rows", rows));
	return print_json_document(json, out);
}
