#include "daemon/capture/event-roster.h"

/* Weights of time and of occurrences must not be added up, whatever name= says. Returns how many numbers are in use
 * afterwards, which may be too many. */
static size_t assign_numbers(const struct event_roster *roster, const struct event_list *events,
			     uint32_t numbers[EVENTS_MAX])
{
	const struct event_list *all = &roster->all;
	size_t n_used = all->n;

	for (size_t i = 0; i < events->n; i++) {
		const struct event_spec *event = &events->events[i];
		uint32_t number = 0;

		while (number < all->n &&
		       (!streq(all->events[number].name, event->name) || all->events[number].measure != event->measure))
			number++;
		numbers[i] = number < all->n ? number : (uint32_t)n_used++;
	}
	return n_used;
}

/* The events that are not sampled once the source has only those with these numbers. */
static uint32_t absent_after(const struct event_roster *roster, unsigned source, const uint32_t *numbers, size_t n)
{
	uint32_t present = 0;

	for (size_t i = 0; i < roster->all.n; i++)
		if (roster->all.events[i].source != source)
			present |= (UINT32_C(1) << i) & ~roster->absent;
	for (size_t i = 0; i < n; i++)
		present |= UINT32_C(1) << numbers[i];
	return ~present;
}

bool event_roster_has_room(const struct event_roster *roster, const struct event_list *events)
{
	return assign_numbers(roster, events, (uint32_t[EVENTS_MAX]){}) <= EVENTS_MAX;
}

bool event_roster_has_just(const struct event_roster *roster, unsigned source, const struct event_list *events)
{
	uint32_t numbers[EVENTS_MAX];

	if (assign_numbers(roster, events, numbers) != roster->all.n)
		return false;
	return absent_after(roster, source, numbers, events->n) == roster->absent;
}

/* An event of that name and another measure takes the name from those before it. */
static void free_name(struct event_list *all, const char *name)
{
	for (struct event_spec *event = all->events; event < all->events + all->n; event++)
		if (streq(event->name, name)) {
			*event->name = '\0';
			*event->text = '\0';
		}
}

void event_roster_enter(struct event_roster *roster, unsigned source, const struct event_list *events,
			uint32_t ret_numbers[EVENTS_MAX])
{
	size_t n_used = assign_numbers(roster, events, ret_numbers);

	assert((events->n > 0 || source > 0) && n_used <= EVENTS_MAX);
	roster->absent = absent_after(roster, source, ret_numbers, events->n);
	roster->all.n = n_used;
	if (source == 0)
		roster->first = ret_numbers[0];
	for (size_t i = 0; i < events->n; i++) {
		struct event_spec *entry = &roster->all.events[ret_numbers[i]];

		free_name(&roster->all, events->events[i].name);
		*entry = events->events[i];
		entry->leader = ret_numbers[entry->leader];
		entry->source = source;
	}
}
