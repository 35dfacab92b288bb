#include "daemon/serve/server.h"

#include "daemon/serve/listener.h"
#include "daemon/serve/questions.h"
#include "daemon/serve/route-history.h"
#include "daemon/serve/route-reload.h"
#include "daemon/serve/route-session.h"
#include "daemon/serve/route-status.h"

#define CLIENT_TIMEOUT_S 60

static const struct route {
	const char *path;
	enum evhttp_cmd_type method;
	void (*answer)(const struct route_call *call);
	const char *privileged_deed; /* NULL if any user may ask */
} routes[] = {
	{ "/v1/status", EVHTTP_REQ_GET, route_status, NULL },
	{ "/v1/profile", EVHTTP_REQ_GET, route_profile, NULL },
	{ "/v1/timeline", EVHTTP_REQ_GET, route_timeline, NULL },
	{ "/v1/sightings", EVHTTP_REQ_GET, route_sightings, NULL },
	{ "/v1/export", EVHTTP_REQ_GET, route_export, NULL },
	{ "/v1/closeup", EVHTTP_REQ_GET, route_session, "record at a higher rate" },
	{ "/v1/process", EVHTTP_REQ_GET, route_process, NULL },
	{ "/v1/reload", EVHTTP_REQ_POST, route_reload, "reload profd" },
};

struct server {
	struct pipeline *pipeline;
	bool is_private;
	int activated_fd;
	struct listener public, reserve;
	struct evhttp *http;
	struct clients *clients;
	struct questions *questions;
	struct reload_request_vec reloads;
};

void server_free(struct server *server)
{
	if (!server)
		return;
	listener_done(&server->public);
	listener_done(&server->reserve);
	closep(&server->activated_fd);
	route_session_end_all(server->pipeline);
	route_reload_end_all(&server->reloads);
	questions_free(server->questions);
	if (server->http)
		evhttp_free(server->http);
	clients_free(server->clients);
	free(server);
}

DEFINE_CLEANUP(struct server *, server_free);

static const struct route *find_route(const char *path)
{
	ARRAY_FOREACH(route, routes)
		if (streq(route->path, path))
			return route;
	return NULL;
}

static void refuse_path(struct evhttp_request *request, const char *path)
{
	const struct route *last = &routes[ARRAY_SIZE(routes) - 1];
	char others[ARRAY_SIZE(routes) * 32], *end = others;

	for (const struct route *route = routes; route < last; route++) {
		if (route > routes)
			end = stpcpy(end, ", ");
		end = stpcpy(end, route->path);
	}
	http_send_error(request, HTTP_NOTFOUND, "There is no route %s. Try %s or %s.", path, others, last->path);
}

static void on_request(struct evhttp_request *request, void *userdata)
{
	const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)) ?: "";
	const struct route *route = find_route(path);
	enum evhttp_cmd_type method = route ? route->method : EVHTTP_REQ_GET;
	struct server *server = userdata;
	struct route_call call = {
		.request = request,
		.viewer = clients_take_request(server->clients, request),
		.pipeline = server->pipeline,
		.clients = server->clients,
		.questions = server->questions,
		.reloads = &server->reloads,
	};

	if (!call.viewer)
		http_send_error(request, HTTP_INTERNAL, "Out of memory.");
	else if (call.viewer->is_restricted && server->is_private)
		http_send_error(request, HTTP_FORBIDDEN,
				"No permission: only the user who replays a recording may query it.");
	else if (evhttp_request_get_command(request) != method)
		http_send_error(request, HTTP_BADMETHOD, "/v1/reload takes POST, and every other route takes GET.");
	else if (!route)
		refuse_path(request, path);
	else if (call.viewer->is_restricted && route->privileged_deed)
		http_send_error(request, HTTP_FORBIDDEN,
				"No permission: only root and the group " DEFAULT_GROUP " may %s. Use sudo.",
				route->privileged_deed);
	else
		route->answer(&call);
}

static int open_listeners(struct server *server, const char *path)
{
	struct sockaddr_un reserve;

	if (!socket_is_bound_to(server->activated_fd, path)) {
		int r = listener_open(&server->public, path, server->is_private ? 0600 : 0666);

		if (r < 0)
			return r;
	}
	/* All works without the reserve, for as long as nobody floods the other. */
	if (!server->is_private && socket_address_of_reserve(path, &reserve) == 0)
		(void)listener_open(&server->reserve, reserve.sun_path, 0600);
	return 0;
}

int server_new(const struct loop *loop, struct server_settings settings, struct pipeline *pipeline, struct server **ret)
{
	_cleanup_(server_freep) struct server *server = malloc(sizeof(*server));
	int r;

	if (!server)
		return log_oom();
	*server = (struct server){
		.pipeline = pipeline,
		.is_private = settings.is_private,
		.activated_fd = settings.activated_fd,
		.public = LISTENER_NONE,
		.reserve = LISTENER_NONE,
	};
	r = open_listeners(server, settings.path);
	if (r < 0)
		return r;
	server->http = evhttp_new(loop->base);
	if (!server->http)
		return log_oom();
	server->clients = clients_new(loop, server->http);
	if (!server->clients)
		return log_oom();
	server->questions = questions_new(loop, pipeline, server->clients);
	if (!server->questions)
		return log_oom();

	server_set_group(server, settings.group);
	evhttp_set_max_headers_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_max_body_size(server->http, REQUEST_SIZE_MAX);
	evhttp_set_timeout(server->http, CLIENT_TIMEOUT_S);
	evhttp_set_gencb(server->http, on_request, server);
	*ret = TAKE_PTR(server);
	return 0;
}

static int listen_on(struct server *server, int *fd, bool is_for_all)
{
	if (*fd < 0)
		return 0;
	return clients_listen(server->clients, TAKE_FD(*fd), is_for_all);
}

int server_start(struct server *server)
{
	int r = listen_on(server, &server->activated_fd, true);

	if (r < 0)
		return r;
	r = listen_on(server, &server->public.fd, true);
	if (r < 0)
		return r;
	return listen_on(server, &server->reserve.fd, false);
}

void server_set_group(struct server *server, gid_t group)
{
	clients_set_group(server->clients, group);
	listener_share(&server->reserve, group);
}

void server_reloaded(struct server *server, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	route_reload_finish(&server->reloads, number, has_succeeded, log);
}
