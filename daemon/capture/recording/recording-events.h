/* recording-events: perf's list of what it recorded -> profd's events.
 * They are not one to one. perf's dummy event only carries side-band records, and on a hybrid CPU perf has one entry
 * for each kind of core where the user asked for one event. */
#pragma once

#include "daemon/capture/perf/decoder.h"

/* An entry of perf's list. */
struct recorded_event {
	struct perf_event_attr attr;
	char text[EVENT_NAME_SIZE]; /* as perf names it, or "" */
	uint32_t number;            /* in profd's list, or EVENT_NONE */
};

DEFINE_VEC(recorded_event_vec, struct recorded_event);

/* Fills the empty list, and sets each entry's number. */
int recorded_events_convert(struct recorded_event_vec *recorded, struct event_list *events, struct complaint *why);
