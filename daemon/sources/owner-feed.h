/* owner-feed: puts the changes of processes' users among the side-band records of a pass, in the order of time.
 * No record tells of them. They come from the kernel's process connector. */
#pragma once

#include "daemon/capture/proc/notices.h"
#include "daemon/machine/machine.h"

struct owner_feed {
	int fd; /* negative if the kernel does not tell */
	struct record_sink sink;
	struct owner_change_vec changes;
	size_t n_fed;
	bool has_lost; /* in this pass */
};

/* Takes the descriptor, or logs the error that stands in its place. */
void owner_feed_init(struct owner_feed *feed, int fd, struct record_sink sink);
void owner_feed_done(struct owner_feed *feed);

/* Passes each record on, after the changes that precede it. */
struct record_sink owner_feed_sink(struct owner_feed *feed);

/* Around a pass's side-band records. The pass must have read its clock, so that no change before that time
 * is missed. */
void owner_feed_begin_pass(struct owner_feed *feed);
void owner_feed_end_pass(struct owner_feed *feed, struct machine *machine, uint64_t until_ns);
