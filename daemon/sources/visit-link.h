/* visit-link: the loop's end of one visitor (visit-format.h), for history or for a recording session.
 * The visitor has its own timer, and a pass reads what it has sent since the last. So a visit wakes the loop only if it
 * is too large for the socket. */
#pragma once

#include "daemon/capture/visit-decoder.h"
#include "daemon/pipeline/pipeline.h"

struct visit_link {
	struct source *source;
	struct recorder *recorder;
	void (*on_opened)(struct source *source, int error);

	/* Its owner may change these at any time. */
	uint64_t frequency;
	unsigned slowdown;

	bool is_opening, is_stopped; /* the second also while it is closed on purpose */
	int fd;                      /* negative unless it is open */
	int error;                   /* why it is not */
	struct visits_reply opened;  /* the last answer */
	struct visit_schedule sent;
	struct event *watch;
	bool is_watching;

	struct byte_vec bytes; /* that have yet to be decoded */
	uint64_t heard_ns;     /* when some last came, or the visitor was asked for */
	unsigned n_silent_reads;
	size_t n_visit_bytes; /* since the last visit ended */
	struct visit_decoder decoder;
};

/* It must not move afterwards. The records go to the source's sink, and the visitor's time is added to the source's. */
void visit_link_init(struct visit_link *link, struct source *source, struct recorder *recorder,
		     void (*on_opened)(struct source *source, int error));

/* Each of these two ends the visitor that it has. The visits begin with the first read after on_opened(). */
int visit_link_open(struct visit_link *link);
void visit_link_close(struct visit_link *link);

/* No more visits are made. What has been sent can still be read. */
void visit_link_stop(struct visit_link *link);

/* In each pass. A visitor that has failed or is stuck is replaced. */
void visit_link_read(struct visit_link *link, uint64_t until_ns);

/* The event for that rate. */
struct event_spec visit_event(uint64_t frequency);
