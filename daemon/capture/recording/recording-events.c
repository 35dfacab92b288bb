#include "daemon/capture/recording/recording-events.h"

#define MODIFIERS "ukhpPGHSDIWebRX"

/* "cpu_core/cycles,period=9/P" has the parts "cpu_core", "cycles" and "P". */
struct event_text {
	char pmu[EVENT_NAME_SIZE], name[EVENT_NAME_SIZE], modifiers[EVENT_NAME_SIZE];
};

/* "cpu-clock:pppH" is "cpu-clock", but "sched:sched_switch" stays as it is. Returns what was cut off. */
static const char *cut_modifiers(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || colon[1 + strspn(colon + 1, MODIFIERS)] != '\0')
		return "";
	*colon = '\0';
	return colon + 1;
}

static void cut_rate(char *terms)
{
	static const char *const rates[] = { ",period=", ",freq=" };

	ARRAY_FOREACH(rate, rates) {
		char *found = strstr(terms, *rate);

		if (found)
			*found = '\0';
	}
}

/* False unless it has the form PMU/NAME/. Some versions of perf put the modifiers inside the slashes. */
static bool split_text(const char *text, struct event_text *ret)
{
	const char *first = strchr(text, '/'), *last = strrchr(text, '/'), *inner_modifiers;

	if (!first || first == last)
		return false;
	string_set(ret->pmu, (size_t)(first - text) + 1, text);
	string_set(ret->name, (size_t)(last - first), first + 1);
	inner_modifiers = cut_modifiers(ret->name);
	STRING_SET(ret->modifiers, *inner_modifiers ? inner_modifiers : last + 1 + strspn(last + 1, ":"));
	cut_rate(ret->name);
	return true;
}

/* As opposed to two memory controllers, say, whose events also share names. */
static bool is_core_pmu(const char *pmu)
{
	return startswith(pmu, "cpu_") || startswith(pmu, "armv8_") || startswith(pmu, "armv9_") ||
	       (startswith(pmu, "apple_") && endswith(pmu, "_pmu"));
}

/* A generic event names its PMU in the upper half of its config, if at all. */
static bool is_generic(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE;
}

static uint32_t pmu_type(uint32_t type, uint64_t config)
{
	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE ? (uint32_t)(config >> 32) : type;
}

static bool count_the_same(const struct recorded_event *a, const struct recorded_event *b)
{
	struct event_text one, other;

	if (a->attr.exclude_user != b->attr.exclude_user || a->attr.exclude_kernel != b->attr.exclude_kernel)
		return false;
	if (is_generic(&a->attr) && a->attr.type == b->attr.type)
		return (uint32_t)a->attr.config == (uint32_t)b->attr.config && a->attr.config >> 32 != 0 &&
		       b->attr.config >> 32 != 0;
	return split_text(a->text, &one) && split_text(b->text, &other) && is_core_pmu(one.pmu) &&
	       is_core_pmu(other.pmu) && streq(one.name, other.name);
}

static bool has_room_for_pmu(const struct event_spec *event, const struct perf_event_attr *attr)
{
	for (size_t i = 0; i < event->n_variants; i++)
		if (pmu_type(event->variants[i].type, event->variants[i].config[0]) ==
		    pmu_type(attr->type, attr->config))
			return false;
	return event->n_variants < EVENT_VARIANTS_MAX;
}

/* The event that an earlier entry made for another kind of core, or EVENT_NONE. */
static uint32_t find_sibling(const struct recorded_event_vec *recorded, const struct recorded_event *entry,
			     const struct event_list *events)
{
	for (const struct recorded_event *earlier = recorded->items; earlier < entry; earlier++)
		if (earlier->number != EVENT_NONE && count_the_same(earlier, entry) &&
		    has_room_for_pmu(&events->events[earlier->number], &entry->attr))
			return earlier->number;
	return EVENT_NONE;
}

static void add_variant(struct event_spec *event, const struct perf_event_attr *attr)
{
	event->variants[event->n_variants++] = (struct event_variant){ .type = attr->type, .config = { attr->config } };
	event->measure = event_measure_of_counter(event);
	/* A period is the weight of every sample, which it cannot be if the cores differ in it. */
	if (attr->freq || attr->sample_period != event->period)
		event->period = 0;
}

static void name_event(struct event_list *events, uint32_t number, const char *recorded_text)
{
	struct event_spec *event = &events->events[number];
	char name[EVENT_NAME_SIZE], text[3 * EVENT_NAME_SIZE], *slash;
	struct event_text parts;

	if (*recorded_text == '\0')
		snprintf(text, sizeof(text), "event-%u", number + 1);
	else if (event->n_variants > 1 && split_text(recorded_text, &parts))
		snprintf(text, sizeof(text), "%s%s%s", parts.name, *parts.modifiers ? ":" : "", parts.modifiers);
	else
		STRING_SET(text, recorded_text);

	/* "cpu-clock:pppH" and "cpu-clock/freq=99/" both go by "cpu-clock"; "cpu_core/cycles/" stays as it is. */
	STRING_SET(name, text);
	cut_modifiers(name);
	slash = strchr(name, '/');
	if (slash && (startswith(slash, "/period=") || startswith(slash, "/freq=")))
		*slash = '\0';
	STRING_SET(event->name, event_list_find(events, name) < 0 ? name : text);
	STRING_SET(event->text, text);
}

static bool is_dummy(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

int recorded_events_convert(struct recorded_event_vec *recorded, struct event_list *events, struct complaint *why)
{
	uint32_t leader = 0;

	events->n = 0;
	VEC_FOREACH(entry, recorded) {
		const struct perf_event_attr *attr = &entry->attr;

		entry->number = EVENT_NONE;
		if (is_dummy(attr))
			continue;
		entry->number = find_sibling(recorded, entry, events);
		if (entry->number == EVENT_NONE) {
			if (events->n == EVENTS_MAX)
				return complain(why, "It has more than %d events. Record again with fewer.",
						EVENTS_MAX);
			entry->number = (uint32_t)events->n++;
			events->events[entry->number] = (struct event_spec){
				/* What does not sample is read by the leader of its group. */
				.leader = attr->sample_period == 0 ? leader : entry->number,
				.period = attr->freq ? 0 : attr->sample_period,
				.frequency = attr->freq ? attr->sample_freq : 0,
			};
		}
		add_variant(&events->events[entry->number], attr);
		if (attr->sample_period != 0)
			leader = entry->number;
	}
	if (events->n == 0)
		return complain(why, "It has no event that takes samples. Record again with one, such as cpu-clock.");
	VEC_FOREACH(entry, recorded)
		if (entry->number != EVENT_NONE && *events->events[entry->number].name == '\0')
			name_event(events, entry->number, entry->text);
	return 0;
}
