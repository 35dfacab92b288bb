/* format-table: the formats that profctl writes. A format is one file in this folder, and one row in format-table.c. */
#pragma once

#include "client/formats/diff.h"

/* For help and messages. */
#define FORMAT_NAMES "text, folded, json, pprof or html"
#define FORMAT_EXTENSIONS ".txt, .folded, .json, .pb.gz or .html"

/* A profile to write. The filter is the one that was asked for, and `within` tells how it was narrowed since. */
struct dump {
	const struct profile *profile;
	const struct filter *filter;
	const char *within;

	/* Only an explorable format shows these. */
	const char *file;            /* that the samples were read from, or NULL */
	const struct profile *other; /* the same period's waits, or its CPU time if `profile` has waits; or NULL */
	bool is_reduced, is_other_reduced; /* the full answer was too large */
};

int format_page(const struct dump *dump, FILE *out);

struct format {
	const char *name;
	const char *extensions[3]; /* NULL ends them */

	/* What it shows, and so what profd is asked for. */
	enum detail detail;
	bool is_brief;

	bool is_report;   /* tables for people, under a header that tells what the profile lacks */
	bool lacks_notes; /* it has no place for its period or for what is missing, so stderr is told */
	bool is_binary;
	bool is_explorable;   /* its reader chooses a time, and between CPU time and waits */
	bool ranks_functions; /* so the innermost frames of waits name their callers */

	int (*write)(const struct dump *dump, FILE *out);
	int (*write_diff)(const void *diff, FILE *out); /* NULL if it holds only one period */
};

/* An empty row ends it. The first is the default. */
extern const struct format format_table[];
