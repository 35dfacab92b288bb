/* route-profile: GET /v1/profile.
 * A request first waits for pending names. A forked child then builds the answer from its own frozen copy of the
 * history, so that a long query costs the loop nothing and needs no locks. */
#pragma once

#include "daemon/serve/http.h"
#include "daemon/serve/served.h"

struct profile_route;

/* NULL without memory. */
struct profile_route *profile_route_new(struct event_base *base, const struct served *served);
void profile_route_free(struct profile_route *route);

void route_profile(struct profile_route *route, struct evhttp_request *request);
