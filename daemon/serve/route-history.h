/* route-history: GET /v1/profile, /v1/timeline and /v1/sightings. */
#pragma once

#include "daemon/serve/route.h"

void route_profile(const struct route_call *call);
void route_export(const struct route_call *call);
void route_timeline(const struct route_call *call);
void route_sightings(const struct route_call *call);
