/* query: what the commands that ask for samples have in common. */
#pragma once

#include "client/analysis/summary.h"
#include "client/connection/request.h"

#define DUMP_SPAN_S 300
#define DUMP_NAMES_WAIT_MS 5000

struct ranking_choice {
	enum grouping grouping;
	uint64_t max_rows; /* 0 unless it is given */
};

/* Their target is a struct ranking_choice. */
extern const struct opt ranking_opts[];

/* Parses the command's own options, the filter and the client's. Returns as options_parse() does. */
int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
			struct filter *filter, struct client *client);

/* Like request_profile(), but an empty answer is -ENODATA, and the complaint tells why it is empty. */
int request_samples(const struct client *client, const struct profile_request *request, struct profile *profile,
		    struct complaint *why);

/* The same, for request_finished_profile(). */
int request_finished_samples(const struct client *client, const struct profile_request *request,
			     struct profile *profile, struct complaint *why);
