/* pattern: what --focus, --ignore, --hide and --callers match functions by, and the lists that --unit and --comm take.
 *
 * A pattern is a POSIX extended regular expression, which may match any part of a name. People paste names, so one also
 * matches the name that it spells, and one that is all in brackets, such as [wait: lock], matches only that. */
#pragma once

#include <regex.h>

#include "common/log.h"

#define PATTERN_SIZE 1024

/* Zeroed, it matches nothing. */
struct pattern {
	const char *text; /* the caller's */
	bool has_regex;
	regex_t regex;
};

/* Adds an alternative to `text`, which has PATTERN_SIZE bytes. It compiles nothing, so the loop may call it. */
int pattern_add(char *text, const char *alternative, struct complaint *why);

/* An empty text matches nothing. The C library can take any time and memory for this. */
int pattern_compile(struct pattern *pattern, const char *text, struct complaint *why);
void pattern_done(struct pattern *pattern);

/* Tries the name, and then the name with the suffix that it has in folded lines. */
bool pattern_matches(const struct pattern *pattern, const char *name, const char *suffix);

/* Writes a pattern for the names that contain this one. False if it does not fit into PATTERN_SIZE bytes. */
bool pattern_quote(const char *name, char *out);

/* Whether `matches` holds for the whole list, or for any of its items, which commas separate. */
bool name_list_any(const char *list, bool (*matches)(const char *name, const char *item), const char *name);

/* Only an item with * or ? is a glob, since names such as [softirq] have brackets. */
bool name_matches_glob(const char *name, const char *item);
