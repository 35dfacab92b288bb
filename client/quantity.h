/* quantity: numbers with units, as people read them. */
#pragma once

#include "common/profile.h"

struct quantity {
	char text[40];
};

struct quantity format_duration(double seconds);
struct quantity format_bytes(double bytes);

/* 1234, 12.3k, 1.23G. */
struct quantity format_count(double count);

/* Never rounds something to 0.0%, or less than everything to 100.0%. */
struct quantity format_share(double part, double whole);

static inline double profile_seconds(const struct profile *profile)
{
	return (double)profile->duration_ns / 1e9;
}
