/* event-names: what an event's name means to the kernel: the generic names, raw codes and each PMU's own
 * aliases and fields in sysfs. */
#pragma once

#include "daemon/capture/event-spec.h"

/* Each of these returns -ENOENT for a name that it does not know. They leave the CPUs alone. */

/* cycles, page-faults, L1-dcache-load-misses, r01c2. */
int event_lookup_generic(const char *name, struct event_variant *variant);

int pmu_read_type(const char *sysfs, const char *pmu, uint32_t *ret);

/* An alias such as "cycles", a field such as "umask=0x2", or a bare field, which is set to 1. */
int pmu_apply_term(const char *sysfs, const char *pmu, const char *term, struct event_variant *variant);

/* Narrows `cpus` to what the PMU's `cpus` or `cpumask` file lists, if it has either. */
void pmu_limit_cpus(const char *sysfs, const char *pmu, struct cpuset *cpus);

struct pmu_name {
	char text[64];
};

/* The PMUs that have a `cpus` file, by name. More than one means hybrid cores. */
size_t pmu_list_cores(const char *sysfs, struct pmu_name out[EVENT_VARIANTS_MAX]);
