#include "daemon/sources/owner-feed.h"

void owner_feed_init(struct owner_feed *feed, int fd, struct record_sink sink)
{
	*feed = (struct owner_feed){ .fd = fd, .sink = sink };
	if (fd < 0)
		log_message(LOG_INFO, fd,
			    "The kernel does not report changes of user (%m), so those are seen late, and the user of "
			    "a very short process is unknown.");
}

void owner_feed_done(struct owner_feed *feed)
{
	closep(&feed->fd);
	owner_change_vec_done(&feed->changes);
}

void owner_feed_begin_pass(struct owner_feed *feed)
{
	feed->has_lost = feed->fd >= 0 && notices_read_owners(feed->fd, &feed->changes) < 0;
}

static void feed_until(struct owner_feed *feed, uint64_t time_ns)
{
	for (; feed->n_fed < feed->changes.n; feed->n_fed++) {
		const struct owner_change *change = &feed->changes.items[feed->n_fed];
		struct record record = {
			.type = RECORD_OWNER,
			.time_ns = change->time_ns,
			.pid = change->pid,
			.uid = change->uid,
		};

		if (change->time_ns > time_ns)
			return;
		record_sink_put(&feed->sink, &record);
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
	return (struct record_sink){ .take = take, .userdata = feed };
}

void owner_feed_end_pass(struct owner_feed *feed, struct machine *machine, uint64_t until_ns)
{
	feed_until(feed, until_ns);
	owner_change_vec_splice(&feed->changes, 0, feed->n_fed, NULL, 0);
	feed->n_fed = 0;
	if (feed->has_lost)
		machine_forget_owners(machine, until_ns);
}
