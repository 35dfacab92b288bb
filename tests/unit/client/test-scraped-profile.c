#include "client/fleet/scraped-profile.h"
#include "client/fleet/series.h"
#include "common/pprof-schema.pb-c.h"
#include "tests/unit/support/profiles.h"

static void free_unpacked(Pprof__Profile *profile)
{
	pprof__profile__free_unpacked(profile, NULL);
}

DEFINE_CLEANUP(Pprof__Profile *, free_unpacked);

static Pprof__Profile *scrape(struct profile *profile)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	Pprof__Profile *unpacked;

	assert_ok(scraped_profile_encode(profile, &(struct filter){}, &bytes));
	assert_in_range(bytes.n, 1, SCRAPE_BYTES_MAX);
	unpacked = must(pprof__profile__unpack(NULL, bytes.n, (const uint8_t *)bytes.items));
	assert_in_range(unpacked->n_samples, 1, PART_SAMPLES_MAX);
	return unpacked;
}

/* Of the stacks that have a function of this name. */
static uint64_t weight_under(const Pprof__Profile *profile, const char *name)
{
	uint64_t weight = 0;

	for (size_t i = 0; i < profile->n_samples; i++) {
		const Pprof__Sample *sample = profile->samples[i];

		for (size_t level = 0; level < sample->n_location_ids; level++) {
			const Pprof__Location *location = profile->locations[sample->location_ids[level] - 1];
			const Pprof__Function *function = profile->functions[location->lines[0]->function_id - 1];

			if (streq(profile->strings[function->name], name)) {
				weight += (uint64_t)sample->values[1];
				break;
			}
		}
	}
	return weight;
}

static void thinning_keeps_the_totals_of_processes_callers_and_leaves(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME };
	_cleanup_(free_unpackedp) Pprof__Profile *scraped = NULL;

	add_stack(&profile, "rare", 1, "main/once", 1, 7);
	add_stack(&profile, "app", 2, "main/hot", 500, 5000);
	/* Each caller has 10,000 stacks, and a quarter of the weight is in `left`. */
	for (unsigned i = 0; i < 40000; i++) {
		bool is_left = i / 4 % 2 == 0;
		char path[64];

		snprintf(path, sizeof(path), "main/caller%u/f%u/%s", i % 4, i / 8, is_left ? "left" : "right");
		add_stack(&profile, "app", 2, path, 1, is_left ? 10 : 30);
	}
	scraped = scrape(&profile);
	assert_int_equal(weight_under(scraped, "[service kernel]"), 805007);
	assert_int_equal(weight_under(scraped, "rare"), 7);
	assert_int_equal(weight_under(scraped, "hot"), 5000);
	assert_in_range(weight_under(scraped, "caller2"), 200000 - 300, 200000 + 300);
	/* Five standard deviations of 10,000 draws. */
	assert_in_range(weight_under(scraped, "left"), 200000 - 17500, 200000 + 17500);
	assert_contains(scraped->strings[scraped->comments[scraped->n_comments - 1]], "Thinned from 40002 stacks");
}

static void long_names_are_thinned_to_the_size_of_a_burst(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME };
	_cleanup_(free_unpackedp) Pprof__Profile *scraped = NULL;

	for (unsigned i = 0; i < 3000; i++) {
		char path[2048];

		snprintf(path, sizeof(path), "main/f%02000u", i);
		add_stack(&profile, "app", 1, path, 1, 10);
	}
	scraped = scrape(&profile);
	assert_int_equal(weight_under(scraped, "main"), 30000);
	assert_true(scraped->n_samples > 500);
}

static void more_processes_than_samples_still_give_the_services_total(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME };
	_cleanup_(free_unpackedp) Pprof__Profile *scraped = NULL;

	for (unsigned i = 0; i < 20000; i++) {
		char name[16];

		snprintf(name, sizeof(name), "job%u", i);
		add_stack(&profile, name, i + 1, "main", 1, 10);
	}
	scraped = scrape(&profile);
	assert_int_equal(weight_under(scraped, "[service kernel]"), 200000);
	assert_true(scraped->n_samples > 5000);
}

RUN_TESTS(TEST(thinning_keeps_the_totals_of_processes_callers_and_leaves),
	  TEST(long_names_are_thinned_to_the_size_of_a_burst),
	  TEST(more_processes_than_samples_still_give_the_services_total));
