/* route-session: GET /v1/closeup, a request that stays open, and has a recording session for as long as it does. */
#pragma once

#include "daemon/serve/route.h"

void route_session(const struct route_call *call);

/* Before the connections are freed. */
void route_session_end_all(const struct pipeline *pipeline);

/* For the status, oldest first. */
json_t *describe_sessions(const struct pipeline *pipeline);
