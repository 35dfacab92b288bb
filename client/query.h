/* query: what the commands that ask for samples have in common. */
#pragma once

#include "client/request.h"

#define DUMP_SPAN_S 300
#define DUMP_NAMES_WAIT_MS 5000

/* Parses the command's own options, the filter and the client's. Logs wrong usage. */
int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt *opts, void *target,
			struct filter *filter, struct client *client);

/* Like request_profile(), but an empty answer is -ENODATA, and the complaint tells why it is empty. */
int request_samples(const struct client *client, const struct profile_request *request, struct profile *profile,
		    struct complaint *why);
