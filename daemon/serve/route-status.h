/* route-status: GET /v1/status and GET /v1/process. */
#pragma once

#include "daemon/query/viewer.h"
#include "daemon/serve/http.h"
#include "daemon/serve/served.h"

void route_status(const struct served *served, const struct viewer *viewer, struct evhttp_request *request);
void route_process(const struct served *served, const struct viewer *viewer, struct evhttp_request *request);
