#include "client/fleet/metrics.h"

#include "client/analysis/summary.h"
#include "client/formats/quantity.h"

/* Anyone can make up names, and each one would be a series for Prometheus to keep. */
#define BUSIEST_MAX 20

static const struct metric {
	const char *name, *parent, *key, *help;
} from_status[] = {
	{ "uptime_seconds", NULL, "uptime_seconds", "Time since profd started." },
	{ "samples_total", NULL, "samples", "Samples taken, of all events." },
	{ "samples_lost_total", NULL, "samples_lost", "Samples dropped because a ring was full." },
	{ "samples_throttled_total", NULL, "samples_throttled", "Samples that the kernel did not take; an estimate." },
	{ "samples_truncated_total", NULL, "samples_truncated", "Samples whose outer frames were not found." },
	{ "records_lost_total", NULL, "records_lost", "Lost records of processes and mappings." },
	{ "processes", NULL, "processes", "Running processes that profd knows." },
	{ "cpu_seconds_total", NULL, "cpu_seconds", "CPU time of profd's own processes." },
	{ "memory_bytes", NULL, "memory_bytes", "Resident memory of profd's own processes." },
	{ "ring_bytes", NULL, "ring_bytes", "Size of the kernel's buffers." },
	{ "history_seconds", NULL, "history_seconds", "How far back history reaches." },
	{ "store_bytes", "store", "bytes", "Size of the history on disk." },
	{ "store_max_bytes", "store", "max_bytes", "Limit of the history on disk." },
	{ "store_unwritten_seconds", "store", "unwritten_seconds", "Age of the oldest sample that is not on disk." },
};

static void print_heading(const char *name, const char *help, FILE *out)
{
	fprintf(out, "# HELP profd_%s %s\n# TYPE profd_%s %s\n", name, help, name,
		endswith(name, "_total") ? "counter" : "gauge");
}

static void print_plain(const char *name, const char *help, double value, FILE *out)
{
	print_heading(name, help, out);
	fprintf(out, "profd_%s %.15g\n", name, value);
}

/* Names from profd have no newlines. */
static void print_labelled(const char *name, const char *label, const char *text, double value, FILE *out)
{
	fprintf(out, "profd_%s{%s=\"", name, label);
	for (; *text; text++)
		fprintf(out, "%s%c", strchr("\\\"", *text) ? "\\" : "", *text);
	fprintf(out, "\"} %.6g\n", value);
}

static int print_busiest(const struct profile *profile, enum grouping grouping, const char *name, const char *help,
			 FILE *out)
{
	_cleanup_(u64_vec_done) struct u64_vec weights = {}; /* by string */

	if (u64_vec_extend_to(&weights, strtab_count(&profile->strings)) < 0)
		return -ENOMEM;
	VEC_FOREACH(stack, stacks_for(profile, grouping)) {
		const struct profile_task *task = &profile->tasks.items[stack->task];

		weights.items[grouping == BY_UNIT ? task->unit : task->process_name] += stack->weight;
	}
	weights.items[0] = 0;
	print_heading(name, help, out);
	for (unsigned n = 0; n < BUSIEST_MAX; n++) {
		uint32_t busiest = 0;

		for (uint32_t id = 0; id < weights.n; id++)
			busiest = weights.items[id] > weights.items[busiest] ? id : busiest;
		if (busiest == 0)
			break;
		print_labelled(name, grouping_names[grouping], profile_string(profile, busiest),
			       profile_rate(profile, TAKE(weights.items[busiest], 0)) / 1e9, out);
	}
	return 0;
}

int format_metrics(const json_t *status, const struct profile *recent, FILE *out)
{
	const char *store_state = json_string_value(json_object_get(json_object_get(status, "store"), "state"));

	print_plain("up", "Whether profd answered.", status != NULL, out);
	if (!status)
		return 0;
	print_heading("build_info", "Always 1, with profd's version.", out);
	print_labelled("build_info", "version", json_string_value(json_object_get(status, "version")) ?: "", 1, out);
	ARRAY_FOREACH(metric, from_status) {
		const json_t *value =
			json_object_get(metric->parent ? json_object_get(status, metric->parent) : status, metric->key);

		if (json_is_number(value))
			print_plain(metric->name, metric->help, json_number_value(value), out);
	}
	if (store_state)
		print_plain("store_failing", "Whether history cannot be written.", streq(store_state, "failing"), out);
	/* The rest are named for cores. */
	if (recent->measure != MEASURE_CPU_TIME)
		return 0;
	print_plain("busy_cores", "Mean cores used in the last minute.",
		    profile_rate(recent, profile_totals(recent).weight) / 1e9, out);
	if (print_busiest(recent, BY_UNIT, "unit_busy_cores", "The same for each of the busiest units.", out) < 0)
		return -ENOMEM;
	return print_busiest(recent, BY_PROCESS, "process_busy_cores",
			     "The same for each of the busiest process names.", out);
}
