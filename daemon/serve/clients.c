#include "daemon/serve/clients.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/epoll.h>
#include <sys/queue.h>

#include "common/clock.h"
#include "daemon/roles/trouble.h"
#include "daemon/serve/http.h"

#define PRIVILEGED_MAX 256
#define ORDINARY_MAX 64
#define PER_USER_MAX 8

#define ANSWER_BYTES_MAX (256 * MIB)
#define PRIVILEGED_UNREAD_BYTES_MAX (512 * MIB)
#define UNREAD_BYTES_MAX (128 * MIB)
#define UNREAD_BYTES_PER_USER_MAX (32 * MIB)

#define ASK_TIME_S 10
#define READ_TIME_S 30

/* Even a refusal costs the loop time. */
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

struct door {
	LIST_ENTRY(door) entry;
	struct evconnlistener *listener;
	bool is_for_all;
};

struct clients {
	struct event_base *base;
	struct evhttp *http;
	gid_t group;
	LIST_HEAD(, door) doors;
	LIST_HEAD(, client) arrived, admitted;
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

static struct viewer identify(const struct clients *clients, int fd)
{
	struct ucred peer = socket_peer(fd);
	struct viewer viewer = { peer.uid != 0 && peer.uid != geteuid(), peer.uid, { peer.gid }, 1 };
	_cleanup_free_ gid_t *groups = NULL;
	socklen_t size = 0;

	if (!viewer.is_restricted)
		return viewer;
	/* The first call only finds the size. */
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || !(groups = malloc(size + 1)) ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		size = 0;
	viewer.is_restricted = clients->group == NO_GROUP || peer.gid != clients->group;
	for (size_t i = 0; i < size / sizeof(gid_t); i++) {
		viewer.is_restricted &= groups[i] != clients->group;
		if (viewer.n_gids < VIEWER_GROUPS_MAX)
			viewer.gids[viewer.n_gids++] = groups[i];
	}
	return viewer;
}

/* Of the clients that share bounds with one. */
struct crowd {
	size_t n, n_of_user, unread_bytes, unread_bytes_of_user;
};

static struct crowd crowd_around(const struct clients *clients, const struct viewer *viewer)
{
	const struct client *client;
	struct crowd crowd = {};

	LIST_FOREACH(client, &clients->admitted, entry) {
		bool is_of_user = client->viewer.uid == viewer->uid;

		if (client->viewer.is_restricted != viewer->is_restricted)
			continue;
		crowd.n++;
		crowd.n_of_user += is_of_user;
		crowd.unread_bytes += unread_bytes_of(client);
		crowd.unread_bytes_of_user += is_of_user ? unread_bytes_of(client) : 0;
	}
	return crowd;
}

/* evhttp can answer only a request that it has read. `message` needs no escaping. */
static void turn_away(struct evhttp_connection *connection, const char *status, const char *message)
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
		turn_away(client->connection, "408 Request Timeout",
			  "profd waits only " STRINGIFY(ASK_TIME_S) " s for a whole request. Send it at once.");
}

static void admit(struct clients *clients, struct client *client)
{
	struct crowd crowd;

	client->viewer = identify(clients, bufferevent_getfd(client->stream));
	crowd = crowd_around(clients, &client->viewer);
	clients->n_in_burst += client->viewer.is_restricted;
	LIST_REMOVE(client, entry);
	LIST_INSERT_HEAD(&clients->admitted, client, entry);
	evhttp_connection_set_closecb(client->connection, on_closed, client);
	client->deadline = evtimer_new(clients->base, on_deadline, client);

	if (client->viewer.is_restricted && crowd.n_of_user >= PER_USER_MAX)
		turn_away(client->connection, "429 Too Many Requests",
			  "A user may have " STRINGIFY(
				  PER_USER_MAX) " connections to profd at once. Close one, and try again.");
	else if (crowd.n >= (client->viewer.is_restricted ? ORDINARY_MAX : PRIVILEGED_MAX) || !client->deadline ||
		 event_add(client->deadline, &(struct timeval){ .tv_sec = ASK_TIME_S }) < 0)
		turn_away(client->connection, "503 Service Unavailable",
			  "profd has too many clients. Try again in a moment.");
}

static void on_admission(evutil_socket_t unused, short what, void *userdata)
{
	struct clients *clients = userdata;
	uint64_t now_ns = monotonic_ns();
	struct timeval rest;
	struct door *door;

	if (now_ns >= clients->burst_end_ns) {
		clients->burst_end_ns = now_ns + BURST_NS;
		clients->n_in_burst = 0;
	}
	for (struct client *client = LIST_FIRST(&clients->arrived), *next; client; client = next) {
		struct bufferevent *stream = client->stream;

		next = LIST_NEXT(client, entry);
		bufferevent_getcb(stream, NULL, NULL, NULL, (void **)&client->connection);
		if (client->connection)
			admit(clients, client);
		else
			client_free(client);
		bufferevent_decref(stream);
	}
	LIST_FOREACH(door, &clients->doors, entry)
		if (clients->n_in_burst < BURST_MAX || !door->is_for_all)
			evconnlistener_enable(door->listener);
	rest = ns_to_timeval(clients->burst_end_ns - now_ns);
	if (clients->n_in_burst >= BURST_MAX)
		event_add(clients->admission, &rest);
}

/* This is all that evhttp tells of a new connection, and the stream has no descriptor yet. So the doors close until
 * the connection has been looked at, which is before anything is read from it. */
static struct bufferevent *on_arrival(struct event_base *base, void *userdata)
{
	struct clients *clients = userdata;
	struct client *client = calloc(1, sizeof(*client));
	struct door *door;

	if (!client || !(client->stream = bufferevent_socket_new(base, -1, 0))) {
		free(client);
		return NULL;
	}
	client->clients = clients;
	bufferevent_incref(client->stream);
	bufferevent_setwatermark(client->stream, EV_READ, 0, 2 * REQUEST_SIZE_MAX);
	LIST_INSERT_HEAD(&clients->arrived, client, entry);
	LIST_FOREACH(door, &clients->doors, entry)
		evconnlistener_disable(door->listener);
	event_active(clients->admission, 0, 0);
	return client->stream;
}

static void on_door_rested(evutil_socket_t unused, short what, void *listener)
{
	evconnlistener_enable(listener);
}

/* Without a descriptor for it, a client stays in the queue, and the loop would spin. */
static void on_accept_failure(struct evconnlistener *listener, void *http)
{
	struct timeval rest = ns_to_timeval(BURST_NS);

	trouble_report_errno(errno, "accept a client");
	if (event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, on_door_rested, listener, &rest) == 0)
		evconnlistener_disable(listener);
}

int clients_listen(struct clients *clients, int fd, bool is_for_all)
{
	struct door *door = malloc(sizeof(*door));
	struct evconnlistener *listener =
		door ? evconnlistener_new(clients->base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
					  fd)
		     : NULL;

	if (!listener || !evhttp_bind_listener(clients->http, listener)) {
		if (listener)
			evconnlistener_free(listener);
		else
			close(fd);
		free(door);
		return -ENOMEM;
	}
	evconnlistener_set_error_cb(listener, on_accept_failure);
	*door = (struct door){ .listener = listener, .is_for_all = is_for_all };
	LIST_INSERT_HEAD(&clients->doors, door, entry);
	return 0;
}

struct clients *clients_new(struct event_base *base, struct evhttp *http)
{
	struct clients *clients = malloc(sizeof(*clients));

	if (!clients)
		return NULL;
	*clients = (struct clients){ base, http, NO_GROUP, .admission = evtimer_new(base, on_admission, clients) };
	clients->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
	if (clients->hangups_fd >= 0)
		clients->hangup = event_new(base, clients->hangups_fd, EV_READ | EV_PERSIST, on_hangup, NULL);
	if (!clients->admission || !clients->hangup || event_add(clients->hangup, NULL) < 0) {
		clients_free(clients);
		return NULL;
	}
	evhttp_set_bevcb(http, on_arrival, clients);
	return clients;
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
	for (struct door *door = LIST_FIRST(&clients->doors), *next; door; door = next) {
		next = LIST_NEXT(door, entry);
		free(door);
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
	struct crowd crowd = crowd_around(clients, viewer);

	if (!viewer->is_restricted)
		return crowd.unread_bytes + size <= PRIVILEGED_UNREAD_BYTES_MAX;
	return crowd.unread_bytes + size <= UNREAD_BYTES_MAX &&
	       crowd.unread_bytes_of_user + size <= UNREAD_BYTES_PER_USER_MAX;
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
