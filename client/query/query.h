/* query: what the commands that ask for samples have in common. */
#pragma once

#include "client/analysis/summary.h"
#include "client/connection/request.h"

#define DUMP_SPAN_S 300
#define DUMP_NAMES_WAIT_MS 5000

/* Their target is a struct ranking_choice. */
extern const struct opt ranking_opts[];

/* Parses the command's own options, the filter and the client's. Returns as options_parse() does. */
int query_options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
			struct filter *filter, struct client *client);

/* The same for a command that takes files. Returns 0 or -EINVAL. */
int query_options_parse_with_files(int argc, char **argv, const struct usage *usage, const struct opt_group *own_groups,
				   struct filter *filter, struct client *client, struct operands *files);

/* Has a private daemon answer from the file, if one was given. It logs its failures. */
int query_open_file(struct client *client, const struct operands *files);

/* If a file has only waits, or has them with its CPU time in one event, it is as if that event had been asked for. */
void query_adopt_file_event(const struct client *client, struct filter *filter);

/* Logs and fails if writing to that path, which may be NULL, would replace one of the files. */
int query_check_output(const struct operands *files, const char *path);

/* Its target is a bool, which is set for JSON. */
extern const struct opt text_or_json_opts[];

/* Like request_profile(), but an empty answer is -ENODATA, and the complaint tells why it is empty. */
int request_samples(const struct client *client, const struct profile_request *request, struct profile *profile,
		    struct complaint *why);

/* The same, for request_finished_profile(). */
int request_finished_samples(const struct client *client, const struct profile_request *request,
			     struct profile *profile, struct complaint *why);
