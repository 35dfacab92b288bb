/* time-expr: times and spans as people type them, in journalctl's spellings and ISO 8601. Local time follows TZ. */
#pragma once

#include "common/log.h"

/* "5 minutes ago" stays relative, since only the daemon knows whether the clock has been set in between. */
struct moment {
	enum {
		MOMENT_UNSET,
		MOMENT_AGO,
		MOMENT_WALL
	} kind;
	uint64_t ns;
};

struct moment_text {
	char text[40];
};

/* Such as "90s", "1h 30min" or "1.5 days". */
int parse_span(const char *text, uint64_t *ret_ns, struct complaint *why);

/* A time without a date is on the day of `now_wall_ns`. */
int parse_moment(const char *text, uint64_t now_wall_ns, struct moment *ret, struct complaint *why);

/* FROM..TO. Without TO it ends now, and a TO without a date is on the day of FROM. */
int parse_moment_range(const char *text, uint64_t now_wall_ns, struct moment *ret_from, struct moment *ret_to,
		       struct complaint *why);

/* False also where that depends on the daemon's clock. */
bool moments_are_out_of_order(struct moment from, struct moment to);

/* A spelling that needs no escaping and means the same in every time zone. */
struct moment_text moment_format(struct moment moment);
