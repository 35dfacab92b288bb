/* route-reload: has the configuration read again, and answers once it is in force or has been refused. */
#pragma once

#include "daemon/serve/route.h"

struct reload_request {
	struct evhttp_request *request;
	uint64_t number;
};

DEFINE_VEC(reload_request_vec, struct reload_request);

void route_reload(const struct route_call *call);

/* Answers those up to that number with what the reload has logged. */
void route_reload_finish(struct reload_request_vec *waiting, uint64_t number, bool has_succeeded,
			 const struct log_book *log);

void route_reload_end_all(struct reload_request_vec *waiting);
