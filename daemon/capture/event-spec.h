/* event-spec: events as people write them, in perf's syntax, resolved against sysfs.
 * One event can have several variants, because each kind of core on a hybrid machine has its own PMU. */
#pragma once

#include "common/cpuset.h"
#include "common/measure.h"

#define EVENTS_MAX 32
#define EVENT_VARIANTS_MAX 4
#define EVENT_NAME_SIZE 200

/* A set of events has a bit for each one's number. */
#define ALL_EVENTS UINT32_MAX
static_assert(EVENTS_MAX <= 32, "A set of events fits into 32 bits");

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
	enum measure measure;       /* of its samples' weights */
	unsigned source;            /* which of the daemon's sources takes them, counting from 0 */

	/* The rest is only for a perf_event counter. */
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
	/* NULL to read tracefs. Fails as tracepoint_read_id() does. */
	int (*look_up_tracepoint)(void *userdata, const char *system, const char *name, uint64_t *ret_id);
	void *userdata;
};

int event_context_init(struct event_context *context, const char *sysfs, uint64_t default_frequency);

/* Appends the events and groups of a comma-separated spec. */
int event_list_parse(struct event_list *list, const char *spec, const struct event_context *context,
		     struct complaint *why);

/* By name or by text; -ENOENT if there is none. */
int event_list_find(const struct event_list *list, const char *name);

/* The set of the events that one source takes. */
uint32_t event_list_of_source(const struct event_list *list, unsigned source);

/* The set of those that are waits, which has at most one. */
uint32_t event_list_of_waits(const struct event_list *list);

bool event_list_has_members(const struct event_list *list, size_t leader);

/* The members of a removed leader become events of their own. */
void event_list_remove(struct event_list *list, size_t index);

/* NULL if the event does not run on that CPU. */
const struct event_variant *event_variant_on(const struct event_spec *event, unsigned cpu);
struct cpuset event_cpus(const struct event_spec *event);

/* Whether it is cpu-clock or task-clock, which a timer drives rather than a PMU. */
bool event_is_clock(const struct event_spec *event);

/* What the weights of a counter with the event's first variant stand for. */
enum measure event_measure_of_counter(const struct event_spec *event);

/* The weight of one sample, or 0 if the kernel varies it to keep a frequency. */
uint64_t event_fixed_period(const struct event_spec *event);

/* Samples a second on a busy CPU, or 0 if that depends on what it does. */
uint64_t event_rate(const struct event_spec *event);

/* The event that wall time takes its CPU time from: `preferred` if that has any, or else the first that has and is not
 * in the set `absent`. -ENOENT if there is none. */
int event_list_find_cpu_time(const struct event_list *list, uint32_t preferred, uint32_t absent);

#define NO_CLOCK_MESSAGE "Wall time is waits and CPU time, and profd samples no clock. Add Event=cpu-clock."
