/* output: --format and -o. A file is written so that a failure leaves what was there before. */
#pragma once

#include "client/formats/format-table.h"
#include "common/options.h"

struct output {
	const struct format *format; /* NULL until it is given or chosen */
	const char *path;            /* NULL for stdout */
};

/* Their target is a struct output. */
extern const struct opt output_opts[], output_opts_without_pprof[];

/* These log their failures. */
int output_choose_format(struct output *output);
int output_write(const struct output *output, int (*write)(const void *what, FILE *out), const void *what);

/* Finds out beforehand whether the file can be written, and changes nothing. */
int output_try(const struct output *output);
