/* helpers: the helper processes themselves, as the transport for requests.h: it starts them, carries their messages,
 * and keeps their time.
 *
 * The opener starts first, while there are capabilities to pass on, and so cannot be started again. Any other helper
 * starts when a request needs it, and again after it has died. A request to the opener leaves when the current turn of
 * the event loop ends, together with the others of that turn. */
#pragma once

#include <event2/event.h>

#include "daemon/roles/requests.h"

struct helpers;

/* Starts the opener. Its death is told to its listener (see requests.h), but not before the event loop runs. */
int helpers_new(struct event_base *base, struct helpers **ret);

/* Kills them all. Whoever may still cancel a request must go first. Accepts NULL. */
void helpers_free(struct helpers *helpers);

/* It lives as long as `helpers`. */
struct requests *helpers_requests(struct helpers *helpers);

/* `on_stalled` is called each second in which the opener stays silent, once that has been reported as a trouble. */
void helpers_watch_opener(struct helpers *helpers, void (*on_stalled)(void *userdata, unsigned silent_s),
			  void *userdata);

/* The counter port: a second socket to the opener, on which a caller may wait. */
int helpers_counters_socket(const struct helpers *helpers);

/* Counts as a request that the opener must answer, for one that goes by way of the counter port. */
void helpers_expect_opener(struct helpers *helpers);

/* At the end. A thread that waits there fails at once, whatever state the opener is in. Accepts NULL. */
void helpers_shut_counters_socket(struct helpers *helpers);
