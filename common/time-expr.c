#include "common/time-expr.h"

#include <inttypes.h>

#include "common/calendar.h"
#include "common/clock.h"
#include "common/words.h"

#define DAY_S 86400
#define HALF_DAY_S 43200
#define SPAN_MAX_S (100.0 * 365 * DAY_S)
#define WALL_MAX_S INT64_C(4102444800) /* the year 2100 */

#define EXAMPLES "Write it like 90s, '2h ago', 14:03, 'yesterday 03:12', '2026-12-25 14:03:20' or @1798200000."

static bool take_number(const char **text, double *ret)
{
	if (!isdigit((unsigned char)**text))
		return false;
	for (*ret = 0; isdigit((unsigned char)**text); ++*text)
		*ret = *ret * 10 + (**text - '0');
	if (**text == '.')
		*ret += take_fraction(text);
	*text = skip_blanks(*text);
	return true;
}

static uint64_t to_ns(double seconds)
{
	return (uint64_t)(seconds * 1000 + 0.5) * NS_PER_MS;
}

/* -EINVAL if it is no span at all, which leaves the complaint to the caller; -EDOM with a complaint. */
static int take_span(const char **text, uint64_t *ret_ns, struct complaint *why)
{
	static const struct {
		const char *names;
		double seconds;
	} units[] = {
		{ "ms msec", 0.001 },
		{ "s sec secs second seconds", 1 },
		{ "m min mins minute minutes", 60 },
		{ "h hr hrs hour hours", 3600 },
		{ "d day days", DAY_S },
		{ "w week weeks", 7 * DAY_S },
		{ "month months", 30.44 * DAY_S },
		{ "y year years", 365.25 * DAY_S },
	};
	const char *start = *text;
	double total = 0, number;

	while (take_number(text, &number)) {
		double unit_s = 0;

		if (**text == 'M' && strspn(*text, LETTERS) == 1) {
			complaint_set(why, "'%s' could mean minutes or months. Write it like 5min or 1month.", start);
			return -EDOM;
		}
		for (size_t i = 0; i < ARRAY_SIZE(units) && unit_s == 0; i++)
			unit_s = take_word(text, units[i].names) ? units[i].seconds : 0;
		if (unit_s == 0)
			return -EINVAL;
		total += number * unit_s;
	}
	if (total > SPAN_MAX_S) {
		complaint_set(why, "'%s' is more than 100 years. Write it like 7d.", start);
		return -EDOM;
	}
	*ret_ns = to_ns(total);
	return *text == start ? -EINVAL : 0;
}

int parse_span(const char *text, uint64_t *ret_ns, struct complaint *why)
{
	const char *rest = skip_blanks(text);
	uint64_t ns;
	int r = take_span(&rest, &ns, why);

	if (r == -EDOM)
		return -EINVAL;
	if (r < 0 || *rest)
		return complain(why, "'%s' is not a span of time. Write it with a unit, like 90s, 12h or 7d.", text);
	*ret_ns = ns;
	return 0;
}

/* One time as it was typed. The day of a calendar may depend on the period's other end, so it is resolved later. */
struct reading {
	char text[TIME_TEXT_MAX];
	bool is_calendar;
	struct calendar calendar;
	struct moment moment; /* unless it is a calendar */
};

static struct moment_text spell_out(time_t seconds)
{
	struct moment_text out;
	struct tm local;

	strftime(out.text, sizeof(out.text), "%FT%T%z", localtime_r(&seconds, &local));
	return out;
}

/* mktime() would silently pick one of two times, or invent one. So both offsets that the zone has round then
 * are tried. */
static int find_local(const char *text, const struct calendar *calendar, time_t as_utc, time_t *ret,
		      struct complaint *why)
{
	time_t guesses[2], found[2];
	size_t n_found = 0;
	struct tm local;

	for (size_t i = 0; i < 2; i++) {
		guesses[i] = as_utc - localtime_r(&(time_t){ as_utc + (i == 0 ? -DAY_S : DAY_S) }, &local)->tm_gmtoff;
		localtime_r(&guesses[i], &local);
		if (guesses[i] + local.tm_gmtoff == as_utc && (i == 0 || guesses[0] != guesses[1]) &&
		    (!*calendar->zone || strcasecmp(calendar->zone, local.tm_zone) == 0))
			found[n_found++] = guesses[i];
	}
	*ret = n_found > 0 ? found[0] : guesses[0];
	if (n_found == 0 && *calendar->zone)
		return complain(
			why,
			"In '%s', '%s' is not the local time zone of that moment, and an abbreviation can stand "
			"for several. Write it like 15:12, or '2026-12-25 15:12 +01:00'.",
			text, calendar->zone);
	/* Some zones change at midnight. A day still has one beginning. */
	if (n_found == 1 || !calendar->has_time)
		return 0;
	if (n_found == 0)
		return complain(why, "'%s' does not exist: the clocks went forward over it. Write %s or %s.", text,
				spell_out(guesses[1]).text, spell_out(guesses[0]).text);
	return complain(why, "'%s' is ambiguous: the clocks went back, so it came twice. Write %s or %s.", text,
			spell_out(found[0]).text, spell_out(found[1]).text);
}

/* Every spelling has this one bound, so that moment_format() gives only what can be read again. */
static int set_wall(const char *text, double seconds, struct moment *ret, struct complaint *why)
{
	if (seconds < -DAY_S || seconds > (double)WALL_MAX_S)
		return complain(why, "'%s' is not between 1970 and 2100. Write it like 2026-12-25.", text);
	*ret = (struct moment){ MOMENT_WALL, to_ns(MAX(seconds, 0)) };
	return 0;
}

/* Days and times below are "as UTC": the seconds since 1970 at which a clock in UTC would show the same. */

/* What a clock in the calendar's zone shows at that moment. */
static time_t shown_as_utc(const struct calendar *calendar, uint64_t wall_ns)
{
	time_t now = (time_t)(wall_ns / NS_PER_S);
	struct tm local;

	return now + (calendar->has_offset ? calendar->offset_s : localtime_r(&now, &local)->tm_gmtoff);
}

static time_t start_of_day(time_t as_utc)
{
	return as_utc - (as_utc % DAY_S + DAY_S) % DAY_S;
}

static time_t day_in_year(const struct calendar *calendar, int year)
{
	return timegm(&(struct tm){ .tm_year = year - 1900, .tm_mon = calendar->month - 1, .tm_mday = calendar->day });
}

static bool is_time_of_day(const struct reading *reading)
{
	return reading->is_calendar && reading->calendar.date == DATE_NONE && reading->calendar.weekday < 0;
}

/* The day that a calendar means by itself. */
static time_t usual_day(const struct calendar *calendar, uint64_t now_wall_ns)
{
	time_t now = shown_as_utc(calendar, now_wall_ns), today = start_of_day(now), nearest;
	time_t ahead_s = today + (time_t)calendar->seconds_of_day - now;
	struct tm fields;

	gmtime_r(&now, &fields);
	if (calendar->date == DATE_RELATIVE)
		return today + (time_t)calendar->day * DAY_S;
	if (calendar->date == DATE_NONE && calendar->weekday >= 0)
		return today - (time_t)((fields.tm_wday - calendar->weekday + 7) % 7) * DAY_S;
	if (calendar->date == DATE_NONE)
		return ahead_s > HALF_DAY_S ? today - DAY_S : today;
	if (calendar->year != 0)
		return day_in_year(calendar, calendar->year);

	nearest = day_in_year(calendar, fields.tm_year + 1899);
	for (int year = fields.tm_year + 1900; year <= fields.tm_year + 1901; year++)
		if (llabs(day_in_year(calendar, year) - now) < llabs(nearest - now))
			nearest = day_in_year(calendar, year);
	return nearest;
}

static int resolve_on_day(const struct reading *reading, time_t day, struct moment *ret, struct complaint *why)
{
	const struct calendar *calendar = &reading->calendar;
	time_t whole_s = (time_t)calendar->seconds_of_day, seconds = day + whole_s - calendar->offset_s;
	const char *text = reading->text;
	struct tm fields;

	gmtime_r(&day, &fields);
	if (calendar->month != 0 && fields.tm_mday != calendar->day)
		return complain(why, "'%s' is no date: that month is shorter. Write it like 2026-02-28.", text);
	if (calendar->weekday >= 0 && calendar->weekday != fields.tm_wday)
		return complain(why, "In '%s', the weekday is not that of the date. Write it like '2026-12-25 14:03'.",
				text);
	if (!calendar->has_offset && find_local(text, calendar, seconds, &seconds, why) < 0)
		return -EINVAL;
	return set_wall(text, (double)(seconds - whole_s) + calendar->seconds_of_day, ret, why);
}

static int resolve(const struct reading *reading, uint64_t now_wall_ns, struct moment *ret, struct complaint *why)
{
	if (reading->is_calendar)
		return resolve_on_day(reading, usual_day(&reading->calendar, now_wall_ns), ret, why);
	*ret = reading->moment;
	return 0;
}

/* The functions that read return -EINVAL if the text is not of their kind, which leaves the complaint to the caller,
 * and -EDOM with a complaint. */

/* -90 is seconds ago. Unix time has an @, or so many digits that it can be nothing else. */
static int read_bare_number(const char *text, struct moment *ret, struct complaint *why)
{
	const char *rest = text;
	bool has_sign = take_char(&rest, "@+-");
	size_t n_digits;
	double number;
	bool is_unix;

	rest = skip_blanks(rest);
	n_digits = strspn(rest, DIGITS);
	if (!take_number(&rest, &number) || *rest)
		return -EINVAL;
	/* Seconds, milliseconds as in Grafana's URLs, microseconds as in the journal, or nanoseconds. */
	is_unix = (!has_sign || *text == '@') && n_digits >= 10 && n_digits <= 19 && n_digits % 3 == 1;
	for (; is_unix && n_digits > 10; n_digits -= 3)
		number /= 1000;
	if (!is_unix && *text != '@' && *text != '-') {
		complaint_set(why, "'%s' could be a span, a time of day or a Unix time. " EXAMPLES, text);
		return -EDOM;
	}
	if (number > (double)WALL_MAX_S) {
		complaint_set(why, "'%s' is too large for seconds. Write it like @1798200000.", text);
		return -EDOM;
	}
	*ret = (struct moment){ *text == '-' ? MOMENT_AGO : MOMENT_WALL, to_ns(number) };
	return 0;
}

/* 5m, -5m, +5m, '5m ago', 'last 5m', and Grafana's now, now-5m and now-1d+2h. */
static int read_relative(const char *text, uint64_t now_wall_ns, struct moment *ret, struct complaint *why)
{
	const char *rest = text;
	bool has_now = take_word(&rest, "now"), is_ahead = false;
	double ago_s = 0;

	if (!has_now)
		take_word(&rest, "last");
	for (bool is_first = true; has_now ? *rest == '-' || *rest == '+' : is_first; is_first = false) {
		uint64_t ns;
		int r;

		is_ahead = *rest == '+';
		take_char(&rest, "+-");
		rest = skip_blanks(rest);
		r = take_span(&rest, &ns, why);
		if (r < 0)
			return r;
		ago_s += (is_ahead ? -1 : 1) * (double)ns / NS_PER_S;
	}
	if (has_now && *rest == '/') {
		complaint_set(why, "In '%s', the rounding could go down or up. Write it like today, or now-1d.", text);
		return -EDOM;
	}
	if (!has_now && !is_ahead)
		take_word(&rest, "ago");
	if (*rest || ago_s > SPAN_MAX_S)
		return -EINVAL;
	if (ago_s < 0)
		return set_wall(text, (double)now_wall_ns / NS_PER_S - ago_s, ret, why) < 0 ? -EDOM : 0;
	*ret = (struct moment){ MOMENT_AGO, to_ns(ago_s) };
	return 0;
}

/* Without the blanks, quotes and brackets that come along with a time out of a log, a page or JSON. */
static void copy_trimmed(const char *text, size_t length, char ret[TIME_TEXT_MAX])
{
	assert(length < TIME_TEXT_MAX);
	for (; length > 0 && strchr(" \"'[", *text); length--)
		text++;
	while (length > 0 && strchr(" \"'],", text[length - 1]))
		length--;
	memcpy(ret, text, length);
	ret[length] = '\0';
}

static int read_one(const char *text, size_t length, uint64_t now_wall_ns, struct reading *ret, struct complaint *why)
{
	int r;

	*ret = (struct reading){};
	copy_trimmed(text, length, ret->text);
	r = read_bare_number(ret->text, &ret->moment, why);
	if (r == -EINVAL)
		r = read_relative(ret->text, now_wall_ns, &ret->moment, why);
	if (r != -EINVAL)
		return r;
	ret->is_calendar = true;
	r = calendar_read(ret->text, &ret->calendar, why);
	if (r == -EINVAL)
		complaint_set(why, "'%s' is not a time. " EXAMPLES, ret->text);
	return r;
}

/* Browsers and chat programs put typographic blanks and dashes in times. */
static int copy_plain(const char *text, char ret[TIME_TEXT_MAX], struct complaint *why)
{
	static const struct {
		const char *typographic;
		char plain;
	} signs[] = {
		{ "\u00a0", ' ' }, { "\u2009", ' ' }, { "\u202f", ' ' }, { "\u2013", '-' }, { "\u2014", '-' },
		{ "\u2212", '-' }, { "\t", ' ' },     { "\n", ' ' },     { "\r", ' ' },
	};

	if (strlen(text) >= TIME_TEXT_MAX)
		return complain(why, "This is too long for a time. " EXAMPLES);
	while (*text) {
		const char *next = text + 1;

		*ret = *text;
		ARRAY_FOREACH(sign, signs)
			if (startswith(text, sign->typographic)) {
				*ret = sign->plain;
				next = text + strlen(sign->typographic);
			}
		ret++;
		text = next;
	}
	*ret = '\0';
	return 0;
}

static int read_halves(const char *text, const char *separator, size_t separator_length, uint64_t now_wall_ns,
		       struct reading ends[2], struct complaint *why)
{
	const char *to = skip_blanks(separator + separator_length);

	if (!*to && *separator == '.')
		to = "now";
	if (read_one(text, (size_t)(separator - text), now_wall_ns, &ends[0], why) < 0)
		return -EINVAL;
	return read_one(to, strlen(to), now_wall_ns, &ends[1], why);
}

/* Reads one time or a range of two, and returns how many. */
static int read_times(const char *typed, uint64_t now_wall_ns, struct reading ends[2], struct complaint *why)
{
	static const char *const separators[] = { "..", " to ", " until " };
	char text[TIME_TEXT_MAX];
	struct complaint ignored;
	int r;

	if (copy_plain(typed, text, why) < 0)
		return -EINVAL;
	tzset();
	ARRAY_FOREACH(separator, separators) {
		const char *found = strcasestr(text, *separator);

		if (found)
			return read_halves(text, found, strlen(*separator), now_wall_ns, ends, why) < 0 ? -EINVAL : 2;
	}
	r = read_one(text, strlen(text), now_wall_ns, &ends[0], why);
	if (r != -EINVAL)
		return r < 0 ? -EINVAL : 1;
	/* A hyphen is also part of dates and offsets, so it divides only what is not one time. Between a calendar and a
	 * span, as in 10:00-5m, it could be a minus. */
	for (const char *hyphen = strchr(text, '-'); hyphen; hyphen = strchr(hyphen + 1, '-'))
		if (read_halves(text, hyphen, 1, now_wall_ns, ends, &ignored) == 0 &&
		    (ends[0].is_calendar == ends[1].is_calendar || strcasecmp(ends[1].text, "now") == 0))
			return 2;
	return -EINVAL;
}

static int read_one_time(const char *text, uint64_t now_wall_ns, struct reading *ret, struct complaint *why)
{
	struct reading ends[2];
	int n = read_times(text, now_wall_ns, ends, why);

	if (n < 0)
		return n;
	if (n == 2)
		return complain(why, "'%s' is a period, and only one time fits here. Write it like '%s'.", text,
				ends[1].text);
	*ret = ends[0];
	return 0;
}

int parse_moment(const char *text, uint64_t now_wall_ns, struct moment *ret, struct complaint *why)
{
	struct reading reading;

	if (read_one_time(text, now_wall_ns, &reading, why) < 0)
		return -EINVAL;
	return resolve(&reading, now_wall_ns, ret, why);
}

/* For a period that ends at a time of day, on the day that it begins. One that would go backwards passes midnight
 * instead, unless that makes it over 12 hours long: then the two are more likely the wrong way round. */
static int resolve_within_day(const struct reading ends[2], uint64_t now_wall_ns, struct moment *ret_from,
			      struct moment *ret_to, struct complaint *why)
{
	const struct calendar *to = &ends[1].calendar;
	time_t begin, day;

	if (resolve(&ends[0], now_wall_ns, ret_from, why) < 0)
		return -EINVAL;
	begin = shown_as_utc(to, ret_from->ns);
	day = start_of_day(begin);
	if (begin - (day + (time_t)to->seconds_of_day) < HALF_DAY_S)
		return resolve_on_day(&ends[1], day, ret_to, why);
	if (!is_time_of_day(&ends[0]) || ret_from->ns <= now_wall_ns)
		return resolve_on_day(&ends[1], day + DAY_S, ret_to, why);

	/* Tonight is still to come, so it is last night. */
	if (resolve_on_day(&ends[0], usual_day(&ends[0].calendar, now_wall_ns) - DAY_S, ret_from, why) < 0)
		return -EINVAL;
	return resolve_on_day(&ends[1], day, ret_to, why);
}

/* An end that is a time of day is yesterday's only if the period has begun by then. */
static int resolve_apart(const struct reading ends[2], uint64_t now_wall_ns, struct moment *ret_from,
			 struct moment *ret_to, struct complaint *why)
{
	uint64_t from_wall_ns;

	if (resolve(&ends[0], now_wall_ns, ret_from, why) < 0 || resolve(&ends[1], now_wall_ns, ret_to, why) < 0)
		return -EINVAL;
	from_wall_ns = ret_from->kind == MOMENT_AGO ? ns_minus(now_wall_ns, ret_from->ns) : ret_from->ns;
	if (!is_time_of_day(&ends[1]) || ret_to->ns > from_wall_ns)
		return 0;
	return resolve_on_day(&ends[1], start_of_day(shown_as_utc(&ends[1].calendar, now_wall_ns)), ret_to, why);
}

static void inherit_zone(struct calendar *calendar, const struct calendar *other)
{
	if (calendar->has_offset || *calendar->zone)
		return;
	calendar->has_offset = other->has_offset;
	calendar->offset_s = other->offset_s;
	STRING_SET(calendar->zone, other->zone);
}

static bool lacks_meridiem(const struct calendar *calendar, const struct calendar *other)
{
	return other->has_meridiem && !calendar->has_meridiem && calendar->seconds_of_day >= 3600 &&
	       calendar->seconds_of_day < HALF_DAY_S;
}

/* In 14:00..14:05 UTC, what is said once holds for both. */
static int resolve_range(const char *text, struct reading ends[2], uint64_t now_wall_ns, struct moment *ret_from,
			 struct moment *ret_to, struct complaint *why)
{
	struct calendar *from = &ends[0].calendar, *to = &ends[1].calendar;
	int r;

	if (ends[0].moment.kind != MOMENT_AGO && is_time_of_day(&ends[1])) {
		if (lacks_meridiem(from, to) || lacks_meridiem(to, from))
			return complain(why, "In '%s', only one time says am or pm. Write it like 3:10pm..3:15pm.",
					text);
		inherit_zone(from, to);
		inherit_zone(to, from);
		r = resolve_within_day(ends, now_wall_ns, ret_from, ret_to, why);
	} else {
		r = resolve_apart(ends, now_wall_ns, ret_from, ret_to, why);
	}
	if (r < 0)
		return r;
	if (moments_are_out_of_order(*ret_from, *ret_to))
		return complain(why, "'%s' does not end after it begins. Put the earlier time first, as in 10m..5m.",
				text);
	return 0;
}

int parse_moment_range(const char *text, uint64_t now_wall_ns, struct moment *ret_from, struct moment *ret_to,
		       struct complaint *why)
{
	struct reading ends[2];
	int n = read_times(text, now_wall_ns, ends, why);

	if (n < 0)
		return n;
	if (n == 1)
		return complain(why, "'%s' is not a period. Write it like 14:00..14:05, or 10m..5m.", text);
	return resolve_range(text, ends, now_wall_ns, ret_from, ret_to, why);
}

int parse_since_until(const char *since, const char *until, uint64_t now_wall_ns, struct moment *ret_from,
		      struct moment *ret_to, struct complaint *why)
{
	struct reading ends[2] = {};
	int n = *since ? read_times(since, now_wall_ns, ends, why) : 0;

	if (n < 0)
		return n;
	if (n == 2 && *until)
		return complain(why, "'%s' is a period, so it has an end already. Leave out --until.", since);
	if (n == 2)
		return resolve_range(since, ends, now_wall_ns, ret_from, ret_to, why);
	ends[1] = (struct reading){};
	if (*until && read_one_time(until, now_wall_ns, &ends[1], why) < 0)
		return -EINVAL;
	if (is_time_of_day(&ends[0]) && is_time_of_day(&ends[1]))
		return resolve_within_day(ends, now_wall_ns, ret_from, ret_to, why);
	return resolve_apart(ends, now_wall_ns, ret_from, ret_to, why);
}

bool moments_are_out_of_order(struct moment from, struct moment to)
{
	if (from.kind == MOMENT_UNSET || from.kind != to.kind)
		return false;
	return from.kind == MOMENT_WALL ? from.ns >= to.ns : from.ns <= to.ns;
}

struct moment_text moment_format(struct moment moment)
{
	struct moment_text out;

	snprintf(out.text, sizeof(out.text), "%c%" PRIu64 ".%03" PRIu64, moment.kind == MOMENT_WALL ? '@' : '-',
		 moment.ns / NS_PER_S, moment.ns % NS_PER_S / NS_PER_MS);
	return out;
}
