#include "daemon/pipeline/owner-feed.h"

void owner_feed_init(struct owner_feed *feed, struct record_sink sink)
{
	*feed = (struct owner_feed){ .fd = notices_open_owners(), .sink = sink };
	if (feed->fd < 0)
		log_message(LOG_INFO, feed->fd,
			    "The kernel does not report changes of user (%m), so those are seen late, and the user of "
			    "a very short process is unknown.");
}

void owner_feed_done(struct owner_feed *feed)
{
	closep(&feed->fd);
	owner_change_vec_done(&feed->changes);
}

/* The socket is read only once the pass has read the clock, so that no change before that time is missed. */
static void feed_until(struct owner_feed *feed, uint64_t time_ns)
{
	if (!TAKE(feed->has_read, true) && feed->fd >= 0)
		feed->has_lost = notices_read_owners(feed->fd, &feed->changes) < 0;
	for (; feed->n_fed < feed->changes.n && feed->changes.items[feed->n_fed].time_ns <= time_ns; feed->n_fed++) {
		const struct owner_change *change = &feed->changes.items[feed->n_fed];

		record_sink_put(&feed->sink, &(struct record){ .type = RECORD_OWNER,
							       .time_ns = change->time_ns,
							       .pid = change->pid,
							       .uid = change->uid });
	}
}

static void take(void *userdata, const struct record *record)
{
	struct owner_feed *feed = userdata;

	/* A gap is reported ahead of the records that precede it. */
	if (record->type != RECORD_GAP)
		feed_until(feed, record->time_ns);
	record_sink_put(&feed->sink, record);
}

struct record_sink owner_feed_sink(struct owner_feed *feed)
{
	return (struct record_sink){ take, feed };
}

void owner_feed_end_pass(struct owner_feed *feed, struct machine *machine, uint64_t until_ns)
{
	feed_until(feed, until_ns);
	owner_change_vec_splice(&feed->changes, 0, TAKE(feed->n_fed, 0), NULL, 0);
	feed->has_read = false;
	if (TAKE(feed->has_lost, false))
		machine_forget_owners(machine, until_ns);
}
