/* advice: what would give a process's profile more names or more whole stacks. */
#pragma once

#include "client/analysis/quality.h"

/* `problem` is why the daemon cannot show the functions of the process's interpreter, or NULL. */
void print_advice(const struct profile *profile, const struct quality *quality, const char *problem, FILE *out);
