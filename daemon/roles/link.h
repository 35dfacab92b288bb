/* link: the loop's end of a socket to a helper. It never blocks: what the helper has no room for waits in a bounded
 * queue. */
#pragma once

#include <event2/event.h>

#include "daemon/roles/message.h"

struct link;

struct link_handlers {
	/* May take the message's descriptor, and must not free the link. */
	void (*message)(void *userdata, struct message *message);
	/* The helper has gone or broken the protocol. Called once; may free the link. */
	void (*hangup)(void *userdata);
	void *userdata;
};

/* Takes the socket, also on failure. */
int link_new(struct event_base *base, int socket, struct link_handlers handlers, struct link **ret);
void link_free(struct link *link);

/* The parcel has no descriptor. -ENOBUFS when the queue is full. */
int link_send(struct link *link, const struct parcel *parcel);

static inline int link_send_body(struct link *link, uint32_t type, const void *body, size_t size)
{
	return link_send(link, &(struct parcel){ .type = type, .head = body, .head_size = size });
}
