/* advice: what would give a process's profile more names or more whole stacks. */
#pragma once

#include "client/analysis/quality.h"

void print_advice(const struct profile *profile, const struct quality *quality, FILE *out);
