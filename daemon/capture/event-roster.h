/* event-roster: every event that this run has sampled. History knows an event by its number here, which stays the same
 * when a reload changes the list. */
#pragma once

#include "daemon/capture/perf/decoder.h"

/* Zeroed, with `all` filled in, it is for a list that never changes. */
struct event_roster {
	uint32_t first;  /* the one that a question is about unless it names another */
	uint32_t absent; /* a bit for each number that is not sampled now */
	struct event_list all;
};

bool event_roster_has_room(const struct event_roster *roster, const struct event_list *events);

/* Whether these are the ones that are sampled now. */
bool event_roster_has_just(const struct event_roster *roster, const struct event_list *events);

/* These are sampled from now on. The decoder, which has them by their place in the list, gets their numbers. */
void event_roster_enter(struct event_roster *roster, const struct event_list *events, struct decoder *decoder);
