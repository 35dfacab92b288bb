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

/* These are in the measure's rate_unit, which they leave out. The second is for a weight over the profile's period. */
struct quantity format_rate(enum measure measure, double weight_a_second);
struct quantity format_rate_of(const struct profile *profile, uint64_t weight);

/* The rate of a whole profile, for a headline: it has one decimal fewer. */
struct quantity format_load(enum measure measure, double weight_a_second);

/* A sum of weights: "1.50 s", or a count with all its digits. */
struct quantity format_amount(enum measure measure, uint64_t weight);
