/* route-history: GET /v1/profile, /v1/timeline and /v1/sightings. */
#pragma once

#include "daemon/serve/questions.h"

void route_profile(struct questions *questions, const struct viewer *viewer, struct evhttp_request *request);
void route_timeline(struct questions *questions, const struct viewer *viewer, struct evhttp_request *request);
void route_sightings(struct questions *questions, const struct viewer *viewer, struct evhttp_request *request);
