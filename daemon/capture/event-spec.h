/* event-spec: events as people write them, in perf's syntax, resolved against sysfs.
 * One event can have several variants, because each kind of core on a hybrid machine has its own PMU. */
#pragma once

#include "common/cpuset.h"

#define EVENTS_MAX 32
#define EVENT_VARIANTS_MAX 4
#define EVENT_NAME_SIZE 200

struct event_variant {
	uint32_t type;
	uint64_t config[3];
	unsigned precision_shortfall; /* how many levels of the event's precision this PMU lacks */
	struct cpuset cpus;           /* online, on this PMU, and allowed by cpus= */
};

struct event_spec {
	char name[EVENT_NAME_SIZE]; /* unique in its list */
	char text[EVENT_NAME_SIZE]; /* as written */
	unsigned leader;            /* its own index unless it is a group's member */
	uint64_t period, frequency; /* one of them is 0 */
	bool exclude_user, exclude_kernel, exclude_hypervisor, exclude_host, exclude_guest;
	unsigned precision;
	bool needs_pmu;
	struct event_variant variants[EVENT_VARIANTS_MAX];
	size_t n_variants;
};

struct event_list {
	struct event_spec events[EVENTS_MAX];
	size_t n;
};

struct event_context {
	const char *sysfs; /* "/sys", or a made-up one */
	struct cpuset online;
	uint64_t default_frequency;
	bool allows_no_cpus; /* for an event whose CPUs have all gone offline */
	/* NULL to read tracefs. Fails as event_lookup_tracepoint() does. */
	int (*look_up_tracepoint)(void *userdata, const char *system, const char *name, struct event_variant *variant);
	void *userdata;
};

int event_context_init(struct event_context *context, const char *sysfs, uint64_t default_frequency);

/* Appends the events and groups of a comma-separated spec. */
int event_list_parse(struct event_list *list, const char *spec, const struct event_context *context,
		     struct complaint *why);

/* By name or by text; -ENOENT if there is none. */
int event_list_find(const struct event_list *list, const char *name);

bool event_list_has_members(const struct event_list *list, size_t leader);

/* The members of a removed leader become events of their own. */
void event_list_remove(struct event_list *list, size_t index);

/* NULL if the event does not run on that CPU. */
const struct event_variant *event_variant_on(const struct event_spec *event, unsigned cpu);
struct cpuset event_cpus(const struct event_spec *event);

/* Whether its weights are nanoseconds. */
bool event_is_clock(const struct event_spec *event);

/* The weight of one sample, or 0 if the kernel varies it to keep a frequency. */
uint64_t event_fixed_period(const struct event_spec *event);

/* Samples a second on a busy CPU, or 0 if that depends on what it does. */
uint64_t event_rate(const struct event_spec *event);
