#include "common/parse.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

static int parse_prefix(const char *text, uint64_t *ret, char **ret_end)
{
	/* strtoull() alone would take "-1", and with base 0 read "010" as eight. */
	if (!isdigit((unsigned char)*text))
		return -EINVAL;
	errno = 0;
	*ret = strtoull(text, ret_end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return errno ? -ERANGE : 0;
}

int parse_u64(const char *text, uint64_t *ret)
{
	uint64_t value;
	char *end;

	if (parse_prefix(text, &value, &end) < 0 || *end)
		return -EINVAL;
	*ret = value;
	return 0;
}

int parse_bounded(const char *text, const char *what, uint64_t min, uint64_t max, uint64_t *ret, struct complaint *why)
{
	uint64_t value;

	if (parse_u64(text, &value) < 0 || value < min || value > max)
		return complain(why, "'%s' is not %s. Give a whole number from %" PRIu64 " to %" PRIu64 ".", text, what,
				min, max);
	*ret = value;
	return 0;
}

/* A number that may have a fraction, and the unit after it. */
struct amount {
	uint64_t whole;
	uint64_t billionths;
	const char *unit;
};

#define BILLION UINT64_C(1000000000)

static int parse_amount(const char *text, struct amount *ret)
{
	struct amount amount = {};
	char *rest;

	if (parse_prefix(text, &amount.whole, &rest) < 0)
		return -EINVAL;
	if (*rest == '.' && isdigit((unsigned char)rest[1]) && strncasecmp(text, "0x", 2) != 0) {
		uint64_t place = BILLION;

		for (rest++; isdigit((unsigned char)*rest); rest++) {
			place /= 10;
			amount.billionths += (uint64_t)(*rest - '0') * place;
		}
	}
	amount.unit = rest + strspn(rest, " ");
	*ret = amount;
	return 0;
}

/* -ERANGE if the product is over `max`. It is rounded down. */
static int scale_amount(struct amount amount, uint64_t factor, uint64_t max, uint64_t *ret)
{
	/* In two parts, so that neither product overflows. */
	uint64_t fraction = factor / BILLION * amount.billionths + factor % BILLION * amount.billionths / BILLION;

	if (amount.whole > max / factor || fraction > max - amount.whole * factor)
		return -ERANGE;
	*ret = amount.whole * factor + fraction;
	return 0;
}

/* A comma is a decimal mark in some countries and groups thousands in others. */
static int refuse_comma(const char *text, struct complaint *why)
{
	return complain(why, "In '%s', the comma could mark a fraction or thousands. Write it like 1.5 or 1500.", text);
}

/* 0 if it is no unit of frequency. */
static uint64_t frequency_factor(const char *unit)
{
	uint64_t factor = 1;

	if (tolower((unsigned char)*unit) == 'k') {
		factor = 1000;
		unit++;
	}
	if (*unit && strcasecmp(unit, "Hz") != 0 && !streq(unit, "/s"))
		return 0;
	return factor;
}

int parse_frequency(const char *text, uint64_t max, uint64_t *ret, struct complaint *why)
{
	struct amount amount = {};
	uint64_t factor = 0, hz;

	if (parse_amount(text, &amount) == 0) {
		if (*amount.unit == ',')
			return refuse_comma(text, why);
		factor = frequency_factor(amount.unit);
	}
	/* Not even 1.000, which is a thousand to whoever groups digits with points. */
	if (factor == 1 && strchr(text, '.'))
		factor = 0;
	if (factor == 0 || amount.billionths * factor % BILLION != 0 || scale_amount(amount, factor, max, &hz) < 0 ||
	    hz == 0)
		return complain(why, "'%s' is not a frequency in Hz. Give a whole number from 1 to %" PRIu64 ".", text,
				max);
	*ret = hz;
	return 0;
}

static int unit_shift(const char *unit)
{
	static const char prefixes[] = "KMGT";
	const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;

	if (prefix)
		unit++;
	if (*unit && strcasecmp(unit, "B") != 0 && !(prefix && strcasecmp(unit, "iB") == 0))
		return -EINVAL;
	return prefix ? 10 * (int)(prefix - prefixes + 1) : 0;
}

/* In its largest whole unit. */
static struct size_text {
	char text[24];
} format_size(uint64_t bytes)
{
	const char *prefix = "KMGT";
	struct size_text out;

	for (bytes /= KIB; bytes % KIB == 0 && prefix[1]; prefix++)
		bytes /= KIB;
	snprintf(out.text, sizeof(out.text), "%" PRIu64 "%c", bytes, *prefix);
	return out;
}

int parse_size(const char *text, uint64_t min, uint64_t max, uint64_t *ret, struct complaint *why)
{
	struct amount amount = {};
	int shift = -EINVAL;
	uint64_t bytes;

	if (parse_amount(text, &amount) == 0) {
		if (*amount.unit == ',')
			return refuse_comma(text, why);
		shift = unit_shift(amount.unit);
	}
	if (shift < 0 || (shift == 0 && strchr(text, '.')) ||
	    scale_amount(amount, UINT64_C(1) << shift, max, &bytes) < 0 || bytes < min)
		return complain(why, "'%s' is not a size from %s to %s. Write it like %s.", text, format_size(min).text,
				format_size(max).text, format_size(2 * min).text);
	*ret = bytes;
	return 0;
}
