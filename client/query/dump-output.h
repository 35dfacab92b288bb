/* dump-output: a profile in the format that was chosen, for the commands that write one. */
#pragma once

#include "client/connection/request.h"
#include "client/formats/output.h"

/* Asks for as much as the format shows. */
void dump_set_detail(struct profile_request *request, const struct format *format);

/* Whom to ask, and how. */
struct dump_source {
	const struct client *client;
	bool is_quiet;
	bool is_hurried; /* takes the first answer, even if names are still being read */
};

/* As in struct dump. `other` is empty unless the format is explorable and profd has such samples. */
struct dump_answers {
	struct profile profile, other;
	bool is_reduced, is_other_reduced;
};

void dump_answers_done(struct dump_answers *answers);

/* Asks all that the format needs. For an explorable one it settles for less if profd finds that too large. `out` starts
 * zeroed, and is the caller's to free, also after a failure. */
int dump_request(struct dump_source source, const struct profile_request *request, const struct format *format,
		 struct dump_answers *out, struct complaint *why);

/* Gives waits the names under which the format shows them. Logs its failure. */
int dump_name_waits(const struct format *format, struct dump_answers *answers);

/* It points into its arguments. The filter is the one that was asked for. */
struct dump dump_of(const struct dump_answers *answers, const struct client *client, const struct filter *filter);

/* Logs its failures. */
int dump_write(const struct output *output, struct dump dump);

/* Tells stderr what the profile lacks, unless its reader is about to see that anyway, and of its period if the format
 * has no place for that. */
void dump_tell_notes(const struct output *output, const struct profile *profile, const struct filter *filter);
