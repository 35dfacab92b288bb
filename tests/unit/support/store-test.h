/* store-test: gives each test a station of its own, and short ways to use it. */
#pragma once

#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

#define PID 100

static struct station *station;
static const struct profile *profile;

static inline int start(void **state)
{
	station = station_new();
	profile = &station->profile;
	return 0;
}

static inline int stop(void **state)
{
	station_free(station);
	return 0;
}

static inline void start_with_app(void)
{
	station_start(station);
	station_spawn(station, 1, PID, "app", 1000);
}

/* One sample a second. */
static inline void run(uint32_t pid, uint64_t seconds)
{
	while (seconds-- > 0) {
		station_sample(station, (struct made_sample){ pid, .addresses = { 0x100, 0x210 } });
		station_wait(station, 1);
	}
}

static inline void restart(uint64_t seconds_later)
{
	station_stop(station);
	station_wait(station, seconds_later);
	station_start(station);
}

static inline uint64_t ask_filtered(const char *since, const char *until, struct filter filter)
{
	struct query query = station_query(station, since, until);

	filter.since = query.filter.since;
	filter.until = query.filter.until;
	query.filter = filter;
	return station_ask(station, &query);
}

static inline uint64_t ask(const char *since, const char *until)
{
	return ask_filtered(since, until, (struct filter){});
}

static inline const char *leaf_name(void)
{
	return profile_string(profile,
			      profile->functions.items[profile_function_at(profile, profile->stacks.items, 0)].name);
}

static inline void assert_gap(size_t index, enum gap_cause cause, int64_t begin_s, int64_t end_s)
{
	const struct gap *gap = &profile->coverage.gaps[index];

	assert_true(index < profile->coverage.n_gaps);
	assert_int_equal(gap->cause, cause);
	assert_int_equal((int64_t)(gap->begin_wall_ns / NS_PER_S - FIRST_WALL_S), begin_s);
	assert_int_equal((int64_t)(gap->end_wall_ns / NS_PER_S - FIRST_WALL_S), end_s);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)
