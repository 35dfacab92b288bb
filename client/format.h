/* format: the ways to write a profile, each in a file of its own. They fail only for lack of memory; the caller checks
 * the stream. */
#pragma once

#include "common/profile.h"

int format_text(const struct profile *profile, FILE *out);
int format_folded(const struct profile *profile, FILE *out);
