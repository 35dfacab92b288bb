/* session-visits: a visitor of its own, as the source of a recording session's waits. */
#pragma once

#include "daemon/pipeline/session.h"

/* As open_session() of a source. */
int session_visits_open(struct session *session, uint64_t frequency, struct complaint *why);
