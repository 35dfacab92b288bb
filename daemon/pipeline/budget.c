#include "daemon/pipeline/budget.h"

#include <malloc.h>

#define MEMORY_BUDGET_BASE (256 * MIB)
#define MEMORY_BUDGET_PER_CPU (2 * MIB)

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

/* 0 if there is none. */
static double cpu_budget(const struct budget *budget)
{
	uint64_t millionths = budget->sampling->daemon->config->cpu_budget;

	if (millionths == SETTING_OFF)
		return 0;
	return millionths ? (double)millionths / 1e6
			  : rate_governor_default(sampler_full_rate(budget->sampling->sampler));
}

static uint64_t memory_budget(const struct budget *budget)
{
	return budget->sampling->daemon->config->memory_budget
		       ?: MEMORY_BUDGET_BASE + MEMORY_BUDGET_PER_CPU * budget->sampling->sampler->counters.cpus.n;
}

size_t budget_history_bytes(const struct budget *budget)
{
	size_t wanted = HISTORY_BYTES_BASE + HISTORY_BYTES_PER_CPU * budget->sampling->sampler->counters.cpus.n;

	return budget->sampling->daemon->config->memory_budget ? MIN(wanted, memory_budget(budget) / HISTORY_SHARE)
							       : wanted;
}

static void tell_slowdown(const struct budget *budget, struct budget_window window, unsigned before)
{
	unsigned slowdown = budget->governor.slowdown;

	if (slowdown > before)
		log_warning(
			"profd has used %.1f%% of one core, and its budget is %.1f%%. It now samples at 1/%u of the "
			"rate, and each sample counts for that much more. Raise CPUBudget= to keep the full rate.",
			100 * (double)window.cpu_ns / (double)window.span_ns, 100 * cpu_budget(budget), 1U << slowdown);
	else if (slowdown == 0)
		log_notice("profd is within its CPU budget, and samples at the full rate again.");
}

void budget_check_cpu(struct budget *budget, uint64_t now_ns)
{
	struct daemon *daemon = budget->sampling->daemon;
	const struct history_totals *samples = &daemon->history.totals;
	struct budget_window last = budget->totals, window;
	unsigned before = budget->governor.slowdown;

	if (now_ns < last.span_ns + BUDGET_WINDOW_NS || cpu_budget(budget) == 0)
		return;
	budget->totals = (struct budget_window){
		now_ns, daemon->recording_cpu_ns + helpers_cpu_ns(daemon->helpers, archive_writer_pid(daemon->archive)),
		samples->samples + samples->lost
	};
	window = (struct budget_window){ now_ns - last.span_ns, ns_minus(budget->totals.cpu_ns, last.cpu_ns),
					 budget->totals.n_samples - last.n_samples };
	/* Someone has asked for what a session costs. */
	if (last.span_ns == 0 || !LIST_EMPTY(&daemon->served.sessions->all) ||
	    !rate_governor_observe(&budget->governor, cpu_budget(budget), window))
		return;
	tell_slowdown(budget, window, before);
	budget->sampling->slowdown = budget->governor.slowdown;
	sampling_renew(budget->sampling, false);
}

void budget_start_over(struct budget *budget)
{
	*budget = (struct budget){ .sampling = budget->sampling };
	budget->sampling->slowdown = 0;
	budget->sampling->daemon->history.max_bytes = budget_history_bytes(budget);
}

static uint64_t memory_used(const struct daemon *daemon)
{
	return helpers_usage(daemon->helpers, archive_writer_pid(daemon->archive)).anonymous_bytes;
}

static void shed(struct daemon *daemon)
{
	helpers_stop_idle_workers(daemon->helpers);
	catalog_forget_unused(daemon->catalog);
	if (daemon->archive)
		history_drop_stored(&daemon->history, archive_state(daemon->archive)->stored_until_at, 0);
	malloc_trim(0);
}

static void trim_history(const struct budget *budget, uint64_t now_ns)
{
	struct daemon *daemon = budget->sampling->daemon;
	uint64_t recent_at = ns_minus(timebase_at(&daemon->history.timebase, now_ns), ALWAYS_KEPT_NS);

	if (daemon->archive)
		history_drop_stored(&daemon->history, MIN(archive_state(daemon->archive)->stored_until_at, recent_at),
				    STORED_BYTES_BASE +
					    STORED_BYTES_PER_CPU * budget->sampling->sampler->counters.cpus.n);
}

void budget_check_memory(struct budget *budget, uint64_t now_ns)
{
	struct daemon *daemon = budget->sampling->daemon;
	uint64_t limit = memory_budget(budget), used = limit == SETTING_OFF ? 0 : memory_used(daemon);

	trim_history(budget, now_ns);
	/* A segment leaves holes in the heap, which are not given back otherwise. */
	if (TAKE(budget->n_dropped_segments, daemon->history.n_dropped) != daemon->history.n_dropped)
		malloc_trim(0);
	if (used > limit && now_ns >= budget->next_shedding_ns) {
		budget->next_shedding_ns = now_ns + SHEDDING_INTERVAL_NS;
		shed(daemon);
		used = memory_used(daemon);
	}
	budget->is_over_memory = used > limit;
	if (!budget->is_over_memory || now_ns < budget->next_warning_ns)
		return;
	budget->next_warning_ns = now_ns + WARNING_INTERVAL_NS;
	log_warning(
		"profd uses %zu MiB although it drops its caches, and its budget is %zu MiB. Raise MemoryBudget=, or "
		"sample less with Cgroup=.",
		(size_t)(used / MIB), (size_t)(limit / MIB));
}

void budget_describe(const struct budget *budget, json_t *status)
{
	json_object_set_new(status, "cpu_budget_cores",
			    cpu_budget(budget) > 0 ? json_real(cpu_budget(budget)) : json_null());
	json_object_set_new(status, "rate_divisor",
			    json_integer(1 << budget->sampling->sampler->counters.settings.slowdown));
	json_object_set_new(status, "memory_budget_bytes",
			    memory_budget(budget) == SETTING_OFF ? json_null()
								 : json_integer((json_int_t)memory_budget(budget)));
	json_object_set_new(status, "is_over_memory_budget", json_boolean(budget->is_over_memory));
}
