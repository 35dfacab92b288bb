#include "common/time-expr.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "common/clock.h"

#define TEXT_MAX 128
#define DAY_S 86400
#define SPAN_MAX_S (100.0 * 365 * DAY_S)
#define WALL_MAX_S INT64_C(4102444800) /* the year 2100 */

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define EXAMPLES "Write it like 90s, '2h ago', 14:03, 'yesterday 03:12', '2026-12-25 14:03:20' or @1798200000."

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, " ");
}

/* Consumes the next word if it is one of these, which spaces separate. */
static bool take_word(const char **text, const char *choices)
{
	size_t length = strspn(*text, LETTERS);

	for (const char *choice = choices; length > 0 && *choice; choice = skip_blanks(choice + strcspn(choice, " ")))
		if (strcspn(choice, " ") == length && strncasecmp(*text, choice, length) == 0) {
			*text = skip_blanks(*text + length);
			return true;
		}
	return false;
}

/* strtod() would also take signs, exponents and "inf". */
static double take_fraction(const char **text)
{
	double fraction = 0, place = 1;

	if ((**text == '.' || **text == ',') && isdigit((unsigned char)(*text)[1]))
		for (++*text; isdigit((unsigned char)**text); ++*text)
			fraction += (**text - '0') * (place /= 10);
	return fraction;
}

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

/* A date and a time of day as they were typed. */
struct calendar {
	struct tm fields;
	double fraction;
	bool has_time, has_offset;
	long offset_s;
	const char *zone; /* an abbreviation, or "" */
	int weekday;      /* or -1 */
};

static bool take_format(const char **text, const char *format, struct tm *fields)
{
	struct tm read = *fields;
	const char *rest = strptime(*text, format, &read);

	if (!rest)
		return false;
	*fields = read;
	*text = rest;
	return true;
}

static struct tm local_day(uint64_t wall_ns, int days_later)
{
	time_t seconds = (time_t)(wall_ns / NS_PER_S);
	struct tm day;

	localtime_r(&seconds, &day);
	seconds = timegm(
		&(struct tm){ .tm_year = day.tm_year, .tm_mon = day.tm_mon, .tm_mday = day.tm_mday + days_later });
	return *gmtime_r(&seconds, &day);
}

static bool take_date(const char **text, uint64_t now_wall_ns, struct tm *fields)
{
	static const char *const days[] = { "yesterday", "today", "tomorrow" };
	size_t n_digits = strspn(*text, DIGITS);

	for (int i = 0; i < 3; i++)
		if (take_word(text, days[i])) {
			*fields = local_day(now_wall_ns, i - 1);
			return true;
		}
	if (n_digits == 8 && toupper((unsigned char)(*text)[8]) == 'T')
		return take_format(text, "%4Y%2m%2d", fields);
	return n_digits == 4 && take_format(text, "%Y-%m-%d", fields);
}

static bool read_calendar(const char *text, uint64_t now_wall_ns, uint64_t day_wall_ns, struct calendar *ret)
{
	struct tm *fields = &ret->fields, other = {};
	bool has_date, is_iso;

	*ret = (struct calendar){ .fields = local_day(day_wall_ns, 0), .weekday = -1 };
	if (take_format(&text, "%a ", &other))
		ret->weekday = other.tm_wday;
	has_date = take_date(&text, now_wall_ns, fields);
	is_iso = has_date && toupper((unsigned char)*text) == 'T';
	text = skip_blanks(text + is_iso);
	if (take_format(&text, "%H:%M:%S", fields) ||
	    (is_iso && strspn(text, DIGITS) == 6 && take_format(&text, "%2H%2M%2S", fields))) {
		ret->fraction = take_fraction(&text);
		ret->has_time = true;
	} else {
		ret->has_time = take_format(&text, "%H:%M", fields) ||
				(is_iso && strspn(text, DIGITS) == 4 && take_format(&text, "%2H%2M", fields));
	}
	text = skip_blanks(text);
	ret->has_offset = take_word(&text, "UTC GMT Z") || (ret->has_time && take_format(&text, "%z", &other));
	ret->offset_s = other.tm_gmtoff;
	ret->zone = text;
	return (ret->has_time || (has_date && !is_iso)) && (!*text || !ret->has_offset) && !text[strspn(text, LETTERS)];
}

static struct moment_text spell_out(time_t seconds)
{
	struct moment_text out;
	struct tm local;

	strftime(out.text, sizeof(out.text), "%FT%T%z", localtime_r(&seconds, &local));
	return out;
}

/* mktime() would silently pick one of two times, or invent one. So both offsets that the zone has round then are tried.
 */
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
		return complain(why,
				"In '%s', '%s' is not the local time zone of that moment. Write it like 15:12, or "
				"2026-12-25T15:12+01:00.",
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

static int resolve_calendar(const char *text, const struct calendar *calendar, struct moment *ret,
			    struct complaint *why)
{
	struct tm day = { .tm_year = calendar->fields.tm_year,
			  .tm_mon = calendar->fields.tm_mon,
			  .tm_mday = calendar->fields.tm_mday };
	time_t seconds;

	timegm(&day);
	if (day.tm_mday != calendar->fields.tm_mday)
		return complain(why, "'%s' is no date: that month is shorter. Write it like 2026-02-28.", text);
	if (calendar->weekday >= 0 && calendar->weekday != day.tm_wday)
		return complain(why, "In '%s', the weekday is not that of the date. Write it like '2026-12-25 14:03'.",
				text);
	day = calendar->fields;
	seconds = timegm(&day) - calendar->offset_s;
	if (!calendar->has_offset && find_local(text, calendar, seconds, &seconds, why) < 0)
		return -EINVAL;
	return set_wall(text, (double)seconds + calendar->fraction, ret, why);
}

static int parse_trimmed(const char *text, uint64_t now_wall_ns, uint64_t day_wall_ns, struct moment *ret,
			 struct complaint *why)
{
	const char *rest = skip_blanks(text + (*text && strchr("@+-", *text)));
	struct calendar calendar;
	double number;
	uint64_t ns;
	int r;

	if (strcasecmp(text, "now") == 0) {
		*ret = (struct moment){ MOMENT_AGO, 0 };
		return 0;
	}
	if (take_number(&(const char *){ rest }, &number) && !rest[strspn(rest, DIGITS ".")]) {
		if (!take_number(&rest, &number) || *rest || (*text != '@' && *text != '-'))
			return complain(why, "'%s' could be a span, a time of day or a Unix time. " EXAMPLES, text);
		if (number > (double)WALL_MAX_S)
			return complain(why, "'%s' is too large for seconds. Write it like @1798200000.", text);
		*ret = (struct moment){ *text == '@' ? MOMENT_WALL : MOMENT_AGO, to_ns(number) };
		return 0;
	}
	r = *text == '@' ? -EINVAL : take_span(&rest, &ns, why);
	if (r == -EDOM)
		return -EINVAL;
	if (r == 0 && *text == '+' && !*rest)
		return set_wall(text, (double)(now_wall_ns + ns) / NS_PER_S, ret, why);
	if (r == 0 && *text != '+')
		take_word(&rest, "ago");
	if (r == 0 && !*rest) {
		*ret = (struct moment){ MOMENT_AGO, ns };
		return 0;
	}
	if (!read_calendar(text, now_wall_ns, day_wall_ns, &calendar))
		return complain(why, "'%s' is not a time. " EXAMPLES, text);
	return resolve_calendar(text, &calendar, ret, why);
}

static int parse_part(const char *text, size_t length, uint64_t now_wall_ns, uint64_t day_wall_ns, struct moment *ret,
		      struct complaint *why)
{
	char trimmed[TEXT_MAX];

	for (; length > 0 && isspace((unsigned char)*text); length--)
		text++;
	while (length > 0 && isspace((unsigned char)text[length - 1]))
		length--;
	if (length >= sizeof(trimmed))
		return complain(why, "This is too long for a time. " EXAMPLES);
	string_set(trimmed, length + 1, text);
	tzset();
	return parse_trimmed(trimmed, now_wall_ns, day_wall_ns, ret, why);
}

int parse_moment(const char *text, uint64_t now_wall_ns, struct moment *ret, struct complaint *why)
{
	return parse_part(text, strlen(text), now_wall_ns, now_wall_ns, ret, why);
}

int parse_moment_range(const char *text, uint64_t now_wall_ns, struct moment *ret_from, struct moment *ret_to,
		       struct complaint *why)
{
	const char *dots = strstr(text, ".."), *to;

	if (!dots)
		return complain(why, "'%s' is not a period. Write it like 14:00..14:05, or 10m..5m.", text);
	to = *skip_blanks(dots + 2) ? dots + 2 : "now";
	if (parse_part(text, (size_t)(dots - text), now_wall_ns, now_wall_ns, ret_from, why) < 0 ||
	    parse_part(to, strlen(to), now_wall_ns, ret_from->kind == MOMENT_WALL ? ret_from->ns : now_wall_ns, ret_to,
		       why) < 0)
		return -EINVAL;
	if (moments_are_out_of_order(*ret_from, *ret_to))
		return complain(why, "'%s' does not end after it begins. Put the earlier time first, as in 10m..5m.",
				text);
	return 0;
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
