/* quantity: numbers with units, as people read them. */
#pragma once

#include "common/profile.h"

struct quantity {
	char text[40];
};

struct quantity format_duration(double seconds);

/* For a whole number of its unit: "10 s", "5 min". */
struct quantity format_round_duration(uint64_t seconds);

struct quantity format_bytes(double bytes);

/* 1234, 12.3k, 1.23G. */
struct quantity format_count(double count);

struct quantity format_samples(uint64_t count);

/* Never rounds something to 0.0%, or less than everything to 100.0%. */
struct quantity format_share(double part, double whole);

/* Cores for a clock, or else events a second. */
struct quantity format_rate(const struct profile *profile, double weight_a_second);
