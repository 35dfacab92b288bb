/* route-history: GET /v1/profile, /v1/timeline and /v1/sightings. */
#pragma once

#include "daemon/serve/questions.h"

void route_profile(struct questions *questions, struct evhttp_request *request);
void route_timeline(struct questions *questions, struct evhttp_request *request);
void route_sightings(struct questions *questions, struct evhttp_request *request);
