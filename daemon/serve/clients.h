/* clients: who is connected, and the bounds on their number, their time and what they leave unread.
 * Privileged clients have room of their own, so nothing that other users do keeps them out. */
#pragma once

#include <event2/http.h>

#include "daemon/query/viewer.h"
#include "daemon/serve/listener.h"

struct clients;

/* NULL without memory. Free it after `http`. */
struct clients *clients_new(struct event_base *base, struct evhttp *http);
void clients_free(struct clients *clients);

/* Its members are privileged, from their next connection on. */
void clients_set_group(struct clients *clients, gid_t group);

/* Takes the listening socket. One that anyone can reach rests for a moment when ordinary users flood it. */
int clients_listen(struct clients *clients, int fd, bool is_for_all);

/* For each request that has been read. NULL if its connection was not admitted. */
const struct viewer *clients_take_request(struct clients *clients, struct evhttp_request *request);

/* Before a large answer. -E2BIG if the client may have none of that size, -EBUSY if others must be read first. */
int clients_admit_answer(struct clients *clients, struct evhttp_request *request, size_t size);
