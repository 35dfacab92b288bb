#include "daemon/capture/event-spec.h"

#include <ctype.h>
#include <linux/perf_event.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/parse.h"
#include "common/wait-reason.h"
#include "daemon/capture/event-names.h"
#include "daemon/capture/tracepoint.h"

#define MODIFIERS "ukphGHS"
#define TERMS_MAX 16

/* One event, taken apart: head/terms/modifiers, or head:modifiers. */
struct parts {
	char buffer[EVENT_NAME_SIZE];
	char *head, *modifiers;
	char *pmu_terms[TERMS_MAX]; /* those that profd does not interpret itself */
	size_t n_pmu_terms;
	struct cpuset cpus;
};

int event_context_init(struct event_context *context, const char *sysfs, uint64_t default_frequency)
{
	struct complaint why;
	char line[4096];
	int r;

	*context = (struct event_context){ .sysfs = sysfs, .default_frequency = default_frequency };
	r = read_line(line, sizeof(line), "%s/devices/system/cpu/online", sysfs);
	if (r < 0)
		return r;
	return cpuset_parse(line, &context->online, &why);
}

static bool is_modifiers(const char *text)
{
	return text[strspn(text, MODIFIERS)] == '\0';
}

/* S asks perf for what is always so here. A group's modifiers add to what an event's own have chosen, as in perf. */
static int apply_modifiers(struct event_spec *event, const char *modifiers, struct complaint *why)
{
	if (!is_modifiers(modifiers))
		return complain(why, "Unknown modifier '%s' on event '%s'. Use u, k, h, H, G or p.", modifiers,
				event->text);
	if (strpbrk(modifiers, "ukh")) {
		if (!event->exclude_user && !event->exclude_kernel && !event->exclude_hypervisor)
			event->exclude_user = event->exclude_kernel = event->exclude_hypervisor = true;
		event->exclude_user &= !strchr(modifiers, 'u');
		event->exclude_kernel &= !strchr(modifiers, 'k');
		event->exclude_hypervisor &= !strchr(modifiers, 'h');
	}
	if (strpbrk(modifiers, "HG")) {
		if (!event->exclude_host && !event->exclude_guest)
			event->exclude_host = event->exclude_guest = true;
		event->exclude_host &= !strchr(modifiers, 'H');
		event->exclude_guest &= !strchr(modifiers, 'G');
	}
	for (const char *at = modifiers; *at; at++)
		event->precision = MIN(event->precision + (*at == 'p'), 3);
	return 0;
}

/* A comma ends a term, except inside a list of CPUs. */
static char *next_term(char **rest)
{
	char *term = *rest, *comma = strchr(term, ',');

	while (comma && startswith(term, "cpus=") && isdigit((unsigned char)comma[1]))
		comma = strchr(comma + 1, ',');
	*rest = comma ? comma + 1 : NULL;
	if (comma)
		*comma = '\0';
	return term;
}

static int apply_term(struct event_spec *event, struct parts *parts, char *term, struct complaint *why)
{
	const char *period = startswith(term, "period="), *frequency = startswith(term, "freq=");
	const char *cpus = startswith(term, "cpus="), *name = startswith(term, "name=");

	if (period)
		return parse_bounded(period, "a period", 1, INT64_MAX, &event->period, why);
	if (frequency)
		return parse_frequency(frequency, INT32_MAX, &event->frequency, why);
	if (cpus)
		return cpuset_parse(cpus, &parts->cpus, why);
	if (name)
		STRING_SET(event->name, name);
	else if (parts->n_pmu_terms == TERMS_MAX)
		return complain(why, "Event '%s' has too many terms; the limit is %d.", event->text, TERMS_MAX);
	else if (*term)
		parts->pmu_terms[parts->n_pmu_terms++] = term;
	return 0;
}

static int take_apart(struct event_spec *event, struct parts *parts, struct complaint *why)
{
	char *rest = parts->buffer, *terms, *colon;

	STRING_SET(parts->buffer, event->text);
	parts->head = strsep(&rest, "/");
	if (!rest) {
		colon = strrchr(parts->head, ':');
		if (colon && is_modifiers(colon + 1)) {
			*colon = '\0';
			parts->modifiers = colon + 1;
		}
		return 0;
	}
	terms = strsep(&rest, "/");
	if (!rest)
		return complain(why, "Event '%s' lacks its closing '/'. Write it like page-faults/period=50/.",
				event->text);
	parts->modifiers = rest + (*rest == ':');
	while (terms)
		if (apply_term(event, parts, next_term(&terms), why) < 0)
			return -EINVAL;
	return 0;
}

static bool is_hardware_type(uint32_t type)
{
	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
}

/* Aims a generic hardware event at one core PMU. */
static void bind_to_pmu(struct event_variant *variant, uint32_t pmu_type)
{
	if (variant->type == PERF_TYPE_RAW)
		variant->type = pmu_type;
	else
		variant->config[0] |= (uint64_t)pmu_type << PERF_PMU_TYPE_SHIFT;
}

static void spread_over_cores(struct event_spec *event, const char *sysfs)
{
	struct pmu_name cores[EVENT_VARIANTS_MAX];
	struct event_variant generic = event->variants[0];
	size_t n_cores = pmu_list_cores(sysfs, cores);

	for (size_t i = 0; i < n_cores; i++) {
		struct event_variant *variant = &event->variants[i];
		uint32_t pmu_type;

		*variant = generic;
		pmu_limit_cpus(sysfs, cores[i].text, &variant->cpus);
		if (n_cores > 1 && pmu_read_type(sysfs, cores[i].text, &pmu_type) == 0)
			bind_to_pmu(variant, pmu_type);
	}
	event->n_variants = MAX(n_cores, 1);
}

static int resolve_on_pmu(struct event_spec *event, const struct parts *parts, const char *sysfs, struct complaint *why)
{
	struct event_variant *variant = &event->variants[0];
	uint32_t pmu_type;

	if (pmu_read_type(sysfs, parts->head, &pmu_type) < 0)
		return complain(
			why, "This machine has no PMU named '%s'. See /sys/bus/event_source/devices for those it has.",
			parts->head);
	variant->type = pmu_type;
	for (size_t i = 0; i < parts->n_pmu_terms; i++) {
		const char *term = parts->pmu_terms[i];
		int r = pmu_apply_term(sysfs, parts->head, term, variant);

		if (r == -ENOENT && event_lookup_generic(term, variant) == 0 && is_hardware_type(variant->type))
			bind_to_pmu(variant, pmu_type);
		else if (r < 0)
			return complain(why,
					"PMU '%s' does not accept '%s'. See its events and format folders in "
					"/sys/bus/event_source/devices.",
					parts->head, term);
	}
	pmu_limit_cpus(sysfs, parts->head, &variant->cpus);
	event->needs_pmu = true;
	return 0;
}

static int resolve_tracepoint(struct event_spec *event, const char *head, const struct event_context *context,
			      struct complaint *why)
{
	char system[EVENT_NAME_SIZE], *name = system;
	int r;

	STRING_SET(system, head);
	strsep(&name, ":");
	if (event_lookup_generic(system, &event->variants[0]) == 0)
		return apply_modifiers(event, name, why);
	event->variants[0].type = PERF_TYPE_TRACEPOINT;
	if (context->look_up_tracepoint)
		r = context->look_up_tracepoint(context->userdata, system, name, &event->variants[0].config[0]);
	else
		r = tracepoint_read_id(context->sysfs, system, name, &event->variants[0].config[0]);
	if (r == -ENODEV)
		return complain(why, "Tracepoint '%s' needs tracefs: mount -t tracefs tracefs /sys/kernel/tracing",
				head);
	if (r == -EACCES)
		return complain(why, "No permission to look up tracepoint '%s'. Run profd as root.", head);
	if (r < 0)
		return complain(why, "Unknown tracepoint '%s'. See /sys/kernel/tracing/available_events.", head);
	if (!event->frequency && !event->period)
		event->period = 1;
	return 0;
}

static int resolve(struct event_spec *event, const struct parts *parts, const struct event_context *context,
		   struct complaint *why)
{
	const char *sysfs = context->sysfs;
	bool is_generic = event_lookup_generic(parts->head, &event->variants[0]) == 0;
	bool is_tracepoint = strchr(parts->head, ':');

	if (parts->n_pmu_terms > 0 && (is_generic || is_tracepoint))
		return complain(why, "Unknown term '%s' in event '%s'. Use period=, freq=, cpus= or name=.",
				parts->pmu_terms[0], event->text);
	if (parts->n_pmu_terms > 0)
		return resolve_on_pmu(event, parts, sysfs, why);
	if (is_tracepoint)
		return resolve_tracepoint(event, parts->head, context, why);
	if (!is_generic)
		return complain(why,
				"Unknown event '%s'. Try cpu-clock, cycles or page-faults; 'perf list' shows more.",
				parts->head);
	event->needs_pmu = is_hardware_type(event->variants[0].type);
	if (event->needs_pmu)
		spread_over_cores(event, sysfs);
	return 0;
}

/* The text without the terms that only say how to sample. */
static void derive_name(struct event_spec *event, const struct parts *parts)
{
	char name[2 * EVENT_NAME_SIZE], *end = stpcpy(name, parts->head);

	for (size_t i = 0; i < parts->n_pmu_terms; i++)
		end += sprintf(end, "%c%s", i == 0 ? '/' : ',', parts->pmu_terms[i]);
	if (parts->n_pmu_terms > 0)
		stpcpy(end, "/");
	STRING_SET(event->name, name);
}

static int add_event(struct event_list *list, const char *text, size_t length, const struct event_context *context,
		     struct complaint *why)
{
	struct parts parts = { .cpus = context->online };
	struct event_spec *event = &list->events[list->n];
	struct cpuset cpus;

	if (list->n == EVENTS_MAX)
		return complain(why, "At most %d events can be sampled at once.", EVENTS_MAX);
	if (length == 0 || length >= sizeof(event->text))
		return complain(why, "An event needs a name of 1 to %zu bytes, such as cpu-clock.",
				sizeof(event->text) - 1);
	*event = (struct event_spec){ .leader = (unsigned)list->n, .n_variants = 1 };
	memcpy(event->text, text, length);

	if (take_apart(event, &parts, why) < 0 || apply_modifiers(event, parts.modifiers ?: "", why) < 0)
		return -EINVAL;
	if (event->period && event->frequency)
		return complain(why, "Event '%s' has both period= and freq=. Keep one.", event->text);
	event->variants[0].cpus = parts.cpus;
	cpuset_intersect(&event->variants[0].cpus, &context->online);
	if (resolve(event, &parts, context, why) < 0)
		return -EINVAL;
	if (!event->period && !event->frequency)
		event->frequency = context->default_frequency;
	event->measure = event_measure_of_counter(event);

	cpus = event_cpus(event);
	if (cpuset_count(&cpus) == 0 && !context->allows_no_cpus)
		return complain(why, "Event '%s' has no CPU to run on. Choose from those online: %s.", event->text,
				cpuset_format(&context->online).text);
	if (!*event->name)
		derive_name(event, &parts);
	if (event_list_find(list, event->name) >= 0)
		STRING_SET(event->name, event->text);
	if (event_list_find(list, event->name) >= 0)
		return complain(why, "Event '%s' is given twice. Remove one, or tell them apart with name=.",
				event->text);
	if (streq(event->name, WAIT_EVENT_NAME) || streq(event->name, WALL_EVENT_NAME))
		return complain(why, "The name '%s' is taken by the waits. Choose another name=.", event->name);
	list->n++;
	return 0;
}

/* Adds the event at *at, and moves past it and the blanks around it. */
static int take_event(struct event_list *list, const char **at, const struct event_context *context,
		      struct complaint *why)
{
	const char *begin = *at + strspn(*at, " \t"), *end = begin;

	for (bool in_terms = false; *end && (in_terms || !strchr(",{} \t", *end)); end++)
		in_terms ^= *end == '/';
	*at = end + strspn(end, " \t");
	return add_event(list, begin, (size_t)(end - begin), context, why);
}

static int take_group(struct event_list *list, const char **at, const struct event_context *context,
		      struct complaint *why)
{
	unsigned leader = (unsigned)list->n;
	char modifiers[16] = "";

	do {
		++*at;
		if (take_event(list, at, context, why) < 0)
			return -EINVAL;
	} while (**at == ',');
	if (**at != '}')
		return complain(why, "A group lacks its closing '}'. Write it like {cycles,instructions}.");
	if (*++*at == ':') {
		size_t length = strcspn(++*at, ", \t");

		string_set(modifiers, MIN(length + 1, sizeof(modifiers)), *at);
		*at += length;
	}
	for (size_t i = leader; i < list->n; i++) {
		list->events[i].leader = leader;
		if (apply_modifiers(&list->events[i], modifiers, why) < 0)
			return -EINVAL;
	}
	return 0;
}

int event_list_parse(struct event_list *list, const char *spec, const struct event_context *context,
		     struct complaint *why)
{
	const char *at = spec;

	do {
		at += *at == ',' && at != spec;
		at += strspn(at, " \t");
		if ((*at == '{' ? take_group : take_event)(list, &at, context, why) < 0)
			return -EINVAL;
		at += strspn(at, " \t");
	} while (*at);
	return 0;
}

int event_list_find(const struct event_list *list, const char *name)
{
	for (size_t i = 0; i < list->n; i++)
		if (streq(list->events[i].name, name) || streq(list->events[i].text, name))
			return (int)i;
	return -ENOENT;
}

uint32_t event_list_of_waits(const struct event_list *list)
{
	uint32_t set = 0;

	for (size_t i = 0; i < list->n; i++)
		if (list->events[i].measure == MEASURE_WAIT_TIME)
			set |= UINT32_C(1) << i;
	return set;
}

bool event_list_has_members(const struct event_list *list, size_t leader)
{
	return leader + 1 < list->n && list->events[leader + 1].leader == leader;
}

void event_list_remove(struct event_list *list, size_t index)
{
	list->n--;
	for (size_t i = index; i < list->n; i++) {
		struct event_spec *event = &list->events[i];

		*event = event[1];
		if (event->leader == index)
			event->leader = (unsigned)i;
		else if (event->leader > index)
			event->leader--;
	}
}

const struct event_variant *event_variant_on(const struct event_spec *event, unsigned cpu)
{
	for (size_t i = 0; i < event->n_variants; i++)
		if (cpuset_has(&event->variants[i].cpus, cpu))
			return &event->variants[i];
	return NULL;
}

struct cpuset event_cpus(const struct event_spec *event)
{
	struct cpuset cpus = {};

	for (size_t i = 0; i < event->n_variants; i++)
		CPUSET_FOREACH(cpu, &event->variants[i].cpus)
			cpuset_add(&cpus, cpu);
	return cpus;
}

bool event_is_clock(const struct event_spec *event)
{
	const struct event_variant *variant = &event->variants[0];

	return variant->type == PERF_TYPE_SOFTWARE &&
	       (variant->config[0] == PERF_COUNT_SW_CPU_CLOCK || variant->config[0] == PERF_COUNT_SW_TASK_CLOCK);
}

enum measure event_measure_of_counter(const struct event_spec *event)
{
	return event_is_clock(event) ? MEASURE_CPU_TIME : MEASURE_COUNT;
}

uint64_t event_fixed_period(const struct event_spec *event)
{
	if (event->frequency && measure_info(event->measure)->is_time)
		return NS_PER_S / event->frequency;
	return event->period;
}

uint64_t event_rate(const struct event_spec *event)
{
	if (event->frequency)
		return event->frequency;
	return measure_info(event->measure)->is_time ? NS_PER_S / event->period : 0;
}

uint32_t event_list_of_source(const struct event_list *list, unsigned source)
{
	uint32_t events = 0;

	for (size_t i = 0; i < list->n; i++)
		if (list->events[i].source == source)
			events |= UINT32_C(1) << i;
	return events;
}

int event_list_find_cpu_time(const struct event_list *list, uint32_t preferred, uint32_t absent)
{
	if (list->events[preferred].measure == MEASURE_CPU_TIME)
		return (int)preferred;
	for (size_t i = 0; i < list->n; i++)
		if (list->events[i].measure == MEASURE_CPU_TIME && !(absent >> i & 1))
			return (int)i;
	return -ENOENT;
}
