/* renewal: makes the next sampler, and for a reload the next configuration, on a thread.
 * That takes a call to the opener for each counter, and can wait for a disk or a directory service. */
#pragma once

#include <event2/event.h>

#include "daemon/sources/sampler.h"

struct renewal {
	const struct config *config; /* the one in force */
	struct sampler_settings settings;
	bool is_reload;

	/* What comes of it. The caller may take the first two. */
	struct sampler *sampler; /* NULL after a failure */
	struct config *new_config;
	int exit_status;
	struct log_book log;

	int ended_fd; /* an eventfd, which the thread's last deed is to write */
	struct event *ended;
	bool has_thread;
};

/* NULL without memory. */
struct renewal *renewal_new(const struct config *config, struct sampler_settings settings, bool is_reload);

/* Waits for the thread, if there is one. */
void renewal_free(struct renewal *renewal);

/* Without a thread, for the start. */
void renewal_run(struct renewal *renewal);

int renewal_start(struct renewal *renewal, struct event_base *base, event_callback_fn on_ended, void *userdata);
