/* dump-output: a profile in the format that was chosen, for the commands that write one. */
#pragma once

#include "client/connection/request.h"
#include "client/formats/output.h"

/* Asks for as much as the format shows. */
void dump_set_detail(struct profile_request *request, const struct format *format);

/* The filter is the one that was asked for, and `within` tells how the profile was narrowed since. Logs
 * its failures. */
int dump_write(const struct output *output, struct profile *profile, const struct filter *filter, const char *within);

/* Tells stderr what the profile lacks, unless its reader is about to see that anyway, and of its period if the format
 * has no place for that. */
void dump_tell_notes(const struct output *output, const struct profile *profile, const struct filter *filter);
