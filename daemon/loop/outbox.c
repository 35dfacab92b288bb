#include "daemon/loop/outbox.h"

#include "common/clock.h"
#include "daemon/loop/thread.h"

struct outbox_item {
	STAILQ_ENTRY(outbox_item) entry;
	size_t n_bytes;
	int number;
	char text[];
};

static struct outbox_item *await_item(struct outbox *outbox)
{
	struct outbox_item *item;

	pthread_mutex_lock(&outbox->lock);
	while (STAILQ_EMPTY(&outbox->items))
		pthread_cond_wait(&outbox->changed, &outbox->lock);
	item = STAILQ_FIRST(&outbox->items);
	pthread_mutex_unlock(&outbox->lock);
	return item;
}

/* How many drops it is time to tell of: none while the item under way has others behind it. */
static uint64_t take_untold(struct outbox *outbox, const struct outbox_item *item)
{
	uint64_t n_untold = 0;

	pthread_mutex_lock(&outbox->lock);
	if (!STAILQ_NEXT(item, entry)) {
		n_untold = outbox->n_dropped - outbox->n_told;
		outbox->n_told = outbox->n_dropped;
	}
	pthread_mutex_unlock(&outbox->lock);
	return n_untold;
}

static void remove_item(struct outbox *outbox, struct outbox_item *item)
{
	pthread_mutex_lock(&outbox->lock);
	STAILQ_REMOVE_HEAD(&outbox->items, entry);
	outbox->n_bytes -= item->n_bytes;
	pthread_cond_broadcast(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
	free(item);
}

static void deliver_forever(void *userdata)
{
	struct outbox *outbox = userdata;

	if (outbox->begin)
		outbox->begin();
	for (;;) {
		struct outbox_item *item = await_item(outbox);
		uint64_t n_untold;

		outbox->deliver(item->number, item->text);
		n_untold = take_untold(outbox, item);
		if (n_untold > 0 && outbox->tell_dropped)
			outbox->tell_dropped(n_untold);
		remove_item(outbox, item);
	}
}

int outbox_start(struct outbox *outbox)
{
	int r;

	assert(!outbox->is_started);
	pthread_mutex_init(&outbox->lock, NULL);
	pthread_cond_init(&outbox->changed, NULL);
	STAILQ_INIT(&outbox->items);
	r = thread_start((struct thread_settings){ .name = outbox->name }, deliver_forever, outbox);
	outbox->is_started = r == 0;
	return r;
}

int outbox_put(struct outbox *outbox, int number, const char *text)
{
	size_t text_size = strlen(text) + 1, n_bytes = sizeof(struct outbox_item) + text_size;
	struct outbox_item *item = NULL;
	int r = -ENOBUFS;

	assert(outbox->is_started);
	pthread_mutex_lock(&outbox->lock);
	if (outbox->n_bytes + n_bytes <= outbox->bytes_max)
		item = malloc(n_bytes);
	if (item) {
		*item = (struct outbox_item){ .n_bytes = n_bytes, .number = number };
		memcpy(item->text, text, text_size);
		STAILQ_INSERT_TAIL(&outbox->items, item, entry);
		r = (int)outbox->n_bytes;
		outbox->n_bytes += n_bytes;
		pthread_cond_broadcast(&outbox->changed);
	} else {
		outbox->n_dropped++;
	}
	pthread_mutex_unlock(&outbox->lock);
	return r;
}

void outbox_flush(struct outbox *outbox, uint64_t timeout_ns)
{
	struct timeval until = ns_to_timeval(clock_ns(CLOCK_MONOTONIC) + timeout_ns);
	struct timespec deadline;
	int r = 0;

	if (!outbox->is_started)
		return;
	TIMEVAL_TO_TIMESPEC(&until, &deadline);
	pthread_mutex_lock(&outbox->lock);
	while (r == 0 && !STAILQ_EMPTY(&outbox->items))
		r = pthread_cond_clockwait(&outbox->changed, &outbox->lock, CLOCK_MONOTONIC, &deadline);
	pthread_mutex_unlock(&outbox->lock);
}

uint64_t outbox_count_dropped(struct outbox *outbox)
{
	uint64_t n_dropped;

	if (!outbox->is_started)
		return 0;
	pthread_mutex_lock(&outbox->lock);
	n_dropped = outbox->n_dropped;
	pthread_mutex_unlock(&outbox->lock);
	return n_dropped;
}
