/* advice: what would give a process's profile more names or more whole stacks. */
#pragma once

#include "client/analysis/quality.h"

struct daemon_facts {
	const char *interpreter_problem; /* why it cannot show the functions of the process's language, or NULL */
	const char *debuginfod_urls;     /* that it asks, or NULL */
};

void print_advice(const struct profile *profile, const struct quality *quality, struct daemon_facts facts, FILE *out);
