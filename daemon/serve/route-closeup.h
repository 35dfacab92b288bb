/* route-closeup: a request that stays open, and has a closeup for as long as it does. */
#pragma once

#include "daemon/serve/questions.h"

void route_closeup(const struct served *served, struct clients *clients, struct questions *questions,
		   struct evhttp_request *request);

/* Before the connections are freed. */
void route_closeup_end_all(const struct served *served);

/* For the status. */
json_t *describe_closeups(const struct served *served);
