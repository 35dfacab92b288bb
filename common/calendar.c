#include "common/calendar.h"

#include "common/words.h"

#define HOUR_S 3600

struct reader {
	const char *whole, *rest;
	struct calendar calendar;
	bool is_iso;          /* a T joins the date and the time */
	bool has_seconds;     /* in the time */
	const char *time_end; /* where the time's digits end, or NULL */
	struct complaint *why;
};

/* A whole run of digits, of such a length. */
static bool take_digits(const char **text, size_t min_length, size_t max_length, int *ret)
{
	size_t length = strspn(*text, DIGITS);

	if (length < min_length || length > max_length)
		return false;
	*ret = (int)strtol(*text, NULL, 10);
	*text += length;
	return true;
}

static bool take_name(const char **text, const char *const *names, size_t n_names, int *ret_index)
{
	for (size_t i = 0; i < n_names; i++)
		if (take_word(text, names[i])) {
			*ret_index = (int)i;
			return true;
		}
	return false;
}

static bool take_month(const char **text, int *ret)
{
	static const char *const months[] = {
		"jan january", "feb february", "mar march",          "apr april",   "may",          "jun june",
		"jul july",    "aug august",   "sep sept september", "oct october", "nov november", "dec december",
	};

	if (!take_name(text, months, ARRAY_SIZE(months), ret))
		return false;
	++*ret;
	if (take_char(text, "."))
		*text = skip_blanks(*text);
	return true;
}

static bool take_day_of_month(const char **text, int *ret)
{
	if (!take_digits(text, 1, 2, ret))
		return false;
	take_word(text, "st nd rd th");
	return true;
}

/* Each of these reads one way of writing a date. If it fails, the text and the date are left in any state. */

static bool take_relative_date(const char **text, struct calendar *date)
{
	static const char *const days[] = { "yesterday", "today", "tomorrow" };

	if (!take_name(text, days, ARRAY_SIZE(days), &date->day))
		return false;
	date->day--;
	date->date = DATE_RELATIVE;
	return true;
}

/* ISO 8601, and the error logs of nginx and Go: 2026-12-29 or 2026/12/29. */
static bool take_year_first(const char **text, struct calendar *date)
{
	date->date = DATE_NUMERIC;
	return take_digits(text, 4, 4, &date->year) && take_char(text, "-/.") &&
	       take_digits(text, 1, 2, &date->month) && take_char(text, "-/.") && take_digits(text, 1, 2, &date->day);
}

/* 20261229T */
static bool take_compact_date(const char **text, struct calendar *date)
{
	int digits;

	if (!take_digits(text, 8, 8, &digits) || toupper((unsigned char)**text) != 'T')
		return false;
	date->date = DATE_NUMERIC;
	date->year = digits / 10000;
	date->month = digits / 100 % 100;
	date->day = digits % 100;
	return true;
}

/* syslog, the journal and date(1): Dec 29. */
static bool take_month_first(const char **text, struct calendar *date)
{
	date->date = DATE_NAMED;
	return take_month(text, &date->month) && take_day_of_month(text, &date->day) && **text != ':';
}

/* RFC 2822 and access logs: 29 Dec, 29/Dec/2026: or 29-Dec-2026. */
static bool take_day_first(const char **text, struct calendar *date)
{
	bool is_joined;

	date->date = DATE_NAMED;
	if (!take_day_of_month(text, &date->day))
		return false;
	is_joined = take_char(text, "/-");
	*text = skip_blanks(*text);
	if (!take_month(text, &date->month))
		return false;
	if (!is_joined || !take_char(text, "/-"))
		return true;
	if (!take_digits(text, 4, 4, &date->year))
		return false;
	take_char(text, ":");
	return true;
}

/* Kubernetes: I1229, where the letter is the severity. */
static bool take_klog_date(const char **text, struct calendar *date)
{
	int digits;

	if (!take_char(text, "IWEF") || !take_digits(text, 4, 4, &digits))
		return false;
	date->date = DATE_NAMED;
	date->month = digits / 100;
	date->day = digits % 100;
	return true;
}

/* 29.12.2026, 29/12/2026 or 12/29/2026. With points the day is always first. */
static bool take_year_last(const char **text, struct calendar *date)
{
	int first, second;
	bool has_points;

	if (!take_digits(text, 1, 2, &first))
		return false;
	has_points = **text == '.';
	if (!take_char(text, "./-") || !take_digits(text, 1, 2, &second) || !take_char(text, "./-") ||
	    !take_digits(text, 4, 4, &date->year))
		return false;
	date->date = DATE_NUMERIC;
	date->day = first;
	date->month = second;
	if (!has_points && second > 12) {
		date->day = second;
		date->month = first;
	}
	return true;
}

/* The parts of a calendar. Each returns 1 if it read its part, 0 if the text goes on with something else, or
 * an error. */

static int read_date(struct reader *reader)
{
	static bool (*const spellings[])(const char **, struct calendar *) = {
		take_relative_date, take_year_first, take_compact_date, take_month_first,
		take_day_first,     take_klog_date,  take_year_last,
	};

	if (reader->calendar.date != DATE_NONE)
		return 0;
	ARRAY_FOREACH(spelling, spellings) {
		struct calendar read = reader->calendar;
		const char *rest = reader->rest;

		if (!(*spelling)(&rest, &read))
			continue;
		if (read.date != DATE_RELATIVE && (read.month < 1 || read.month > 12 || read.day < 1 || read.day > 31))
			return -EINVAL;
		if (read.date == DATE_NUMERIC && read.year == 0)
			return -EINVAL;
		if (*spelling == take_year_last && rest[-5] != '.' && read.day <= 12 && read.day != read.month) {
			complaint_set(reader->why,
				      "In '%s', the day or the month could be first. Write it like %d-%02d-%02d or "
				      "%d-%02d-%02d.",
				      reader->whole, read.year, read.month, read.day, read.year, read.day, read.month);
			return -EDOM;
		}
		reader->is_iso = toupper((unsigned char)*rest) == 'T' && isdigit((unsigned char)rest[1]);
		reader->rest = rest + reader->is_iso;
		reader->calendar = read;
		return 1;
	}
	return 0;
}

static int read_year(struct reader *reader)
{
	struct calendar *calendar = &reader->calendar;

	if (calendar->date != DATE_NAMED || calendar->year != 0 || !take_digits(&reader->rest, 4, 4, &calendar->year))
		return 0;
	return calendar->year > 0 ? 1 : -EINVAL;
}

static int read_weekday(struct reader *reader)
{
	static const char *const days[] = {
		"sun sunday",         "mon monday", "tue tues tuesday", "wed wednesday",
		"thu thurs thursday", "fri friday", "sat saturday",
	};

	return reader->calendar.weekday < 0 &&
	       take_name(&reader->rest, days, ARRAY_SIZE(days), &reader->calendar.weekday);
}

/* Gives the hour at which that half of the day begins. */
static bool take_meridiem(const char **text, int *ret_hour)
{
	const char *rest = skip_blanks(*text);

	*ret_hour = tolower((unsigned char)*rest) == 'p' ? 12 : 0;
	if (!take_char(&rest, "aApP"))
		return false;
	take_char(&rest, ".");
	if (!take_char(&rest, "mM") || isalpha((unsigned char)*rest))
		return false;
	take_char(&rest, ".");
	*text = rest;
	return true;
}

struct clock_face {
	int hour, minute, second;
	bool has_minutes, has_seconds;
};

/* 3, 14:03 or 14:03:20, and after ISO 8601's T also 1403 and 140320. */
static bool take_clock_face(const char **text, bool is_iso, struct clock_face *face)
{
	int digits;

	if (is_iso && take_digits(text, 6, 6, &digits)) {
		*face = (struct clock_face){ digits / 10000, digits / 100 % 100, digits % 100, true, true };
		return true;
	}
	if (is_iso && take_digits(text, 4, 4, &digits)) {
		*face = (struct clock_face){ digits / 100, digits % 100, 0, true, false };
		return true;
	}
	if (!take_digits(text, 1, 2, &face->hour))
		return false;
	face->has_minutes = take_char(text, ":");
	if (face->has_minutes && !take_digits(text, 1, 2, &face->minute))
		return false;
	face->has_seconds = take_char(text, ":");
	return !face->has_seconds || take_digits(text, 1, 2, &face->second);
}

static int read_time(struct reader *reader)
{
	static const char *const names[] = { "midnight", "noon" };
	struct calendar *calendar = &reader->calendar;
	const char *rest = reader->rest;
	struct clock_face face = {};
	double fraction = 0;
	int half;

	if (calendar->has_time)
		return 0;
	if (take_name(&reader->rest, names, ARRAY_SIZE(names), &half)) {
		calendar->has_time = true;
		calendar->seconds_of_day = half * 12 * HOUR_S;
		return 1;
	}
	if (!take_clock_face(&rest, reader->is_iso, &face))
		return 0;
	if (face.has_seconds)
		fraction = take_fraction(&rest);
	calendar->has_meridiem = take_meridiem(&rest, &half);
	if (calendar->has_meridiem) {
		if (face.hour < 1 || face.hour > 12)
			return -EINVAL;
		face.hour = face.hour % 12 + half;
	} else if (!face.has_minutes) {
		return 0;
	}
	if (face.hour > 23 || face.minute > 59 || face.second > 60)
		return -EINVAL;

	calendar->has_time = true;
	calendar->seconds_of_day = face.hour * HOUR_S + face.minute * 60 + face.second + fraction;
	reader->has_seconds = face.has_seconds;
	reader->rest = reader->time_end = rest;
	return 1;
}

static bool is_offset_of_a_zone(bool is_west, int hours, int minutes)
{
	if (!is_west)
		return hours <= 14 && (minutes == 0 || minutes == 30 || minutes == 45);
	/* Newfoundland, in summer and in winter, and the Marquesas. */
	if (minutes == 30)
		return hours == 2 || hours == 3 || hours == 9;
	return hours <= 12 && minutes == 0;
}

/* +01, +0100 or +01:00, if a zone has such an offset. */
static bool take_offset(const char **text, int *ret_s)
{
	const char *rest = *text;
	bool is_west = *rest == '-';
	int hours, minutes = 0;

	if (!take_char(&rest, "+-"))
		return false;
	if (take_digits(&rest, 4, 4, &hours)) {
		minutes = hours % 100;
		hours /= 100;
	} else if (!take_digits(&rest, 1, 2, &hours) ||
		   (take_char(&rest, ":") && !take_digits(&rest, 2, 2, &minutes))) {
		return false;
	}
	if (!is_offset_of_a_zone(is_west, hours, minutes))
		return false;
	*ret_s = (hours * HOUR_S + minutes * 60) * (is_west ? -1 : 1);
	*text = rest;
	return true;
}

/* In 03:00-04:00 the second half may be an offset from UTC, or the end of a period. It is an offset where programs
 * write one: after ISO 8601's T, and after a date with seconds. Returns 0 for an offset, and -EINVAL for a period. */
static int judge_joined_offset(const struct reader *reader, const char *end, int offset_s)
{
	const struct calendar *calendar = &reader->calendar;
	const char *digits = reader->rest + 1;
	int length = (int)(end - digits), head_length = (int)(reader->rest - reader->whole);

	if (reader->is_iso || strspn(digits, DIGITS) == 4 || (calendar->date == DATE_NUMERIC && reader->has_seconds))
		return 0;
	if (!memchr(digits, ':', (size_t)length) || *end == ':' || take_meridiem(&end, &(int){ 0 }))
		return -EINVAL;
	if (calendar->date != DATE_NUMERIC && -offset_s > calendar->seconds_of_day)
		return -EINVAL;
	complaint_set(reader->why,
		      "In '%s', -%.*s could end a period or be an offset from UTC. Write it like '%.*s..%.*s' or "
		      "'%.*s -%.*s'.",
		      reader->whole, length, digits, head_length, reader->whole, length, digits, head_length,
		      reader->whole, length, digits);
	return -EDOM;
}

static int read_offset(struct reader *reader)
{
	struct calendar *calendar = &reader->calendar;
	const char *rest = reader->rest;
	int r;

	if (calendar->has_offset || *calendar->zone)
		return 0;
	if (take_word(&rest, "UTC GMT UT Z")) {
		/* As in GMT+0100. After a blank, or a Z, it would be something else. */
		if (toupper((unsigned char)*reader->rest) != 'Z' && rest[-1] != ' ')
			take_offset(&rest, &calendar->offset_s);
	} else if (!calendar->has_time || !take_offset(&rest, &calendar->offset_s)) {
		return 0;
	} else if (reader->rest == reader->time_end && *reader->rest == '-') {
		r = judge_joined_offset(reader, rest, calendar->offset_s);
		if (r < 0)
			return r;
	} else if (calendar->date == DATE_NONE && *reader->rest == '+' && strspn(reader->rest + 1, DIGITS) == 1) {
		return -EINVAL; /* 14:00+5 is more likely meant as five minutes */
	}
	calendar->has_offset = true;
	reader->rest = rest;
	return 1;
}

/* Go prints the zone's name after its offset, and RFC 2822 and JavaScript do so in brackets. That adds nothing. */
static int read_zone_name(struct reader *reader)
{
	struct calendar *calendar = &reader->calendar;
	size_t length = strspn(reader->rest, LETTERS);

	if (calendar->has_offset && *reader->rest == '(' && endswith(reader->rest, ")")) {
		reader->rest += strlen(reader->rest);
		return 1;
	}
	if (length < 3 || length > 5 || *calendar->zone || (!calendar->has_time && calendar->date == DATE_NONE))
		return 0;
	if (calendar->has_offset && (reader->rest[length] || !isupper((unsigned char)reader->rest[1])))
		return 0;
	if (!calendar->has_offset)
		string_set(calendar->zone, length + 1, reader->rest);
	reader->rest += length;
	return 1;
}

static int read_joining_word(struct reader *reader)
{
	if (reader->calendar.has_time || (reader->calendar.date == DATE_NONE && reader->calendar.weekday < 0))
		return 0;
	return (take_word(&reader->rest, "at") || take_char(&reader->rest, "@_")) && *reader->rest;
}

static int read_part(struct reader *reader)
{
	static int (*const parts[])(struct reader *) = {
		read_date, read_time, read_year, read_weekday, read_joining_word, read_offset, read_zone_name,
	};

	ARRAY_FOREACH(part, parts) {
		int r = (*part)(reader);

		if (r != 0)
			return r;
	}
	return -EINVAL;
}

int calendar_read(const char *text, struct calendar *ret, struct complaint *why)
{
	struct reader reader = { .whole = text, .rest = text, .calendar.weekday = -1, .why = why };
	const struct calendar *calendar = &reader.calendar;

	while (*reader.rest) {
		int r = read_part(&reader);

		if (r < 0)
			return r;
		reader.rest += strspn(reader.rest, " ,");
	}
	if (!calendar->has_time && (reader.is_iso || (calendar->date == DATE_NONE && calendar->weekday < 0)))
		return -EINVAL;
	*ret = *calendar;
	return 0;
}
