/* heartbeat: notices a helper that has stopped answering, whether it is stopped, frozen or stuck.
 * Soon after a request the helper is sent a ping, so an idle one is never woken. Silence is counted in ticks of a
 * second, which leaves out time in which all of profd stood still. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

/* A shorter silence may only be a busy machine. */
#define HEARTBEAT_STALLED_S 5

struct heartbeat_handlers {
	int (*send_ping)(void *userdata);
	/* Each second in which nothing has come since a ping. */
	void (*silent)(void *userdata, unsigned silent_s);
	void *userdata;
};

struct heartbeat {
	struct heartbeat_handlers handlers;
	struct event *timer;
	bool wants_ping, awaits_pong;
	unsigned silent_s;
};

int heartbeat_init(struct heartbeat *heartbeat, struct event_base *base, struct heartbeat_handlers handlers);
void heartbeat_done(struct heartbeat *heartbeat);

void heartbeat_note_request(struct heartbeat *heartbeat);

/* For every message from the helper. Returns whether it ends a silence of HEARTBEAT_STALLED_S or more. */
bool heartbeat_note_answer(struct heartbeat *heartbeat, bool is_pong);
