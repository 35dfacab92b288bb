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

		while (number < all->n && (!streq(all->events[number].name, event->name) ||
					   event_is_clock(&all->events[number]) != event_is_clock(event)))
			number++;
		numbers[i] = number < all->n ? number : (uint32_t)n_used++;
	}
	return n_used;
}

static uint32_t all_but(const uint32_t *numbers, size_t n)
{
	uint32_t mask = UINT32_MAX;

	for (size_t i = 0; i < n; i++)
		mask &= ~(UINT32_C(1) << numbers[i]);
	return mask;
}

bool event_roster_has_room(const struct event_roster *roster, const struct event_list *events)
{
	return assign_numbers(roster, events, (uint32_t[EVENTS_MAX]){}) <= EVENTS_MAX;
}

bool event_roster_has_just(const struct event_roster *roster, const struct event_list *events)
{
	uint32_t numbers[EVENTS_MAX];

	return assign_numbers(roster, events, numbers) == roster->all.n &&
	       all_but(numbers, events->n) == roster->absent;
}

void event_roster_enter(struct event_roster *roster, const struct event_list *events, struct decoder *decoder)
{
	uint32_t numbers[EVENTS_MAX] = {};

	roster->all.n = assign_numbers(roster, events, numbers);
	roster->first = numbers[0];
	roster->absent = all_but(numbers, events->n);
	for (size_t i = 0; i < events->n; i++) {
		struct event_spec *entry = &roster->all.events[numbers[i]];

		/* A later event of the same name has taken its place. */
		for (size_t other = 0; other < roster->all.n; other++)
			if (other != numbers[i] && streq(roster->all.events[other].name, events->events[i].name))
				*roster->all.events[other].name = *roster->all.events[other].text = '\0';
		*entry = events->events[i];
		entry->leader = numbers[entry->leader];
	}
	VEC_FOREACH(stream, &decoder->streams)
		if (stream->event != EVENT_NONE)
			stream->event = numbers[stream->event];
}
