#include "daemon/store/batch-format.h"

struct stored_event stored_event_of(const struct event_list *events, size_t index)
{
	const struct event_spec *event = &events->events[index];
	struct stored_event stored = { .measure = event->measure, .period = event_fixed_period(event) };

	STRING_SET(stored.name, event->name);
	if (event->measure == MEASURE_WAIT_TIME)
		stored.period = NS_PER_S / event->frequency;
	/* A group's member is only counted. */
	if (event->leader != index && event->measure == MEASURE_COUNT)
		stored.period = 1;
	return stored;
}

uint32_t tallied_events(const struct event_list *events, enum tally_kind kind)
{
	return kind == TALLY_WAITS ? event_list_of_waits(events)
				   : event_list_of_source(events, 0) & ~event_list_of_waits(events);
}
