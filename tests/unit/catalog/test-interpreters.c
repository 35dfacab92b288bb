/* The loop's side of interpreters, with the test as the opener and the reader. */

#include <sys/mman.h>

#include "daemon/catalog/interpreters.h"
#include "daemon/runtime/cpython.h"
#include "daemon/runtime/php.h"
#include "tests/unit/support/fake-clock.h"
#include "tests/unit/support/fake-helpers.h"
#include "tests/unit/support/test.h"

#define ALICE 1000
#define BOB 1001

static struct fake_clock fake;
static struct fake_helpers helpers;
static struct catalog_context context;
static struct interpreters all;
static struct interpreter *made[2048];
static size_t n_made;
static int next_error;

static int start(void **state)
{
	fake_clock_init(&fake, NS_PER_S, 0);
	fake_helpers_init(&helpers);
	context = (struct catalog_context){ .requests = helpers.requests, .clock = &fake.clock };
	interpreters_init(&all, &context);
	return 0;
}

static int stop(void **state)
{
	while (n_made > 0) {
		struct interpreter *interpreter = made[--n_made];

		interpreter_leave(interpreter, interpreter->pids.items[0]);
		interpreter_unref(interpreter);
	}
	assert_int_equal(all.book.n_processes, 0);
	interpreters_done(&all);
	fake_helpers_done(&helpers);
	return 0;
}

static uint64_t now_ns(void)
{
	return clock_monotonic_ns(&fake.clock);
}

/* Answers the one request that is open. Every answer here begins with an error, which is mostly 0. */
static void answer(enum message_type type, const void *rest, size_t size, int fd)
{
	struct reader_reply reply = { .error = next_error };
	struct parcel parcel = {
		.head = &reply, .head_size = sizeof(reply), .tail = rest, .tail_size = size, .fd = &fd
	};
	struct letter letter;

	next_error = 0;
	interpreters_work(&all);
	assert_int_equal(helpers.letters.n, 1);
	letter = fake_helpers_take(&helpers, helpers.letters.items);
	assert_int_equal(letter.type, type);
	fake_helpers_answer(&helpers, &letter, parcel);
	letter_done(&letter);
}

static struct interpreter *follow(uint32_t uid, uint32_t pid)
{
	struct interpreter_origin origin = {
		.runtime = runtimes_find_interpreter(CPYTHON_BIT),
		.symbols = (struct runtime_symbol[RUNTIME_SYMBOLS_MAX]){},
		.uid = uid,
	};
	struct interpreter *interpreter = must(interpreter_new(&all, &origin));

	made[n_made++] = interpreter;
	interpreter_join(interpreter, pid);
	interpreter_prepare(interpreter, pid, pid, now_ns());
	if (!all.book.shared) {
		_cleanup_close_ int fd = memfd_create("book", MFD_CLOEXEC);

		assert_ok(ftruncate(fd, sizeof(struct recipe_book)));
		answer(MESSAGE_OPEN_COPIER, NULL, 0, fd);
	}
	answer(MESSAGE_INSPECT, &(struct interpreter_facts){}, sizeof(struct interpreter_facts), -1);
	return interpreter;
}

static struct frame sample(struct interpreter *interpreter, uint64_t function, uint32_t instruction)
{
	struct runtime_frame listed = { .function.words = { function }, .instruction = instruction };

	return interpreter_frame(interpreter, &listed, interpreter->pids.items[0], now_ns());
}

/* Its instructions below 10 are on line 7, and those below 20 on line 8. */
static void answer_with_total(void)
{
	static const struct __attribute__((packed)) {
		uint32_t finding;
		char name[sizeof("total")], file[sizeof("cart.py")];
		uint32_t n_ranges;
		struct line_range ranges[2];
	} found = { FOUND_NAMES_AND_LINES, "total", "cart.py", 2, { { 10, 7 }, { 20, 8 } } };

	answer(MESSAGE_LOOK_UP, &found, sizeof(found), -1);
}

static const char *name_of(struct frame frame)
{
	return strtab_get(&frame.image->texts, frame_site(frame)->name);
}

static uint32_t line_of(struct frame frame)
{
	return frame.image->places.items[frame_site(frame)->place - 1].line;
}

static void frames_are_made_at_once_and_named_by_one_job(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100);
	struct frame first = sample(interpreter, 1, 4), second = sample(interpreter, 1, 10);

	assert_string_equal(name_of(first), "");
	assert_true(image_site_is_pending(first.image, first.site));
	assert_int_equal(interpreters_count_pending(&all), 1);
	answer_with_total();
	assert_string_equal(name_of(first), "total");
	assert_int_equal(line_of(first), 7);
	assert_int_equal(line_of(second), 8);
	assert_false(image_site_is_pending(first.image, first.site));

	assert_int_equal(sample(interpreter, 1, 12).site, sample(interpreter, 1, 19).site);
	assert_int_equal(line_of(sample(interpreter, 1, 20)), 0);
	assert_int_equal(interpreters_count_pending(&all), 0);
}

static void a_frame_that_is_met_again_has_its_own_line_and_its_own_interpreters_name(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100), *other = follow(BOB, 200);

	sample(interpreter, 1, 4);
	answer_with_total();
	for (uint32_t instruction = 20; instruction < 20000; instruction++) {
		assert_int_equal(line_of(sample(interpreter, 1, instruction)), 0);
		assert_int_equal(line_of(sample(interpreter, 1, 4)), 7);
		assert_int_equal(line_of(sample(interpreter, 1, 14)), 8);
	}
	sample(other, 1, 14);
	assert_int_equal(interpreters_count_pending(&all), 1);
	assert_string_equal(name_of(sample(other, 1, 4)), "");
	assert_string_equal(name_of(sample(interpreter, 2, 4)), "");
}

static void a_function_that_was_not_found_is_tried_again_when_it_is_sampled_later(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100);
	struct frame frame = sample(interpreter, 1, 4);

	answer(MESSAGE_LOOK_UP, &(uint32_t){ FOUND_NOTHING }, sizeof(uint32_t), -1);
	sample(interpreter, 1, 4);
	assert_int_equal(interpreters_count_pending(&all), 0);
	fake_clock_advance(&fake, NS_PER_S);
	sample(interpreter, 1, 4);
	answer_with_total();
	assert_string_equal(name_of(frame), "total");
}

static void a_function_that_is_compiled_anew_is_one_function_and_is_sought_where_it_was_last(void **state)
{
	_cleanup_(function_table_done) struct function_table table = {};
	struct runtime_frame listed = { .function.words = { [PHP_REF_DIGEST] = 1, [PHP_REF_NAME] = 0x1000 },
					.instruction = 7 };
	struct frame first;

	assert_ok(function_table_init(&table, runtimes_find_interpreter(PHP_BIT)));
	first = function_table_frame(&table, &all.frame_cache, &listed, 100, now_ns());
	function_table_give_up(&table, 1, now_ns());
	function_table_frame(&table, &all.frame_cache, &listed, 100, now_ns());
	assert_int_equal(table.wanted.n, 0);

	listed.function.words[PHP_REF_NAME] = 0x2000;
	assert_int_equal(function_table_frame(&table, &all.frame_cache, &listed, 100, now_ns()).site, first.site);
	assert_int_equal(table.wanted.n, 1);
	assert_int_equal(table.functions.items[table.wanted.items[0].index].ref.words[PHP_REF_NAME], 0x2000);

	listed.function.words[PHP_REF_DIGEST] = 2;
	assert_int_not_equal(function_table_frame(&table, &all.frame_cache, &listed, 100, now_ns()).site, first.site);
}

static void a_user_whose_memory_is_slow_holds_up_the_others_only_once(void **state)
{
	struct interpreter *alices = follow(ALICE, 100), *alices_other = follow(ALICE, 101), *bobs = follow(BOB, 102);
	struct frame frame;
	struct letter letter;

	sample(alices, 1, 4);
	sample(alices_other, 1, 4);
	frame = sample(bobs, 1, 4);
	interpreters_work(&all);
	letter = fake_helpers_take(&helpers, helpers.letters.items);
	letter_done(&letter);
	requests_advance(helpers.requests, HELPER_READER, protocol_time_limit_ns(HELPER_READER), 0);
	answer_with_total();
	assert_string_equal(name_of(frame), "total");
	assert_int_equal(interpreters_count_pending(&all), 0);

	/* Her own come when her share allows. */
	fake_clock_advance(&fake, 60 * NS_PER_S);
	assert_int_equal(interpreters_count_pending(&all), 2);
}

static uint32_t tid_of_open_job(void)
{
	struct cursor body;

	interpreters_work(&all);
	body = letter_cursor(helpers.letters.items);
	return cursor_u32(&body);
}

static void the_functions_of_a_child_that_has_gone_are_read_from_its_parent(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100);
	struct frame frame = interpreter_frame(interpreter, &(struct runtime_frame){}, 101, now_ns());

	assert_int_equal(tid_of_open_job(), 101);
	next_error = -ESRCH;
	answer(MESSAGE_LOOK_UP, NULL, 0, -1);
	assert_int_equal(tid_of_open_job(), 100);
	answer_with_total();
	assert_string_equal(name_of(frame), "total");
}

static void functions_beyond_the_end_of_an_answer_are_asked_for_again_but_not_for_ever(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100);
	struct frame second;

	sample(interpreter, 1, 4);
	second = sample(interpreter, 2, 4);
	sample(interpreter, 3, 4);
	answer_with_total();
	answer_with_total();
	assert_string_equal(name_of(second), "total");
	for (int i = 0; i < 3; i++)
		answer(MESSAGE_LOOK_UP, NULL, 0, -1);
	assert_int_equal(interpreters_count_pending(&all), 0);
}

static void a_user_with_too_many_interpreters_leaves_room_for_others(void **state)
{
	struct interpreter *last = NULL;
	struct complaint why;

	for (uint32_t pid = 1; pid <= BOOK_RECIPES / 4 + 1; pid++)
		last = follow(ALICE, pid);
	assert_true(interpreter_word_problem(last, last->pids.items[0], &why));
	assert_contains(why.text, "more interpreters than");
	assert_false(interpreter_word_problem(follow(BOB, 9000), 9000, &why));
}

static void an_endless_series_of_functions_takes_bounded_memory_and_old_frames_keep_their_names(void **state)
{
	struct interpreter *interpreter = follow(ALICE, 100);
	struct frame old = sample(interpreter, 0, 4);

	answer_with_total();
	image_ref(old.image);
	for (uint64_t function = 1; function < 200000; function++) {
		sample(interpreter, function, 4);
		if (function % FUNCTIONS_PER_JOB != 0)
			continue;
		answer(MESSAGE_LOOK_UP, (uint32_t[FUNCTIONS_PER_JOB]){ FOUND_NOTHING },
		       FUNCTIONS_PER_JOB * sizeof(uint32_t), -1);
		assert_true(function_table_bytes(&interpreter->functions) <= 16 * MIB);
	}
	assert_ptr_not_equal(interpreter->functions.image, old.image);
	assert_string_equal(name_of(old), "total");
	image_unref(old.image);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(frames_are_made_at_once_and_named_by_one_job),
	  TEST(a_frame_that_is_met_again_has_its_own_line_and_its_own_interpreters_name),
	  TEST(a_function_that_was_not_found_is_tried_again_when_it_is_sampled_later),
	  TEST(a_function_that_is_compiled_anew_is_one_function_and_is_sought_where_it_was_last),
	  TEST(a_user_whose_memory_is_slow_holds_up_the_others_only_once),
	  TEST(the_functions_of_a_child_that_has_gone_are_read_from_its_parent),
	  TEST(functions_beyond_the_end_of_an_answer_are_asked_for_again_but_not_for_ever),
	  TEST(a_user_with_too_many_interpreters_leaves_room_for_others),
	  TEST(an_endless_series_of_functions_takes_bounded_memory_and_old_frames_keep_their_names));
