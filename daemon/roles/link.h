/* link: the loop's end of a socket to a helper. It never blocks: what the helper has no room for waits in a bounded
 * queue. Messages leave in the order in which they were given, and none of them has a descriptor. */
#pragma once

#include <event2/event.h>

#include "daemon/roles/message.h"

struct link;

/* Either may free the link. */
struct link_handlers {
	/* May take the descriptor. A bundle (see bundle.h) comes as the messages that it holds. */
	void (*message)(void *userdata, struct delivery *message);
	/* The helper has gone or broken the protocol. It is called once. */
	void (*hangup)(void *userdata);
	void *userdata;
};

/* Takes the socket, also on failure. */
int link_new(struct event_base *base, int socket, struct link_handlers handlers, struct link **ret);
void link_free(struct link *link);

/* -ENOBUFS when the queue is full. */
int link_send(struct link *link, const struct parcel *parcel);

/* The same for a helper that reads bundles. The message leaves in one with the others that are given before the event
 * loop has run the callbacks that are now active, or as soon as that bundle is full. */
int link_send_bundled(struct link *link, const struct parcel *parcel);
