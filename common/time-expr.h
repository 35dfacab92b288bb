/* time-expr: times and spans as people type or paste them. Local time follows TZ.
 * A time without a date is today's, unless that is over 12 hours ahead: then it is yesterday's. */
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

/* The most bytes of one time, or of one range, with the terminator. */
#define TIME_TEXT_MAX 192

struct moment_text {
	char text[40];
};

/* Such as "90s", "1h 30min" or "1.5 days". */
int parse_span(const char *text, uint64_t *ret_ns, struct complaint *why);

int parse_moment(const char *text, uint64_t now_wall_ns, struct moment *ret, struct complaint *why);

/* FROM..TO, FROM-TO or 'FROM to TO'. Without TO it ends now. A TO without a date is on the day of FROM, or else just
 * past the next midnight. */
int parse_moment_range(const char *text, uint64_t now_wall_ns, struct moment *ret_from, struct moment *ret_to,
		       struct complaint *why);

/* The values of --since and --until, of which one may be "". The first may be a range instead. They are read together,
 * since a time without a date can take its day from the other. One that is not given is MOMENT_UNSET, and their order
 * is not checked. */
int parse_since_until(const char *since, const char *until, uint64_t now_wall_ns, struct moment *ret_from,
		      struct moment *ret_to, struct complaint *why);

/* False also where that depends on the daemon's clock. */
bool moments_are_out_of_order(struct moment from, struct moment to);

/* A spelling that needs no escaping and means the same in every time zone. */
struct moment_text moment_format(struct moment moment);
