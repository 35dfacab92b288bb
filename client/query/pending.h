/* pending: gets a profile that is to be kept or acted on, once profd has read the files that it needs.
 * profd waits a few seconds by itself, and then answers with what it has and counts what is pending. A large library
 * can take longer, so this asks again. */
#pragma once

#include "client/connection/request.h"

#define PENDING_WAIT_MAX_S 60

/* As request_profile(). Work may still be pending afterwards: if the time ran out, if Ctrl-C ended the wait, or if
 * asking again failed. Unless it is quiet, stderr shows what it waits for. */
int request_finished_profile(const struct client *client, const struct profile_request *request, bool is_quiet,
			     struct profile *profile, struct complaint *why);

/* Such as "the names of 12 addresses". For a profile that has pending work. */
struct pending_text {
	char text[128];
} format_pending_work(const struct profile *profile);
