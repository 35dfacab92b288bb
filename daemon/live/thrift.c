#include "daemon/live/thrift.h"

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
static double cpu_budget(const struct thrift *thrift)
{
	uint64_t millionths = thrift->sampling->daemon->config->cpu_budget;

	if (millionths == SETTING_OFF)
		return 0;
	return millionths ? (double)millionths / 1e6 : budget_default(sampler_full_rate(thrift->sampling->sampler));
}

static uint64_t memory_budget(const struct thrift *thrift)
{
	return thrift->sampling->daemon->config->memory_budget
		       ?: MEMORY_BUDGET_BASE + MEMORY_BUDGET_PER_CPU * thrift->sampling->sampler->counters.cpus.n;
}

size_t thrift_history_bytes(const struct thrift *thrift)
{
	size_t wanted = HISTORY_BYTES_BASE + HISTORY_BYTES_PER_CPU * thrift->sampling->sampler->counters.cpus.n;

	return thrift->sampling->daemon->config->memory_budget ? MIN(wanted, memory_budget(thrift) / HISTORY_SHARE)
							       : wanted;
}

static void tell_slowdown(const struct thrift *thrift, struct budget_window window, unsigned before)
{
	unsigned slowdown = thrift->budget.slowdown;

	if (slowdown > before)
		log_warning(
			"profd has used %.1f%% of one core, and its budget is %.1f%%. It now samples at 1/%u of the "
			"rate, and each sample counts for that much more. Raise CPUBudget= to keep the full rate.",
			100 * (double)window.cpu_ns / (double)window.span_ns, 100 * cpu_budget(thrift), 1U << slowdown);
	else if (slowdown == 0)
		log_notice("profd is within its CPU budget, and samples at the full rate again.");
}

void thrift_check_cpu(struct thrift *thrift, uint64_t now_ns)
{
	struct daemon *daemon = thrift->sampling->daemon;
	const struct history_totals *samples = &daemon->history.totals;
	struct budget_window last = thrift->totals, window;
	unsigned before = thrift->budget.slowdown;

	if (now_ns < last.span_ns + BUDGET_WINDOW_NS || cpu_budget(thrift) == 0)
		return;
	thrift->totals = (struct budget_window){
		now_ns, daemon->recording_cpu_ns + helpers_cpu_ns(daemon->helpers, archive_keeper_pid(daemon->archive)),
		samples->samples + samples->lost
	};
	window = (struct budget_window){ now_ns - last.span_ns, ns_minus(thrift->totals.cpu_ns, last.cpu_ns),
					 thrift->totals.n_samples - last.n_samples };
	/* Someone has asked for what a closeup costs. */
	if (last.span_ns == 0 || !LIST_EMPTY(&daemon->served.closeups->all) ||
	    !budget_observe(&thrift->budget, cpu_budget(thrift), window))
		return;
	tell_slowdown(thrift, window, before);
	thrift->sampling->slowdown = thrift->budget.slowdown;
	sampling_renew(thrift->sampling, false);
}

void thrift_start_over(struct thrift *thrift)
{
	*thrift = (struct thrift){ .sampling = thrift->sampling };
	thrift->sampling->slowdown = 0;
	thrift->sampling->daemon->history.max_bytes = thrift_history_bytes(thrift);
}

static uint64_t memory_used(const struct daemon *daemon)
{
	return helpers_usage(daemon->helpers, archive_keeper_pid(daemon->archive)).anonymous_bytes;
}

static void shed(struct daemon *daemon)
{
	helpers_stop_idle_workers(daemon->helpers);
	catalog_forget_unused(daemon->catalog);
	if (daemon->archive)
		history_drop_stored(&daemon->history, archive_state(daemon->archive)->stored_until_at, 0);
	malloc_trim(0);
}

static void trim_history(const struct thrift *thrift, uint64_t now_ns)
{
	struct daemon *daemon = thrift->sampling->daemon;
	uint64_t recent_at = ns_minus(timebase_at(&daemon->history.timebase, now_ns), ALWAYS_KEPT_NS);

	if (daemon->archive)
		history_drop_stored(&daemon->history, MIN(archive_state(daemon->archive)->stored_until_at, recent_at),
				    STORED_BYTES_BASE +
					    STORED_BYTES_PER_CPU * thrift->sampling->sampler->counters.cpus.n);
}

void thrift_check_memory(struct thrift *thrift, uint64_t now_ns)
{
	struct daemon *daemon = thrift->sampling->daemon;
	uint64_t budget = memory_budget(thrift), used = budget == SETTING_OFF ? 0 : memory_used(daemon);

	trim_history(thrift, now_ns);
	/* A segment leaves holes in the heap, which are not given back otherwise. */
	if (TAKE(thrift->n_dropped_segments, daemon->history.n_dropped) != daemon->history.n_dropped)
		malloc_trim(0);
	if (used > budget && now_ns >= thrift->next_shedding_ns) {
		thrift->next_shedding_ns = now_ns + SHEDDING_INTERVAL_NS;
		shed(daemon);
		used = memory_used(daemon);
	}
	thrift->is_over_memory = used > budget;
	if (!thrift->is_over_memory || now_ns < thrift->next_warning_ns)
		return;
	thrift->next_warning_ns = now_ns + WARNING_INTERVAL_NS;
	log_warning(
		"profd uses %zu MiB although it drops its caches, and its budget is %zu MiB. Raise MemoryBudget=, or "
		"sample less with Cgroup=.",
		(size_t)(used / MIB), (size_t)(budget / MIB));
}

void thrift_describe(const struct thrift *thrift, json_t *status)
{
	json_object_set_new(status, "cpu_budget_cores",
			    cpu_budget(thrift) > 0 ? json_real(cpu_budget(thrift)) : json_null());
	json_object_set_new(status, "rate_divisor",
			    json_integer(1 << thrift->sampling->sampler->counters.settings.slowdown));
	json_object_set_new(status, "memory_budget_bytes",
			    memory_budget(thrift) == SETTING_OFF ? json_null()
								 : json_integer((json_int_t)memory_budget(thrift)));
	json_object_set_new(status, "is_over_memory_budget", json_boolean(thrift->is_over_memory));
}
