/* HotSpot's walker and both ends of its protocol, on a made-up JVM that changes between a sample and its walk. */

#include "tests/unit/support/fake-clock.h"
#include "tests/unit/support/made-jvm.h"
#include "tests/unit/support/test.h"

#define WHOLE "tax:2 total:1 main:2 native"

static struct fake_clock fake;
static struct made_jvm jvm;
static struct interpreter_facts facts;
static struct reader_states reader;
static struct code_walks queue;
static struct function_table table;

static int start(void **state)
{
	fake_clock_init(&fake, 100 * NS_PER_S, 0);
	made_jvm_init(&jvm, 17);
	assert_int_equal(made_jvm_inspect(&jvm, &facts), 0);
	reader = (struct reader_states){ .clock = &fake.clock };
	code_walks_init(&queue);
	return function_table_init(&table, runtimes_find_interpreter(HOTSPOT_BIT));
}

static int stop(void **state)
{
	reader_states_done(&reader);
	function_table_done(&table);
	return 0;
}

/* Interrupted so many bytes before the end of the call, with so much of the frame missing. */
static struct code_walk *sample_at(unsigned n_before, unsigned n_unbuilt)
{
	struct walk_start begin;
	struct cursor stack = made_jvm_sample(&jvm, &begin);

	fake_clock_advance(&fake, 50 * NS_PER_MS);
	begin.time_ns = fake.monotonic_ns;
	begin.is_interrupted = n_before != 0;
	begin.pc -= n_before;
	begin.registers[6] = begin.sp + 0x80;
	begin.sp += n_unbuilt;
	cursor_take(&stack, n_unbuilt);
	return code_walk_new(&queue, &begin, stack);
}

static struct code_walk *sample(void)
{
	return sample_at(0, 0);
}

/* It frees the walk. */
static const char *walked(struct code_walk *walk)
{
	static char text[256];
	size_t length = 0;

	fake_clock_advance(&fake, 50 * NS_PER_MS);
	assert_int_equal(made_jvm_answer(&jvm, &facts, &reader, &queue, &table), 0);
	assert_true(code_walk_is_answered(walk));
	VEC_FOREACH(index, &walk->sites) {
		const struct site *site = &walk->image->sites.items[*index];
		const struct place *place;

		if (site->name == 0) {
			length += (size_t)sprintf(text + length, "? ");
			continue;
		}
		place = &walk->image->places.items[site->place - 1];
		assert_string_equal(strtab_get(&walk->image->texts, place->file), "shop/Cart.java");
		length += (size_t)sprintf(text + length, "%s:%u ",
					  strtab_get(&walk->image->texts, site->name) + strlen("shop.Cart."),
					  place->line);
	}
	sprintf(text + length, "%s", walk->exit.pc == MADE_JVM_NATIVE_PC ? "native" : "lost");
	code_walk_free(walk);
	return text;
}

static void inlined_compiled_and_interpreted_frames_have_their_lines(void **state)
{
	assert_string_equal(walked(sample()), WHOLE);
	assert_string_equal(walked(sample()), WHOLE);
}

static void a_frame_is_left_rightly_at_each_step_of_its_prologue(void **state)
{
	assert_string_equal(walked(sample_at(0x25, 24)), "total:0 main:2 native");
	assert_string_equal(walked(sample_at(0x24, 16)), "total:0 main:2 native");
}

static void an_instruction_before_an_inlined_call_is_not_given_to_its_callee(void **state)
{
	assert_string_equal(walked(sample_at(0x10, 0)), "total:1 main:2 native");
}

static void code_that_was_replaced_after_the_sample_is_not_named(void **state)
{
	struct code_walk *walk;

	assert_string_equal(walked(sample()), WHOLE);
	walk = sample();
	made_jvm_compile(&jvm, 2);
	assert_string_equal(walked(walk), "? main:2 native");
	assert_string_equal(walked(sample()), WHOLE);
}

static void an_instruction_that_is_met_again_is_of_the_code_that_is_there_now(void **state)
{
	for (int i = 0; i < 2; i++)
		assert_string_equal(walked(sample_at(0x10, 0)), "total:1 main:2 native");
	made_jvm_count_unloading(&jvm);
	made_jvm_load(&jvm, MADE_COMPILED, "gross");
	made_jvm_compile(&jvm, 2);
	assert_true(startswith(walked(sample_at(0x10, 0)), "? "));
	assert_string_equal(walked(sample_at(0x10, 0)), "gross:1 main:2 native");
}

static void code_that_was_freed_ends_the_walk(void **state)
{
	assert_string_equal(walked(sample()), WHOLE);
	made_jvm_free_code(&jvm);
	assert_string_equal(walked(sample()), "lost");
}

static void while_code_is_freed_in_haste_only_what_a_census_has_seen_is_named(void **state)
{
	struct code_walk *walk;

	assert_string_equal(walked(sample()), WHOLE);
	made_jvm_free_code(&jvm);
	assert_string_equal(walked(sample()), "lost");

	/* This job takes a census, and its sample is of no code. */
	walk = sample_at(0, 0);
	walk->start.pc = MADE_JVM_NATIVE_PC;
	made_jvm_compile(&jvm, 77);
	assert_string_equal(walked(walk), "lost");
	assert_string_equal(walked(sample()), WHOLE);

	walk = sample();
	made_jvm_compile(&jvm, 78);
	assert_true(startswith(walked(walk), "? "));
}

static void after_an_unloading_only_code_that_was_seen_before_and_after_keeps_its_names(void **state)
{
	struct code_walk *walk;

	assert_string_equal(walked(sample()), WHOLE);
	walk = sample();
	made_jvm_count_unloading(&jvm);
	made_jvm_load(&jvm, MADE_CALLER, "mask");
	assert_string_equal(walked(walk), "tax:2 total:1 ? native");
	assert_string_equal(walked(sample()), "tax:2 total:1 mask:2 native");
}

static void a_method_that_was_read_after_it_was_freed_is_read_again(void **state)
{
	struct code_walk *walk = sample();

	made_jvm_count_unloading(&jvm);
	assert_string_equal(walked(walk), "? ? native");
	made_jvm_load(&jvm, MADE_CALLER, "mask");
	assert_string_equal(walked(sample()), "tax:2 total:1 mask:2 native");
}

static void a_method_that_has_outlived_many_unloadings_is_named_through_the_next(void **state)
{
	for (int i = 0; i < 24; i++) {
		struct code_walk *walk = sample();

		made_jvm_count_unloading(&jvm);
		assert_int_equal(strstr(walked(walk), "main") != NULL, i >= 20);
	}
}

static void a_sample_that_gives_up_leaves_the_others_their_own_answers(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec body = {}, answer = {};
	struct {
		struct reader_job job;
		struct interpreter_facts facts;
	} job = { { .runtime = HOTSPOT_BIT }, facts };
	struct code_walk *first = sample(), *second = sample_at(0x25, 24), *late;

	assert_int_equal(byte_vec_append(&body, (const char *)&job, sizeof(job)), 0);
	assert_int_equal(code_walks_put_job(&queue, &body), 2);
	code_walk_free(first);
	late = sample();
	assert_int_equal(reader_answer(&reader, MESSAGE_WALK, cursor_over(body.items, body.n), &jvm.memory, &answer),
			 0);
	assert_int_equal(code_walks_take_answer(&queue, &table, cursor_over(answer.items, answer.n)), 2);
	assert_false(code_walk_is_answered(late));
	assert_string_equal(walked(second), "total:0 main:2 native");
	assert_string_equal(walked(late), WHOLE);
}

static void a_later_version_is_not_read_by_its_neighbours_layout(void **state)
{
	made_jvm_init(&jvm, 26);
	assert_int_equal(made_jvm_inspect(&jvm, &facts), -EPROTONOSUPPORT);
	assert_string_equal(facts.version, "Java 26");
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(inlined_compiled_and_interpreted_frames_have_their_lines),
	  TEST(a_frame_is_left_rightly_at_each_step_of_its_prologue),
	  TEST(an_instruction_before_an_inlined_call_is_not_given_to_its_callee),
	  TEST(code_that_was_replaced_after_the_sample_is_not_named),
	  TEST(an_instruction_that_is_met_again_is_of_the_code_that_is_there_now),
	  TEST(code_that_was_freed_ends_the_walk),
	  TEST(while_code_is_freed_in_haste_only_what_a_census_has_seen_is_named),
	  TEST(after_an_unloading_only_code_that_was_seen_before_and_after_keeps_its_names),
	  TEST(a_method_that_was_read_after_it_was_freed_is_read_again),
	  TEST(a_method_that_has_outlived_many_unloadings_is_named_through_the_next),
	  TEST(a_sample_that_gives_up_leaves_the_others_their_own_answers),
	  TEST(a_later_version_is_not_read_by_its_neighbours_layout));
