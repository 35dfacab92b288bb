/* output: --format and -o. A file is written so that a failure leaves what was there before. */
#pragma once

#include "common/options.h"

enum output_format {
	FORMAT_UNSET,
	FORMAT_TEXT,
	FORMAT_FOLDED
};

struct output {
	enum output_format format;
	const char *path; /* NULL for stdout */
};

/* Their target is a struct output. */
extern const struct opt output_opts[];

/* Both log their failures. */
int output_choose_format(struct output *output);
int output_write(const struct output *output, int (*write)(const void *what, FILE *out), const void *what);
