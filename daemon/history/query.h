/* query: history -> a profile. Its work grows with the history, so the daemon runs it in a forked child. */
#pragma once

#include "common/filter.h"
#include "common/profile.h"
#include "daemon/history/history.h"

struct query {
	struct filter filter;
	uint32_t event_index;
	const struct event *event;
	uint64_t begin_ns, end_ns; /* the beginning is moved back to a whole second, or forward to what is kept */
	bool has_wall_clock;
	enum detail detail;
	const struct machine *machine;
};

/* -E2BIG if the answer would be too large. `profile` starts empty and is the caller's to free, also after a failure. */
int history_query(const struct history *history, const struct query *query, struct profile *profile);
