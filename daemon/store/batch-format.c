#include "daemon/store/batch-format.h"

struct stored_event stored_event_of(const struct event_list *events, size_t index)
{
	const struct event_spec *event = &events->events[index];
	struct stored_event stored = { .measure = event->measure, .period = event_fixed_period(event) };

	STRING_SET(stored.name, event->name);
	/* A group's member is only counted. */
	if (event->leader != index && event->measure == MEASURE_COUNT)
		stored.period = 1;
	return stored;
}
