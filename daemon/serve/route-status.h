/* route-status: GET /v1/status and GET /v1/process. */
#pragma once

#include "daemon/serve/route.h"

void route_status(const struct route_call *call);
void route_process(const struct route_call *call);
