#include "client/formats/report.h"

#include <math.h>

#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "common/clock.h"

#define SHAPE_VERSION 1

#define CALLERS_SHOWN 3
#define BUILD_ID_SHOWN 12
#define COMMAND_SHOWN_MAX 100
#define OTHERS_SHOWN_MAX 4
#define GAP "…"

void report_done(struct report *report)
{
	finding_vec_done(&report->findings);
	ARRAY_FOREACH(details, report->details) {
		free(details->file);
		free(details->command_line);
		free(details->parents);
		free(details->command);
	}
}

/* A recording's buckets count from the first of their own answer. */
static uint64_t bucket_begin_ns(const struct trend *trend, size_t index)
{
	const struct profile *period = trend->profiles[AFTER];
	const struct time_bucket *bucket = trend->buckets.items[index].times;

	if (!coverage_is_recording(&period->coverage))
		return bucket->begin_wall_ns;
	return ns_minus(bucket->begin_position, period->buckets.items[0].begin_position) * NS_PER_S;
}

struct time_span trend_span(const struct trend *trend, size_t first, size_t end)
{
	const struct profile *of_first = trend->profiles[trend->buckets.items[first].side];
	const struct profile *of_last = trend->profiles[trend->buckets.items[end - 1].side];
	struct time_span span = { bucket_begin_ns(trend, first), bucket_begin_ns(trend, end - 1) + of_last->bucket_ns };

	if (coverage_is_recording(&of_last->coverage))
		return span;
	span.begin_ns = MAX(span.begin_ns, of_first->coverage.begin_wall_ns);
	span.end_ns = MIN(span.end_ns, of_last->coverage.end_wall_ns);
	return span;
}

static struct time_text format_time(const struct report *report, uint64_t ns)
{
	const struct coverage *period = &report->periods[AFTER];
	struct time_text out;

	if (coverage_is_recording(period)) {
		snprintf(out.text, sizeof(out.text), "%s", format_duration((double)ns / NS_PER_S).text);
		return out;
	}
	if (streq(format_wall_time(ns, "%F").text, format_wall_time(period->end_wall_ns, "%F").text))
		return format_wall_time(ns, "%T");
	return format_wall_time(ns, "%F %T");
}

static const char *service_name(const struct effect *effect)
{
	return trend_text(effect->trend, effect->line->subject.service);
}

static enum measure measure_of(const struct effect *effect)
{
	return effect->trend->profiles[AFTER]->measure;
}

static void print_what(const struct effect *effect, FILE *out)
{
	const struct profile *profile = effect->trend->profiles[AFTER];
	enum wait_reason reason = effect->line->subject.reason;

	if (reason != WAIT_NONE)
		fprintf(out, "threads %s", wait_reason_words(reason));
	else
		fputs(profile->measure == MEASURE_COUNT ? profile_string(profile, profile->event) : "CPU use", out);
}

static void print_rates(const struct effect *effect, const double rates[N_SIDES], FILE *out)
{
	enum measure measure = measure_of(effect);

	fprintf(out, "from %s to %s", format_load(measure, rates[BEFORE]).text,
		format_load(measure, rates[AFTER]).text);
	if (effect->line->subject.reason == WAIT_NONE)
		fprintf(out, " %s", measure_info(measure)->rate_unit);
}

/* A program that is always busy has the same total, whatever has become slower in it. */
static void print_effect(const struct effect *effect, const struct culprit *culprit, FILE *out)
{
	const struct path_step *own = culprit ? culprit->own : NULL;
	const double rates[N_SIDES] = { effect->shift.before, effect->shift.after };
	bool shows_in_total = change_of(effect->service_rates) / change_of(rates) >= 0.5;

	print_what(effect, out);
	if (own && !shows_in_total)
		fprintf(out, " in %.*s", path_step_name_length(own), own->label);
	fputs(effect->shift.change > 0 ? " rose " : " fell ", out);
	if (shows_in_total)
		print_rates(effect, effect->service_rates, out);
	else
		print_rates(effect, own ? own->rates : rates, out);
	if (own && shows_in_total)
		fprintf(out, ", in %.*s", path_step_name_length(own), own->label);
	if (!shows_in_total) {
		fputs(", and in all went ", out);
		print_rates(effect, effect->service_rates, out);
	}
	fputc('\n', out);
}

static void print_time(const struct report *report, const struct effect *effect, FILE *out)
{
	struct bucket_window window = effect->shift.window;
	struct time_span span = trend_span(effect->trend, window.first, window.end);

	fprintf(out, "   Began:   %s, and ", format_time(report, span.begin_ns).text);
	if (window.end < effect->trend->buckets.n)
		fprintf(out, "ended at %s\n", format_time(report, span.end_ns).text);
	else
		fputs(report->periods[AFTER].ends_now && !report->periods[AFTER].is_saved ? "goes on\n"
											  : "lasted to the end\n",
		      out);
}

static void print_step(const struct path_step *step, const char *separator, FILE *out)
{
	fprintf(out, "%s%.*s%s", separator, path_step_name_length(step), step->label,
		endswith(step->label, KERNEL_IMAGE_PATH) ? "_[k]" : "");
}

/* A few callers, the program's own function, what that calls, and the innermost. */
static void print_path(const struct finding_details *details, FILE *out)
{
	const struct culprit *culprit = &details->culprits[0];
	const struct path_step *own = culprit->own, *last = culprit->path + culprit->n_steps - 1, *first;

	if (!own)
		return;
	first = own - MIN(own - culprit->path, CALLERS_SHOWN);
	fputs("   Path:    ", out);
	for (const struct path_step *step = first; step <= own + 1 && step <= last; step++) {
		if (step == first)
			print_step(step, step > culprit->path || step->follows_gap ? GAP " > " : "", out);
		else
			print_step(step, step->follows_gap ? " > " GAP " > " : " > ", out);
		if (step == own && details->file)
			fprintf(out, " (%s:%u)", path_name(details->file), details->line);
	}
	if (last > own + 1)
		print_step(last, last > own + 2 || last->follows_gap ? " > " GAP " > " : " > ", out);
	fputc('\n', out);
}

static bool is_interpreted(const struct culprit *culprit)
{
	const struct path_step *own = culprit->own;

	return own && function_kind(own->profile, &own->profile->functions.items[own->function]) == KIND_JIT;
}

static void print_build(const struct report *report, const struct effect *effect, const struct finding_details *details,
			FILE *out)
{
	const struct build_change *build = &details->culprits[0].build;

	if (build->image)
		fprintf(out, "   Build:   %s changed at %s, from %.*s to %.*s\n", build->image,
			format_time(report, trend_span(effect->trend, build->bucket, build->bucket + 1).begin_ns).text,
			BUILD_ID_SHOWN, build->ids[BEFORE], BUILD_ID_SHOWN, build->ids[AFTER]);
	else if (build->is_known && !is_interpreted(&details->culprits[0]))
		fputs("   Build:   unchanged\n", out);
	else if (build->is_known && details->novelty == NOVELTY_NEW)
		fputs("   Build:   the runtime is unchanged, but a new process may have loaded other source\n", out);
}

static void print_process(const struct finding_details *details, FILE *out)
{
	const char *command = details->command_line;

	fprintf(out, "   Process: %s", details->culprits[0].process);
	if (details->pid != 0)
		fprintf(out, "[%u]", details->pid);
	if (details->n_processes > 1)
		fprintf(out, ", the largest of %zu,", details->n_processes);
	if (details->novelty == NOVELTY_NONE) {
		fputs(details->pid != 0 ? " was there before\n" : "\n", out);
		return;
	}
	fputs(details->novelty == NOVELTY_NEW ? " is new" : " had not run before", out);
	if (details->parents)
		fprintf(out, ", and was started by %s", details->parents);
	fputc('\n', out);
	if (command) {
		size_t length = MIN(strlen(command), COMMAND_SHOWN_MAX);

		/* Not within a character. */
		while (((unsigned char)command[length] & 0xc0) == 0x80)
			length--;
		fprintf(out, "            %.*s%s\n", (int)length, command, command[length] ? GAP : "");
	}
}

static void print_finding(const struct report *report, size_t index, FILE *out)
{
	const struct finding *finding = &report->findings.items[index];
	const struct finding_details *details = &report->details[index];

	fprintf(out, "\n%zu. %s: ", index + 1, service_name(&finding->effects[0]));
	print_effect(&finding->effects[0], &details->culprits[0], out);
	print_time(report, &finding->effects[0], out);
	print_path(details, out);
	print_build(report, &finding->effects[0], details, out);
	print_process(details, out);
	for (size_t i = 1; i < finding->n_effects; i++) {
		fputs("   Also:    ", out);
		print_effect(&finding->effects[i], &details->culprits[i], out);
	}
	fprintf(out, "   More:    %s\n", details->command);
}

static void print_others(const struct report *report, FILE *out)
{
	const struct finding_vec *findings = &report->findings;

	fputs("\nSmaller changes, which --unit or --comm looks into:\n", out);
	for (size_t i = DETAILED_FINDINGS_MAX; i < MIN(findings->n, DETAILED_FINDINGS_MAX + OTHERS_SHOWN_MAX); i++) {
		fprintf(out, "%zu. %s: ", i + 1, service_name(&findings->items[i].effects[0]));
		print_effect(&findings->items[i].effects[0], NULL, out);
	}
	if (findings->n > DETAILED_FINDINGS_MAX + OTHERS_SHOWN_MAX)
		fprintf(out, "'--format json' lists all %zu.\n", findings->n);
}

int format_report_text(const struct report *report, FILE *out)
{
	fprintf(out, "Period: %s\n", format_period(&report->periods[AFTER]).text);
	print_period_notes(&report->periods[AFTER], report->filter, 0, "        ", out);
	if (report->periods[BEFORE].duration_ns > 0)
		fprintf(out, "Before: %s\n", format_period(&report->periods[BEFORE]).text);
	else
		fputs("Before: nothing, so each moment is held against the earlier part of the period\n", out);
	if (report->findings.n == 0)
		fprintf(out, "\nNothing has changed beyond the load's own variation%s.\n",
			report->has_waits || *report->filter->event ? ""
								    : ", in CPU time. There are no waits to go by");
	for (size_t i = 0; i < MIN(report->findings.n, DETAILED_FINDINGS_MAX); i++)
		print_finding(report, i, out);
	if (report->findings.n > DETAILED_FINDINGS_MAX)
		print_others(report, out);
	return 0;
}

static json_t *describe_path(const struct culprit *culprit)
{
	json_t *path = json_array();

	for (const struct path_step *step = culprit->path; step < culprit->path + culprit->n_steps; step++)
		json_array_append_new(path, json_stringn(step->label, (size_t)path_step_name_length(step)));
	return path;
}

static json_t *describe_effect(const struct effect *effect, const struct culprit *culprit)
{
	const struct profile *profile = effect->trend->profiles[AFTER];
	struct time_span span = trend_span(effect->trend, effect->shift.window.first, effect->shift.window.end);
	const struct path_step *own = culprit ? culprit->own : NULL;
	enum wait_reason reason = effect->line->subject.reason;
	double scale = measure_info(profile->measure)->scale;

	return json_pack("{s:s, s:s?, s:f, s:f, s:f, s:I, s:I, s:b, s:s?, s:o?, s:o?}", "event",
			 profile_string(profile, profile->event), "wait",
			 reason == WAIT_NONE ? NULL : wait_reason_name(reason), "before",
			 effect->service_rates[BEFORE] / scale, "after", effect->service_rates[AFTER] / scale, "change",
			 effect->shift.change / scale, "begin_ns", (json_int_t)span.begin_ns, "end_ns",
			 (json_int_t)span.end_ns, "lasts", effect->shift.window.end == effect->trend->buckets.n,
			 "process", culprit ? culprit->process : NULL, "function",
			 own ? json_stringn(own->label, (size_t)path_step_name_length(own)) : NULL, "path",
			 culprit ? describe_path(culprit) : NULL);
}

static json_t *describe_build(const struct effect *effect, const struct build_change *build)
{
	if (!build->image)
		return build->is_known ? json_pack("{s:b}", "changed", false) : json_null();
	return json_pack("{s:b, s:s, s:s, s:s, s:I}", "changed", true, "image", build->image, "before",
			 build->ids[BEFORE], "after", build->ids[AFTER], "begin_ns",
			 (json_int_t)trend_span(effect->trend, build->bucket, build->bucket + 1).begin_ns);
}

static json_t *describe_finding(const struct finding *finding, const struct finding_details *details)
{
	const struct effect *first = &finding->effects[0];
	json_t *json = describe_effect(first, details ? &details->culprits[0] : NULL), *others = json_array();

	for (size_t i = 1; i < finding->n_effects; i++)
		json_array_append_new(others,
				      describe_effect(&finding->effects[i], details ? &details->culprits[i] : NULL));
	json_object_update_new(json,
			       json_pack("{s:s, s:s?, s:o}", "service", service_name(first), "unit",
					 first->line->subject.is_unit ? service_name(first) : NULL, "also", others));
	if (!details)
		return json;
	json_object_update_new(json,
			       json_pack("{s:s?, s:o?, s:o, s:o?, s:I, s:b, s:s?, s:s?, s:s}", "file", details->file,
					 "line", details->file ? json_integer(details->line) : NULL, "build",
					 describe_build(first, &details->culprits[0].build), "pid",
					 details->pid ? json_integer(details->pid) : NULL, "processes",
					 (json_int_t)details->n_processes, "is_new", details->novelty != NOVELTY_NONE,
					 "command_line", details->command_line, "parents", details->parents, "command",
					 details->command));
	return json;
}

int format_report_json(const struct report *report, FILE *out)
{
	const struct coverage *before = &report->periods[BEFORE];
	json_t *findings = json_array();

	for (size_t i = 0; i < report->findings.n; i++)
		json_array_append_new(findings,
				      describe_finding(&report->findings.items[i],
						       i < DETAILED_FINDINGS_MAX ? &report->details[i] : NULL));
	return print_json_document(json_pack("{s:i, s:o, s:o?, s:b, s:o}", "version", SHAPE_VERSION, "period",
					     coverage_to_json(&report->periods[AFTER]), "before",
					     before->duration_ns > 0 ? coverage_to_json(before) : NULL, "has_waits",
					     report->has_waits, "findings", findings),
				   out);
}
