/* session-counters: the source of a recording session: a second set of counters, for one event at a higher rate.
 * The opener opens them one at a time while the loop runs. They have no side-band records, since history's explain
 * their samples too. */
#pragma once

#include "daemon/pipeline/session.h"
#include "daemon/sources/sampler.h"

/* As open_session() of a source. The event and the settings are taken from history's sampler. */
int session_counters_open(struct session *session, const struct sampler *sampler, uint64_t frequency,
			  struct complaint *why);
