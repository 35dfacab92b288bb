#include "client/formats/quantity.h"

#include <inttypes.h>
#include <stdarg.h>

#include "common/clock.h"

_printf_(1, 2) static struct quantity quantity(const char *format, ...)
{
	struct quantity out;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(out.text, sizeof(out.text), format, arguments);
	va_end(arguments);
	return out;
}

struct quantity format_duration(double seconds)
{
	unsigned long whole = (unsigned long)seconds, minutes = whole / 60, hours = minutes / 60;

	if (seconds < 100)
		return quantity("%.*f s", seconds < 10 ? 2 : 1, seconds);
	if (hours == 0)
		return quantity("%lu min %lu s", minutes, whole % 60);
	if (hours < 48)
		return quantity("%lu h %lu min", hours, minutes % 60);
	return quantity("%lu days %lu h", hours / 24, hours % 24);
}

struct quantity format_round_duration(uint64_t seconds)
{
	unsigned long whole = seconds;

	if (whole % 86400 == 0)
		return quantity("%lu day%s", whole / 86400, whole == 86400 ? "" : "s");
	if (whole % 3600 == 0)
		return quantity("%lu h", whole / 3600);
	return whole % 60 == 0 ? quantity("%lu min", whole / 60) : quantity("%lu s", whole);
}

struct quantity format_bytes(double bytes)
{
	if (bytes >= 1024 * MIB)
		return quantity("%.1f GiB", bytes / (1024 * MIB));
	return bytes < MIB ? quantity("%.0f KiB", bytes / KIB) : quantity("%.1f MiB", bytes / MIB);
}

struct quantity format_count(double count)
{
	const char *prefix = " kMGTPE";

	if (count < 10000)
		return quantity("%.*f", count < 10 && count > 0, count);
	for (; count >= 999.5 && prefix[1]; prefix++)
		count /= 1000;
	return quantity("%.3g%c", count, *prefix);
}

struct quantity format_samples(uint64_t count)
{
	return quantity("%" PRIu64 " sample%s", count, count == 1 ? "" : "s");
}

static struct quantity format_scaled(enum measure measure, double weight_a_second, int time_decimals)
{
	const struct measure_info *info = measure_info(measure);
	double rate = weight_a_second / info->scale;

	if (info->is_time)
		return quantity("%.*f", time_decimals, rate);
	return format_count(rate);
}

struct quantity format_rate(enum measure measure, double weight_a_second)
{
	return format_scaled(measure, weight_a_second, 3);
}

struct quantity format_rate_of(const struct profile *profile, uint64_t weight)
{
	return format_rate(profile->measure, profile_rate(profile, weight));
}

struct quantity format_load(enum measure measure, double weight_a_second)
{
	return format_scaled(measure, weight_a_second, 2);
}

struct quantity format_amount(enum measure measure, uint64_t weight)
{
	if (measure_info(measure)->is_time)
		return quantity("%.2f s", (double)weight / NS_PER_S);
	return quantity("%" PRIu64, weight);
}

struct quantity format_share(double part, double whole)
{
	double percent = whole > 0 ? 100 * part / whole : 0;

	if (percent > 0 && percent < 0.05)
		return quantity("<0.1%%");
	return quantity("%.1f%%", percent < 100 ? MIN(percent, 99.9) : percent);
}
