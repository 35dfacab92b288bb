/* clients: who is connected, and the bounds on their number, their time and what they leave unread.
 * Privileged clients have room of their own, so nothing that other users do keeps them out. */
#pragma once

#include <event2/http.h>

#include "daemon/loop/loop.h"
#include "daemon/query/viewer.h"
#include "daemon/serve/listener.h"

struct clients;

/* NULL without memory or descriptors. Free it after `http`. */
struct clients *clients_new(const struct loop *loop, struct evhttp *http);
void clients_free(struct clients *clients);

/* Its members are privileged, from their next connection on. */
void clients_set_group(struct clients *clients, gid_t group);

/* Takes the listening socket. One that anyone can reach pauses for a moment when ordinary users flood it. */
int clients_listen(struct clients *clients, int fd, bool is_for_all);

/* For each request that has been read. NULL if its connection was not admitted. */
const struct viewer *clients_take_request(struct clients *clients, struct evhttp_request *request);

/* Calls `on_gone` once if the client closes its connection. One that only shuts down its sending side, as nc does at
 * the end of its input, still waits for its answer. The request must be answered all the same, which frees it. */
int clients_watch(struct clients *clients, struct evhttp_request *request, void (*on_gone)(void *userdata),
		  void *userdata);

/* Ends the watch that has this `userdata`, if there is one. Call it before the request is answered in full. */
void clients_unwatch(struct clients *clients, const void *userdata);

/* The size of the largest answer that the viewer can be sent. */
size_t answer_bytes_max_for(const struct viewer *viewer);

/* Before a large answer. -EBUSY if others must be read first. */
int clients_admit_answer(struct clients *clients, struct evhttp_request *request, size_t size);
