#include "common/pprof-schema.pb-c.h"
#include "common/pprof.h"
#include "tests/unit/support/profiles.h"

static void encode_example(struct byte_vec *out)
{
	_cleanup_(profile_done) struct profile profile = {
		.measure = MEASURE_CPU_TIME, .period = 10, .coverage.duration_ns = 5, .samples_lost = 3
	};

	assert_ok(profile_add_string(&profile, "cpu-clock", &profile.event));
	add_stack(&profile, "app", 7, "main/work", 2, 20);
	add_stack(&profile, "other", 8, "[truncated]/app+0x10", 1, 10);
	coverage_add_gap(&profile.coverage, (struct gap){ 1, 3, GAP_SUSPENDED });
	profile.coverage.merged = MERGED_CPUS;
	assert_ok(profile_stack_vec_push(&profile.task_totals,
					 (struct profile_stack){ .task = 1, .samples = 4, .weight = 40 }));
	assert_ok(pprof_encode(&profile, out));
}

static void a_profile_survives_the_wire(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	_cleanup_(profile_done) struct profile profile = {};
	const struct profile_function *leaf, *mark;
	const struct profile_stack *stack;

	encode_example(&bytes);
	assert_ok(pprof_decode(bytes.items, bytes.n, &profile));
	assert_int_equal(profile.measure, MEASURE_CPU_TIME);
	assert_int_equal(profile.period, 10);
	assert_int_equal(profile.samples_lost, 3);
	assert_string_equal(profile_string(&profile, profile.event), "cpu-clock");
	assert_true(profile.coverage.duration_ns == 5 && profile.coverage.merged == MERGED_CPUS);
	assert_true(profile.coverage.n_gaps == 1 && profile.coverage.gaps[0].cause == GAP_SUSPENDED);
	assert_int_equal(profile.task_totals.n, 1);
	assert_true(profile.task_totals.items[0].samples == 4 && profile.task_totals.items[0].weight == 40);

	assert_int_equal(profile.stacks.n, 2);
	stack = &profile.stacks.items[1];
	leaf = &profile.functions.items[profile_function_at(&profile, stack, 0)];
	mark = &profile.functions.items[profile_function_at(&profile, stack, 1)];
	assert_int_equal(stack->weight, 10);
	assert_int_equal(profile.tasks.items[stack->task].pid, 8);
	assert_string_equal(profile_string(&profile, profile.tasks.items[stack->task].process_name), "other");
	assert_string_equal(profile_string(&profile, leaf->name), "app+0x10");
	assert_string_equal(profile_string(&profile, profile.images.items[leaf->image].path), "/bin/app");
	assert_false(leaf->named);
	assert_int_equal(mark->image, PROFILE_NO_IMAGE);
}

static void damaged_bytes_are_refused_or_stay_in_bounds(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	unsigned short seed[3] = { 3 };
	unsigned n_refused = 0;

	encode_example(&bytes);
	for (int round = 0; round < 5000; round++) {
		_cleanup_(profile_done) struct profile profile = {};
		size_t index = random_below(seed, (uint32_t)bytes.n);
		char original = TAKE(bytes.items[index], (char)random_below(seed, 256));

		if (pprof_decode(bytes.items, bytes.n, &profile) < 0)
			n_refused++;
		else
			VEC_FOREACH(stack, &profile.stacks)
				assert_true(profile_function_at(&profile, stack, stack->depth - 1) <
					    profile.functions.n);
		bytes.items[index] = original;
	}
	assert_true(n_refused > 1000);
}

static void mappings_count_up_from_the_busiest_program(void **state)
{
	_cleanup_(profile_done) struct profile profile = { .measure = MEASURE_CPU_TIME };
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct profile_image busiest = {};
	Pprof__Profile *unpacked;

	add_stack(&profile, "app", 7, "light", 1, 10);
	add_stack(&profile, "db", 8, "heavy", 9, 90);
	assert_ok(profile_add_string(&profile, "/bin/db", &busiest.path));
	assert_ok(profile_add_image(&profile, busiest, &profile.functions.items[1].image));
	assert_ok(pprof_encode_for_others(&profile, "", &bytes));

	unpacked = must(pprof__profile__unpack(NULL, bytes.n, (const uint8_t *)bytes.items));
	assert_string_equal(unpacked->strings[unpacked->mappings[0]->path], "/bin/db");
	assert_int_equal(unpacked->mappings[0]->id, 1);
	assert_int_equal(unpacked->mappings[1]->id, 2);
	assert_int_equal(unpacked->locations[0]->mapping_id, 2);
	assert_int_equal(unpacked->locations[1]->mapping_id, 1);
	pprof__profile__free_unpacked(unpacked, NULL);
}

RUN_TESTS(TEST(mappings_count_up_from_the_busiest_program), TEST(a_profile_survives_the_wire),
	  TEST(damaged_bytes_are_refused_or_stay_in_bounds));
