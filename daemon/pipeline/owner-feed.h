/* owner-feed: puts the changes of processes' users among the records of a pass, in time order. */
#pragma once

#include "daemon/capture/proc/notices.h"
#include "daemon/machine/machine.h"

struct owner_feed {
	int fd; /* negative if the kernel does not tell */
	struct record_sink sink;
	struct owner_change_vec changes;
	size_t n_fed;
	bool has_read, has_lost; /* in this pass */
};

/* Logs why, if changes cannot be followed. */
void owner_feed_init(struct owner_feed *feed, struct record_sink sink);
void owner_feed_done(struct owner_feed *feed);

struct record_sink owner_feed_sink(struct owner_feed *feed);
void owner_feed_end_pass(struct owner_feed *feed, struct machine *machine, uint64_t until_ns);
