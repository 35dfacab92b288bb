#include "daemon/serve/clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "common/clock.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/http.h"

/* Connections at once. Privileged and ordinary clients are counted apart. */
#define PRIVILEGED_MAX 256
#define ORDINARY_MAX 64
#define PER_USER_MAX 8

#define ANSWER_BYTES_MAX (256 * MIB)
#define PRIVILEGED_UNREAD_BYTES_MAX (512 * MIB)
#define UNREAD_BYTES_MAX (128 * MIB)
#define UNREAD_BYTES_PER_USER_MAX (32 * MIB)

/* For sending a whole request, and for an ordinary user to read the answer. */
#define ASK_TIME_S 10
#define READ_TIME_S 30

/* Ordinary users may connect this often in this time, since even a refusal costs the loop time. */
#define BURST_MAX 25
#define BURST_NS (100 * NS_PER_MS)

struct client {
	LIST_ENTRY(client) entry;
	struct clients *clients;
	struct bufferevent *stream;
	struct evhttp_connection *connection; /* NULL until it is admitted */
	struct viewer viewer;
	struct event *deadline;
	bool has_asked;
	size_t answer_bytes;

	void (*on_gone)(void *userdata); /* NULL unless it is watched */
	void *userdata;
};

struct listening_socket {
	LIST_ENTRY(listening_socket) entry;
	struct evconnlistener *listener;
	bool is_for_all;
};

struct clients {
	const struct loop *loop;
	struct evhttp *http;
	gid_t group;
	LIST_HEAD(, listening_socket) sockets;
	LIST_HEAD(, client) arrived; /* accepted, but not yet identified */
	LIST_HEAD(, client) admitted;
	struct event *admission;
	uint64_t burst_end_ns;
	unsigned n_in_burst;

	/* evhttp does not read a connection until its request is answered, and libevent cannot wait for EPOLLHUP alone.
	 * So the watched connections are in an epoll set of their own, with no events asked for. */
	int hangups_fd;
	struct event *hangup;
};

static void client_free(struct client *client)
{
	LIST_REMOVE(client, entry);
	if (client->deadline)
		event_free(client->deadline);
	free(client);
}

static void end_watch(struct client *client)
{
	(void)epoll_ctl(client->clients->hangups_fd, EPOLL_CTL_DEL, bufferevent_getfd(client->stream), NULL);
	client->on_gone = NULL;
	client->userdata = NULL;
}

/* The callback may free the client. */
static void tell_gone(struct client *client)
{
	void (*on_gone)(void *) = client->on_gone;
	void *userdata = client->userdata;

	if (!on_gone)
		return;
	end_watch(client);
	on_gone(userdata);
}

static void on_hangup(evutil_socket_t fd, short what, void *unused)
{
	struct epoll_event ready;

	while (epoll_wait(fd, &ready, 1, 0) == 1)
		tell_gone(ready.data.ptr);
}

static void on_closed(struct evhttp_connection *connection, void *userdata)
{
	tell_gone(userdata);
	client_free(userdata);
}

/* An answer's memory is held until its last byte is sent. */
static size_t unread_bytes_of(const struct client *client)
{
	if (evbuffer_get_length(bufferevent_get_output(client->stream)) == 0)
		return 0;
	return client->answer_bytes;
}

/* The peer's supplementary groups. Where they cannot be read it has none, which can only give it less. */
static size_t read_peer_groups(int fd, gid_t **ret)
{
	_cleanup_free_ gid_t *groups = NULL;
	socklen_t size = 0;

	/* This fails, and gives the size, unless there are none. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || size == 0)
		return 0;
	groups = malloc(size);
	if (!groups)
		return 0;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return 0;
	*ret = TAKE_PTR(groups);
	return size / sizeof(gid_t);
}

static struct viewer identify(const struct clients *clients, int fd)
{
	struct ucred peer = socket_peer(fd);
	struct viewer viewer = { .uid = peer.uid, .gids = { peer.gid }, .n_gids = 1 };
	_cleanup_free_ gid_t *groups = NULL;
	size_t n_groups;

	if (peer.uid == 0 || peer.uid == geteuid())
		return viewer;

	viewer.is_restricted = clients->group == NO_GROUP || peer.gid != clients->group;
	n_groups = read_peer_groups(fd, &groups);
	for (size_t i = 0; i < n_groups; i++) {
		if (groups[i] == clients->group)
			viewer.is_restricted = false;
		if (viewer.n_gids < VIEWER_GROUPS_MAX)
			viewer.gids[viewer.n_gids++] = groups[i];
	}
	return viewer;
}

/* What one class of clients, privileged or ordinary, takes of its bounds, and one user's part of that. */
struct client_usage {
	size_t n, unread_bytes;
	size_t n_of_user, unread_bytes_of_user;
};

static struct client_usage usage_beside(const struct clients *clients, const struct viewer *viewer)
{
	const struct client *client;
	struct client_usage usage = {};

	LIST_FOREACH(client, &clients->admitted, entry) {
		if (client->viewer.is_restricted != viewer->is_restricted)
			continue;
		usage.n++;
		usage.unread_bytes += unread_bytes_of(client);
		if (client->viewer.uid != viewer->uid)
			continue;
		usage.n_of_user++;
		usage.unread_bytes_of_user += unread_bytes_of(client);
	}
	return usage;
}

/* evhttp can answer only a request that it has read. `message` needs no escaping. */
static void refuse(struct evhttp_connection *connection, const char *status, const char *message)
{
	char body[256], answer[512];
	int size = snprintf(body, sizeof(body), "{\"error\": \"%s\"}\n", message);

	size = snprintf(
		answer, sizeof(answer),
		"HTTP/1.1 %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, size, body);
	(void)send(bufferevent_getfd(evhttp_connection_get_bufferevent(connection)), answer, (size_t)size,
		   MSG_DONTWAIT | MSG_NOSIGNAL);
	evhttp_connection_free(connection);
}

static void on_deadline(evutil_socket_t unused, short what, void *userdata)
{
	struct client *client = userdata;

	if (client->has_asked)
		shutdown(bufferevent_getfd(client->stream), SHUT_RDWR);
	else
		refuse(client->connection, "408 Request Timeout",
		       "profd waits only " STRINGIFY(ASK_TIME_S) " s for a whole request. Send it at once.");
}

/* The time for its request runs from here. */
static int start_deadline(struct client *client)
{
	client->deadline = evtimer_new(client->clients->loop->base, on_deadline, client);
	if (!client->deadline)
		return -ENOMEM;
	if (event_add(client->deadline, &(struct timeval){ .tv_sec = ASK_TIME_S }) < 0)
		return -ENOMEM;
	return 0;
}

/* A refusal frees the client. */
static void admit(struct clients *clients, struct client *client)
{
	static const char too_many_of_user[] =
		"A user may have " STRINGIFY(PER_USER_MAX) " connections to profd at once. Close one, and try again.";
	size_t n_max = PRIVILEGED_MAX;
	struct client_usage usage;
	int r;

	client->viewer = identify(clients, bufferevent_getfd(client->stream));
	usage = usage_beside(clients, &client->viewer);
	if (client->viewer.is_restricted) {
		clients->n_in_burst++;
		n_max = ORDINARY_MAX;
	}
	LIST_REMOVE(client, entry);
	LIST_INSERT_HEAD(&clients->admitted, client, entry);
	evhttp_connection_set_closecb(client->connection, on_closed, client);

	if (client->viewer.is_restricted && usage.n_of_user >= PER_USER_MAX) {
		refuse(client->connection, "429 Too Many Requests", too_many_of_user);
		return;
	}
	r = start_deadline(client);
	if (r < 0 || usage.n >= n_max)
		refuse(client->connection, "503 Service Unavailable",
		       "profd has too many clients. Try again in a moment.");
}

static void on_admission(evutil_socket_t unused, short what, void *userdata)
{
	struct clients *clients = userdata;
	uint64_t now_ns = loop_now_ns(clients->loop);
	struct timeval rest;
	struct listening_socket *listening;

	if (now_ns >= clients->burst_end_ns) {
		clients->burst_end_ns = now_ns + BURST_NS;
		clients->n_in_burst = 0;
	}
	for (struct client *client = LIST_FIRST(&clients->arrived), *next; client; client = next) {
		struct bufferevent *stream = client->stream;

		next = LIST_NEXT(client, entry);
		/* evhttp has made its connection the argument of the stream's callbacks, unless that failed. */
		bufferevent_getcb(stream, NULL, NULL, NULL, (void **)&client->connection);
		if (client->connection)
			admit(clients, client);
		else
			client_free(client);
		bufferevent_decref(stream);
	}
	LIST_FOREACH(listening, &clients->sockets, entry)
		if (clients->n_in_burst < BURST_MAX || !listening->is_for_all)
			evconnlistener_enable(listening->listener);
	rest = ns_to_timeval(clients->burst_end_ns - now_ns);
	if (clients->n_in_burst >= BURST_MAX)
		event_add(clients->admission, &rest);
}

/* This is all that evhttp tells of a new connection, and the stream has no descriptor yet. So accepting pauses
 * until the connection has been looked at, which is before anything is read from it. */
static struct bufferevent *on_arrival(struct event_base *base, void *userdata)
{
	struct clients *clients = userdata;
	struct client *client = calloc(1, sizeof(*client));
	struct listening_socket *listening;

	if (!client)
		return NULL;
	client->stream = bufferevent_socket_new(base, -1, 0);
	if (!client->stream) {
		free(client);
		return NULL;
	}
	client->clients = clients;
	bufferevent_incref(client->stream);
	bufferevent_setwatermark(client->stream, EV_READ, 0, 2 * REQUEST_SIZE_MAX);
	LIST_INSERT_HEAD(&clients->arrived, client, entry);
	LIST_FOREACH(listening, &clients->sockets, entry)
		evconnlistener_disable(listening->listener);
	event_active(clients->admission, 0, 0);
	return client->stream;
}

static void on_pause_over(evutil_socket_t unused, short what, void *listener)
{
	evconnlistener_enable(listener);
}

/* Without a descriptor for it, a client stays in the queue, and the loop would spin. */
static void on_accept_failure(struct evconnlistener *listener, void *http)
{
	struct timeval rest = ns_to_timeval(BURST_NS);

	trouble_report_errno(errno, "accept a client");
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_pause_over, listener, &rest) == 0)
		evconnlistener_disable(listener);
}

int clients_listen(struct clients *clients, int fd, bool is_for_all)
{
	_cleanup_free_ struct listening_socket *listening = NULL;
	struct evconnlistener *listener;

	listener = evconnlistener_new(clients->loop->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
				      fd);
	if (!listener) {
		close(fd);
		return -ENOMEM;
	}
	listening = malloc(sizeof(*listening));
	if (!listening || !evhttp_bind_listener(clients->http, listener)) {
		evconnlistener_free(listener);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(listener, on_accept_failure);
	*listening = (struct listening_socket){ .listener = listener, .is_for_all = is_for_all };
	LIST_INSERT_HEAD(&clients->sockets, listening, entry);
	TAKE_PTR(listening);
	return 0;
}

DEFINE_CLEANUP(struct clients *, clients_free);

struct clients *clients_new(const struct loop *loop, struct evhttp *http)
{
	struct event_base *base = loop->base;
	_cleanup_(clients_freep) struct clients *clients = malloc(sizeof(*clients));

	if (!clients)
		return NULL;
	*clients = (struct clients){ .loop = loop, .http = http, .group = NO_GROUP, .hangups_fd = -1 };

	clients->admission = evtimer_new(base, on_admission, clients);
	if (!clients->admission)
		return NULL;
	clients->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
	if (clients->hangups_fd < 0)
		return NULL;
	clients->hangup = event_new(base, clients->hangups_fd, EV_READ | EV_PERSIST, on_hangup, NULL);
	if (!clients->hangup)
		return NULL;
	if (event_add(clients->hangup, NULL) < 0)
		return NULL;

	evhttp_set_bevcb(http, on_arrival, clients);
	return TAKE_PTR(clients);
}

void clients_free(struct clients *clients)
{
	if (!clients)
		return;
	for (struct client *client = LIST_FIRST(&clients->arrived), *next; client; client = next) {
		next = LIST_NEXT(client, entry);
		bufferevent_decref(client->stream);
		client_free(client);
	}
	for (struct listening_socket *listening = LIST_FIRST(&clients->sockets), *next; listening; listening = next) {
		next = LIST_NEXT(listening, entry);
		free(listening);
	}
	if (clients->admission)
		event_free(clients->admission);
	if (clients->hangup)
		event_free(clients->hangup);
	closep(&clients->hangups_fd);
	free(clients);
}

void clients_set_group(struct clients *clients, gid_t group)
{
	clients->group = group;
}

static struct client *client_of(const struct clients *clients, struct evhttp_request *request)
{
	struct client *client;

	LIST_FOREACH(client, &clients->admitted, entry)
		if (client->connection == evhttp_request_get_connection(request))
			return client;
	return NULL;
}

const struct viewer *clients_take_request(struct clients *clients, struct evhttp_request *request)
{
	struct client *client = client_of(clients, request);

	if (!client)
		return NULL;
	client->has_asked = true;
	client->answer_bytes = 0;
	event_del(client->deadline);
	/* One request for each connection, so that the bounds on connections are bounds on work. */
	if (client->viewer.is_restricted)
		evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
	return &client->viewer;
}

int clients_watch(struct clients *clients, struct evhttp_request *request, void (*on_gone)(void *userdata),
		  void *userdata)
{
	struct client *client = client_of(clients, request);

	assert(client && !client->on_gone);
	if (epoll_ctl(clients->hangups_fd, EPOLL_CTL_ADD, bufferevent_getfd(client->stream),
		      &(struct epoll_event){ .data.ptr = client }) < 0)
		return negative_errno();
	client->on_gone = on_gone;
	client->userdata = userdata;
	return 0;
}

void clients_unwatch(struct clients *clients, const void *userdata)
{
	struct client *client;

	LIST_FOREACH(client, &clients->admitted, entry)
		if (client->userdata == userdata)
			end_watch(client);
}

size_t answer_bytes_max_for(const struct viewer *viewer)
{
	return viewer->is_restricted ? UNREAD_BYTES_PER_USER_MAX : ANSWER_BYTES_MAX;
}

static bool has_room_for(const struct clients *clients, const struct viewer *viewer, size_t size)
{
	struct client_usage usage = usage_beside(clients, viewer);

	if (!viewer->is_restricted)
		return usage.unread_bytes + size <= PRIVILEGED_UNREAD_BYTES_MAX;
	return usage.unread_bytes + size <= UNREAD_BYTES_MAX &&
	       usage.unread_bytes_of_user + size <= UNREAD_BYTES_PER_USER_MAX;
}

int clients_admit_answer(struct clients *clients, struct evhttp_request *request, size_t size)
{
	struct client *client = client_of(clients, request);

	if (!client)
		return 0;
	if (!has_room_for(clients, &client->viewer, size))
		return -EBUSY;
	client->answer_bytes = size;
	if (client->viewer.is_restricted)
		event_add(client->deadline, &(struct timeval){ .tv_sec = READ_TIME_S });
	return 0;
}
