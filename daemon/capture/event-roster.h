/* event-roster: every event that this run has sampled, from all sources. History knows an event by its number here,
 * which stays the same when a reload changes a source's list. */
#pragma once

#include "daemon/capture/event-spec.h"

/* Zeroed, with `all` filled in, it is for a list that never changes. */
struct event_roster {
	uint32_t first;  /* the one that a question is about unless it names another: the first of source 0 */
	uint32_t absent; /* a bit for each number that is not sampled now */
	struct event_list all;
};

bool event_roster_has_room(const struct event_roster *roster, const struct event_list *events);

/* Whether these are the ones that the source samples now. */
bool event_roster_has_just(const struct event_roster *roster, unsigned source, const struct event_list *events);

/* The source samples these from now on, and no others. There must be room. Gives the number of each. */
void event_roster_enter(struct event_roster *roster, unsigned source, const struct event_list *events,
			uint32_t ret_numbers[EVENTS_MAX]);
