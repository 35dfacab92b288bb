/* outbox: a bounded queue, and a thread that delivers its items in order with a call that may block for any time.
 * An item is a number and a text. The thread never ends, so an outbox has static storage. Any thread may put. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/macro.h"

/* The owner sets the first five members, and leaves the rest zeroed. */
struct outbox {
	const char *name;
	size_t bytes_max;
	void (*deliver)(int number, const char *text);
	/* Both may be NULL. The thread calls one before anything else, and the other once it has caught up
	 * after drops. */
	void (*begin)(void);
	void (*tell_dropped)(uint64_t n_dropped);

	bool is_started;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	STAILQ_HEAD(, outbox_item) items; /* the first may be under way */
	size_t n_bytes;
	uint64_t n_dropped, n_told;
};

int outbox_start(struct outbox *outbox);

/* Returns how many bytes are ahead of the item, or fails with -ENOBUFS and counts it as dropped. */
int outbox_put(struct outbox *outbox, int number, const char *text);

/* Waits until all is delivered, but no longer than that. */
void outbox_flush(struct outbox *outbox, uint64_t timeout_ns);

uint64_t outbox_count_dropped(struct outbox *outbox);
