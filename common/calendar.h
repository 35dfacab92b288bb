/* calendar: a date and a time of day as people type them and as logs print them, taken apart.
 * The parts may come in any order, and names are English. What was left out stays unknown: time-expr fills that in. */
#pragma once

#include "common/log.h"

struct calendar {
	enum {
		DATE_NONE,
		DATE_RELATIVE, /* "yesterday": `day` counts from today */
		DATE_NAMED,    /* "Dec 29", perhaps with a year */
		DATE_NUMERIC,  /* "2026-12-29" */
	} date;
	int year;       /* or 0 */
	int month, day; /* from 1; the month may be too short for the day */
	int weekday;    /* from 0 for Sunday, or -1 */

	bool has_time, has_meridiem; /* the second is am or pm */
	double seconds_of_day;

	bool has_offset;
	int offset_s;  /* east of UTC */
	char zone[16]; /* an abbreviation that came without an offset, or "" */
};

/* Takes the whole text. -EDOM with a complaint if that could mean two things, and -EINVAL without one if it is no date
 * or time at all. */
int calendar_read(const char *text, struct calendar *ret, struct complaint *why);
