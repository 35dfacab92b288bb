/* output-file: writes a file so that a failure leaves what was there before. */
#pragma once

#include "common/profile.h"

/* Logs its failures. */
int write_profile_to_file(const char *path, const struct profile *profile,
			  int (*format)(const struct profile *, FILE *));
