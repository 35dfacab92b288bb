/* cpuset: a set of CPU numbers, written as the kernel writes them: "0-3,8". */
#pragma once

#include "common/log.h"

/* The largest NR_CPUS that the kernel can be built with. */
#define CPUS_MAX 8192

struct cpuset {
	uint64_t words[CPUS_MAX / 64];
};

#define CPUSET_FOREACH(cpu, set)                                                                                       \
	for (unsigned cpu = cpuset_next(set, 0); cpu < CPUS_MAX; cpu = cpuset_next(set, cpu + 1))

static inline bool cpuset_has(const struct cpuset *set, unsigned cpu)
{
	return cpu < CPUS_MAX && set->words[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpuset_add(struct cpuset *set, unsigned cpu)
{
	set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

/* The first member that is at least `cpu`, or CPUS_MAX. */
unsigned cpuset_next(const struct cpuset *set, unsigned cpu);
unsigned cpuset_count(const struct cpuset *set);
void cpuset_intersect(struct cpuset *set, const struct cpuset *other);

int cpuset_parse(const char *text, struct cpuset *ret, struct complaint *why);

/* A list too long for the buffer ends in "...". */
struct cpuset_text {
	char text[256];
};
struct cpuset_text cpuset_format(const struct cpuset *set);
