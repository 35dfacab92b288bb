#include "daemon/roles/heartbeat.h"

#include "common/macro.h"

#define PING_DELAY_S 2

static void on_timer(evutil_socket_t unused, short what, void *userdata)
{
	struct heartbeat *heartbeat = userdata;
	const struct heartbeat_handlers *handlers = &heartbeat->handlers;

	event_add(heartbeat->timer, &(struct timeval){ .tv_sec = 1 });
	/* A ping for which the queue has no room is tried again, and the wait counts as silence too. */
	if (!heartbeat->awaits_pong && handlers->send_ping(handlers->userdata) == 0) {
		heartbeat->awaits_pong = true;
		heartbeat->wants_ping = false;
		return;
	}
	heartbeat->silent_s++;
	handlers->silent(handlers->userdata, heartbeat->silent_s);
}

int heartbeat_init(struct heartbeat *heartbeat, struct event_base *base, struct heartbeat_handlers handlers)
{
	*heartbeat = (struct heartbeat){ .handlers = handlers, .timer = evtimer_new(base, on_timer, heartbeat) };
	if (!heartbeat->timer)
		return -ENOMEM;
	return 0;
}

void heartbeat_done(struct heartbeat *heartbeat)
{
	if (heartbeat->timer)
		event_free(TAKE_PTR(heartbeat->timer));
}

static void ping_later(struct heartbeat *heartbeat)
{
	event_add(heartbeat->timer, &(struct timeval){ .tv_sec = PING_DELAY_S });
}

void heartbeat_note_request(struct heartbeat *heartbeat)
{
	if (!heartbeat->wants_ping && !heartbeat->awaits_pong)
		ping_later(heartbeat);
	heartbeat->wants_ping = true;
}

bool heartbeat_note_answer(struct heartbeat *heartbeat, bool is_pong)
{
	bool was_silent = heartbeat->silent_s >= HEARTBEAT_STALLED_S;

	heartbeat->silent_s = 0;
	if (!is_pong)
		return was_silent;
	heartbeat->awaits_pong = false;
	if (heartbeat->wants_ping)
		ping_later(heartbeat);
	else
		event_del(heartbeat->timer);
	return was_silent;
}
