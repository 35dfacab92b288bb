
#include "client/commands/advice.h"
#include "client/commands/commands.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "client/query/query.h"
#include "client/terminal/table.h"
#include "daemon/runtime/runtime.h"

#define IMAGE_ROWS 15

static int print_images(const struct profile *profile, const struct quality *quality)
{
	static const struct column columns[] = {
		{ "STACKS", true }, { "NAMED", true }, { "LINES", true }, { "CUT", true }, { "IMAGE", false }, {},
	};
	_cleanup_(table_done) struct table table = { .columns = columns };
	double samples = (double)quality->totals.samples;

	for (size_t i = 0; i < MIN(quality->images.n, IMAGE_ROWS); i++) {
		const struct image_quality *image = &quality->images.items[i];

		table_add(&table, "%s", format_share((double)image->samples, samples).text);
		table_add(&table, "%s",
			  format_share((double)(image->frames - image->unnamed_frames), (double)image->frames).text);
		table_add(&table, "%s", image->has_lines ? "yes" : "no");
		table_add(&table, "%s", format_share((double)image->cut_samples, samples).text);
		table_add(&table, "%s", image_quality_path(profile, image));
	}
	return table_print(&table, 0, stdout);
}

static const char *period_words(const struct coverage *coverage)
{
	if (coverage_is_recording(coverage))
		return "a recording of ";
	return coverage->ends_now ? "the last " : "";
}

static bool is_go(const struct profile *profile)
{
	VEC_FOREACH(function, &profile->functions) {
		const char *name = profile_string(profile, function->name);

		if (startswith(name, "runtime.goexit") || startswith(name, "runtime.mstart"))
			return true;
	}
	return false;
}

static void print_wait_caveat(const struct profile *profile)
{
	const char *caveat = NULL;

	if (coverage_is_recording(&profile->coverage))
		return;
	if (is_go(profile))
		caveat = "A goroutine that waits has no thread, unless it is in a system call, so Go's threads show as "
			 "idle.";
	for (const struct runtime *const *runtime = runtime_table; *runtime && !caveat; runtime++)
		if (profile->runtimes & (*runtime)->bit)
			caveat = (*runtime)->wait_caveat;
	if (caveat)
		printf("\nIts waits (--event wait) are those of its threads. %s\n", caveat);
}

static int print_explanation(const struct profile *profile, const struct filter *filter, struct daemon_facts facts)
{
	_cleanup_(quality_done) struct quality quality = {};
	const struct totals *totals = &quality.totals;
	const struct coverage *coverage = &profile->coverage;
	const struct profile_task *task;

	if (profile_quality(profile, &quality) < 0)
		return -ENOMEM;
	task = &profile->tasks.items[quality.task];
	printf("Process %u (%s): %s%s in %s%s\n", task->pid, profile_string(profile, task->process_name),
	       format_samples(totals->samples).text,
	       profile->measure == MEASURE_WAIT_TIME ? " of waits, and none on a CPU," : "", period_words(coverage),
	       format_duration((double)coverage->duration_ns / 1e9).text);
	if (filter_has_period(filter) && !coverage_is_recording(coverage))
		printf("Period: %s\n", format_period(coverage).text);
	print_period_notes(coverage, filter, 0, "", stdout);
	print_map_caveat(profile, "", stdout);
	printf("Whole stacks: %s",
	       format_share((double)(totals->samples - totals->truncated_samples - totals->inferred_samples),
			    (double)totals->samples)
		       .text);
	fputs(" (", stdout);
	/* Only stored history has such stacks. */
	if (totals->inferred_samples > 0)
		printf("inferred %s, ", format_share((double)totals->inferred_samples, (double)totals->samples).text);
	printf("truncated %s)\n", format_share((double)totals->truncated_samples, (double)totals->samples).text);
	printf("Named frames: %s%s\n\n",
	       format_share((double)(totals->frames - totals->unnamed_frames), (double)totals->frames).text,
	       profile->names_pending > 0 ? " (some names are still being read)" : "");
	if (print_images(profile, &quality) < 0)
		return -ENOMEM;
	printf("\nSTACKS pass through the image, and CUT end in it short of their root.\n\n");
	print_advice(profile, &quality, facts, stdout);
	print_wait_caveat(profile);
	return 0;
}

static int explain(const struct client *client, const struct profile *profile, const struct filter *filter)
{
	json_auto_t *process = NULL;
	struct daemon_facts facts;
	struct complaint why;
	char target[64];

	/* The advice is still good without this answer. */
	snprintf(target, sizeof(target), "/v1/process?pid=%u", filter->pids.ids[0]);
	(void)request_json(client, target, &process, &why);
	facts.interpreter_problem = json_string_value(json_object_get(process, "interpreter_problem"));
	facts.debuginfod_urls = json_string_value(json_object_get(process, "debuginfod"));
	return print_explanation(profile, filter, facts);
}

/* A process that has only waited still has stacks to judge. */
static int request_any_samples(const struct client *client, struct profile_request *request, struct profile *profile,
			       struct complaint *why)
{
	int r = request_finished_samples(client, request, profile, why);

	if (r != -ENODATA)
		return r;
	STRING_SET(request->filter.event, WAIT_EVENT_NAME);
	return request_finished_samples(client, request, profile, &(struct complaint){});
}

int command_explain(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl explain",
		.synopsis = "--pid PID [--since TIME] [--until TIME]",
		.summary = "Tells how good a process's profile of the last 5 minutes is, and what would improve it.",
		.examples = "profctl explain --pid 1234\n",
	};
	struct profile_request request = {
		.detail = DETAIL_ADDRESSES, .is_brief = true, .span_s = DUMP_SPAN_S, .wait_ms = DUMP_NAMES_WAIT_MS
	};
	_cleanup_(profile_done) struct profile profile = {};
	const struct opt opts[] = { { "pid", 'p', "PID", "The process", filter_set_pid }, {} };
	struct complaint why;

	if (options_parse(argc, argv, &usage,
			  (struct opt_group[]){ { "Options", opts, &request.filter },
						{ "Period", period_opts, &request.filter },
						{ "Connection", client_opts, client },
						{} }) < 0)
		return EXIT_USAGE;
	if (request.filter.pids.n != 1) {
		log_error(
			"Give one process, as in 'profctl explain --pid 1234'. 'profctl top --by process' lists them.");
		return EXIT_USAGE;
	}
	if (filter_validate(&request.filter, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_USAGE;
	}
	if (request_any_samples(client, &request, &profile, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	if (explain(client, &profile, &request.filter) < 0) {
		log_oom();
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
