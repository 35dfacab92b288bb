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
	uint64_t value;
	char *unit;
	int shift = parse_prefix(text, &value, &unit) < 0 ? -EINVAL : unit_shift(unit + strspn(unit, " "));

	if (shift < 0 || value > max >> shift || value << shift < min)
		return complain(why, "'%s' is not a size from %s to %s. Write it like %s.", text, format_size(min).text,
				format_size(max).text, format_size(2 * min).text);
	*ret = value << shift;
	return 0;
}
