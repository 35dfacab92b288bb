/* route-session: a request that stays open, and has a session for as long as it does. */
#pragma once

#include "daemon/serve/questions.h"

void route_session(const struct served *served, struct clients *clients, struct questions *questions,
		   struct evhttp_request *request);

/* Before the connections are freed. */
void route_session_end_all(const struct served *served);

/* For the status. */
json_t *describe_sessions(const struct served *served);
