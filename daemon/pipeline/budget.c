#include "daemon/pipeline/budget.h"

#include <malloc.h>

#include "daemon/pipeline/pipeline.h"

#define MEMORY_BUDGET_BASE (256 * MIB)
#define MEMORY_BUDGET_PER_CPU (2 * MIB)

/* History gets this much by default, but no more than a share of a memory budget that has been set. */
#define HISTORY_BYTES_BASE (32 * MIB)
#define HISTORY_BYTES_PER_CPU (2 * MIB)
#define HISTORY_SHARE 4

/* What the store has as well is kept only up to this size, or age. */
#define STORED_BYTES_BASE (2 * MIB)
#define STORED_BYTES_PER_CPU (MIB / 2)
#define ALWAYS_KEPT_NS (60 * NS_PER_S)

/* What is dropped may have to be read again, which takes CPU time. */
#define SHEDDING_INTERVAL_NS (30 * NS_PER_S)
#define WARNING_INTERVAL_NS (3600 * NS_PER_S)

#define FIRST_WAITS_NS (30 * NS_PER_S)

static uint64_t cpu_ns_charged_to(const struct source *charged)
{
	const struct pipeline *pipeline = charged->pipeline;
	uint64_t cpu_ns;

	if (charged->number > 0)
		return charged->cpu_ns;
	cpu_ns = pipeline->pass.cpu_ns + requests_running_cpu_ns(pipeline->requests);
	SOURCE_FOREACH(source, pipeline)
		cpu_ns = ns_minus(cpu_ns, source->cpu_ns);
	return cpu_ns;
}

/* The first visits have the helpers read every program on the machine, which no lower rate would spare them. */
static bool is_naming_first_waits(const struct wait_table *waits, uint64_t now_ns)
{
	return waits->n_pending > 0 && now_ns < waits->since_ns + FIRST_WAITS_NS;
}

static void check_source(struct source *source, uint64_t now_ns)
{
	const struct pipeline *pipeline = source->pipeline;
	struct budget_window last = source->totals, window;
	unsigned slowdown = source->governor.slowdown;
	struct history_totals samples;
	double cores;

	if (!source->kind->cpu_budget || now_ns < last.span_ns + BUDGET_WINDOW_NS)
		return;
	cores = source->kind->cpu_budget(source);
	if (cores == 0)
		return;
	samples = history_totals(&pipeline->recorder.history,
				 event_list_of_source(&pipeline->events.all, source->number));
	source->totals = (struct budget_window){
		.span_ns = now_ns,
		.cpu_ns = cpu_ns_charged_to(source),
		.n_samples = samples.samples + samples.lost,
	};

	/* Someone has asked for what a session costs. */
	if (last.span_ns == 0 || !LIST_EMPTY(&pipeline->sessions))
		return;

	if (source->number == 0 && is_naming_first_waits(&pipeline->recorder.waits, now_ns))
		return;
	window = (struct budget_window){
		.span_ns = now_ns - last.span_ns,
		.cpu_ns = ns_minus(source->totals.cpu_ns, last.cpu_ns),
		.n_samples = source->totals.n_samples - last.n_samples,
	};
	if (rate_governor_observe(&source->governor, cores, window))
		source->kind->slow_down(source, window, slowdown);
}

void budget_charge_waits(struct pipeline *pipeline, uint64_t cpu_ns)
{
	SOURCE_FOREACH(source, pipeline)
		if (source->kind->has_waits && source->kind->cpu_budget)
			source->cpu_ns += cpu_ns;
}

void budget_check_cpu(struct pipeline *pipeline, uint64_t now_ns)
{
	SOURCE_FOREACH(source, pipeline)
		check_source(source, now_ns);
}

/* SETTING_OFF if there is none. */
static uint64_t memory_limit(const struct pipeline *pipeline)
{
	return pipeline->config->memory_budget ?: MEMORY_BUDGET_BASE + MEMORY_BUDGET_PER_CPU * pipeline->n_cpus;
}

size_t budget_history_bytes(const struct pipeline *pipeline)
{
	size_t wanted = HISTORY_BYTES_BASE + HISTORY_BYTES_PER_CPU * pipeline->n_cpus;

	if (pipeline->config->memory_budget == 0)
		return wanted;
	return MIN(wanted, pipeline->config->memory_budget / HISTORY_SHARE);
}

void budget_start_over(struct pipeline *pipeline)
{
	SOURCE_FOREACH(source, pipeline) {
		source->totals = (struct budget_window){};
		source->governor = (struct rate_governor){};
	}
	pipeline->memory_budget = (struct memory_budget){};
	pipeline->recorder.history.max_bytes = budget_history_bytes(pipeline);
}

static uint64_t memory_used(const struct pipeline *pipeline)
{
	return requests_read_usage(pipeline->requests).anonymous_bytes;
}

/* Drops all that can be had again. */
static void shed(struct pipeline *pipeline)
{
	requests_stop_idle_workers(pipeline->requests);
	code_files_forget_unused(&pipeline->model.catalog->files);
	if (pipeline->archive)
		history_drop_stored(&pipeline->recorder.history, archive_state(pipeline->archive)->stored_until_at, 0);
	malloc_trim(0);
}

static void trim_history(struct pipeline *pipeline, uint64_t now_ns)
{
	struct history *history = &pipeline->recorder.history;
	uint64_t recent_at = ns_minus(timebase_at(&history->timebase, now_ns), ALWAYS_KEPT_NS);
	size_t kept_bytes = STORED_BYTES_BASE + STORED_BYTES_PER_CPU * pipeline->n_cpus;

	if (pipeline->archive)
		history_drop_stored(history, MIN(archive_state(pipeline->archive)->stored_until_at, recent_at),
				    kept_bytes);
	/* A segment leaves holes in the heap, which are not given back otherwise. */
	if (pipeline->memory_budget.n_dropped_segments != history->n_dropped)
		malloc_trim(0);
	pipeline->memory_budget.n_dropped_segments = history->n_dropped;
}

void budget_check_memory(struct pipeline *pipeline, uint64_t now_ns)
{
	struct memory_budget *budget = &pipeline->memory_budget;
	uint64_t limit = memory_limit(pipeline);
	uint64_t used = limit == SETTING_OFF ? 0 : memory_used(pipeline);

	trim_history(pipeline, now_ns);
	if (used > limit && chore_is_due(&budget->next_shedding_ns, now_ns, SHEDDING_INTERVAL_NS)) {
		shed(pipeline);
		used = memory_used(pipeline);
	}
	budget->is_exceeded = used > limit;
	if (budget->is_exceeded && chore_is_due(&budget->next_warning_ns, now_ns, WARNING_INTERVAL_NS))
		log_warning("profd uses %zu MiB although it drops its caches, and its budget is %zu MiB. Raise "
			    "MemoryBudget=, or sample less with Cgroup=.",
			    (size_t)(used / MIB), (size_t)(limit / MIB));
}

void budget_describe_memory(const struct pipeline *pipeline, json_t *status)
{
	uint64_t limit = memory_limit(pipeline);
	json_t *bytes = limit == SETTING_OFF ? json_null() : json_integer((json_int_t)limit);

	json_object_set_new(status, "memory_budget_bytes", bytes);
	json_object_set_new(status, "is_over_memory_budget", json_boolean(pipeline->memory_budget.is_exceeded));
}
