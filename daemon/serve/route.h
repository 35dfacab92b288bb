/* route: what each route is given. server.c has the table of them, and docs/socket.md says what they answer. */
#pragma once

#include "daemon/pipeline/pipeline.h"
#include "daemon/serve/clients.h"
#include "daemon/serve/http.h"

struct questions;
struct reload_request_vec;

/* A request that has passed the checks of its route's row. The route must answer it, at once or later. */
struct route_call {
	struct evhttp_request *request;
	const struct viewer *viewer;

	struct pipeline *pipeline;
	struct clients *clients;
	struct questions *questions;
	struct reload_request_vec *reloads;
};
