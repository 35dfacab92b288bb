/* options: command-line options as rows of a table, which both the parser and --help read. */
#pragma once

#include "common/log.h"

struct opt {
	const char *name;       /* NULL ends a table */
	char letter;            /* or 0 */
	const char *value_name; /* NULL for a switch */
	const char *help;
	/* `value` is NULL for a switch, and outlives the call only if it came from argv. */
	int (*set)(void *target, const char *value, struct complaint *why);
};

struct opt_group {
	const char *title; /* NULL ends a list of groups */
	const struct opt *opts;
	void *target;
};

struct usage {
	const char *command;  /* "profctl top" */
	const char *synopsis; /* what follows the command */
	const char *summary;
	const char *examples;                          /* lines; may be NULL */
	void (*print_more)(const struct usage *usage); /* the end of --help; may be NULL */
	bool takes_operands;
};

/* Applies options up to the first operand and returns its index. Prints help and exits on --help or --version. On wrong
 * usage it logs one line and returns -EINVAL. */
int options_parse(int argc, char **argv, const struct usage *usage, const struct opt_group *groups);

struct operands {
	size_t n_max, n;
	const char *items[2];
};

/* The same for a command whose operands may stand anywhere among its options. Returns 0 or -EINVAL. */
int options_parse_with_operands(int argc, char **argv, const struct usage *usage, const struct opt_group *groups,
				struct operands *operands);

/* Applies a URL's query as if its parameters were options. `query` may be NULL. -ENOENT for an unknown one. */
int options_apply_query(const char *query, const struct opt_group *groups, struct complaint *why);

/* Finds what a mistyped word was most likely meant to be. Zeroed apart from the word to begin with. */
struct guess {
	const char *typed;
	const char *best; /* NULL while none is close */
	size_t distance;
};

void guess_consider(struct guess *guess, const char *candidate);

/* Letters added, dropped, changed or swapped. Only the first 32 of each count. */
size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length);
