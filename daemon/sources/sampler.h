/* sampler: one set of counters, for the configuration and the machine as they were at one moment.
 * Nothing of it is ever changed. When either of the two has, another takes its place. */
#pragma once

#include "common/clock.h"
#include "daemon/capture/perf/counters.h"
#include "daemon/config/config.h"
#include "daemon/pipeline/host.h"

struct sampler {
	const struct host *host;
	char *cgroup; /* NULL for the whole machine */
	struct counters counters;
	struct cpuset online;
	ino_t cgroup_inode;
	uint64_t probed_ns, running_ns; /* at the last sampler_has_died() */
	struct event_list events;
};

struct sampler_settings {
	const struct host *host;
	unsigned slowdown; /* as in counter_settings */
	bool is_renewal;   /* the configuration has been accepted before, so its CPUs may be offline */
};

/* It blocks, and logs its failures. Returns an exit status. The counters start disabled. */
int sampler_new(const struct config *config, struct sampler_settings settings, struct sampler **ret);
void sampler_free(struct sampler *sampler);

/* The kernel kills a CPU's counters when it goes offline, and tells nobody if that is for a suspend. Call it about once
 * a second. */
bool sampler_has_died(struct sampler *sampler, const struct clock *clock);

bool sampler_has_other_cpus(const struct sampler *sampler);
bool sampler_has_other_rate_limit(const struct sampler *sampler);

/* Counters stay with the cgroup that they were opened on, even if another takes its name. */
enum cgroup_fate {
	CGROUP_REMAINS,
	CGROUP_REMOVED,
	CGROUP_REPLACED,
};

enum cgroup_fate sampler_cgroup_fate(const struct sampler *sampler);

/* The samples a second if every CPU is busy, of the events that follow a clock, without any slowdown. */
uint64_t sampler_full_rate(const struct sampler *sampler);
