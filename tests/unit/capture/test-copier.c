#include <sys/mman.h>

#include "daemon/capture/bpf/book.h"
#include "daemon/capture/bpf/copier-support.h"
#include "daemon/capture/perf/pairing.h"
#include "tests/unit/support/test.h"

#define COPIER_ID 9
#define PERIOD_NS 10000000

static bool can_freeze(const char *release, const char *version)
{
	struct utsname system = {};

	STRING_SET(system.release, release);
	STRING_SET(system.version, version);
	return copier_can_freeze(&system);
}

static void it_is_refused_on_just_the_kernels_that_it_can_freeze(void **state)
{
	static const char *const safe[] = { "5.10.0-30-amd64", "5.15.0-91-generic", "5.18.19", "6.1.36",
					    "6.1.100+",        "6.3.10-arch1",      "6.4.0",   "6.12.1",
					    "6.20.0" };
	static const char *const unsafe[] = { "5.19.0-50-generic", "6.0.12", "6.1.0", "6.1.9",
					      "6.1.35-1",          "6.2.16", "6.3.9" };

	ARRAY_FOREACH(release, safe)
		assert_false(can_freeze(*release, "#1 SMP"));
	ARRAY_FOREACH(release, unsafe)
		assert_true(can_freeze(*release, "#1 SMP"));
	assert_true(can_freeze("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
	assert_false(can_freeze("6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.37-1 (2023-07-03)"));
}

static struct book open_book(void)
{
	_cleanup_close_ int fd = memfd_create("book", MFD_CLOEXEC);
	struct book book;

	assert_ok(ftruncate(fd, sizeof(struct recipe_book)));
	assert_ok(book_open(&book, fd));
	return book;
}

static void processes_whose_slots_collide_are_kept_apart(void **state)
{
	_cleanup_(book_done) struct book book = open_book();
	uint32_t pids[BOOK_PROBES + 1];

	for (uint32_t pid = 1, n = 0; n < ARRAY_SIZE(pids); pid++)
		if (book_slot(pid, 0) == 5)
			pids[n++] = pid;
	for (uint32_t i = 0; i < BOOK_PROBES; i++)
		assert_true(book_add_process(&book, pids[i], i));
	assert_false(book_add_process(&book, pids[BOOK_PROBES], 0));
	assert_true(book_remove_process(&book, pids[0]));
	assert_false(book_remove_process(&book, pids[0]));
	assert_true(book_has_process(&book, pids[1]));
	assert_int_equal(book.n_processes, BOOK_PROBES - 1);
}

static void a_row_of_workers_leaves_a_slot_for_every_other_pid(void **state)
{
	_cleanup_(book_done) struct book book = open_book();

	for (uint32_t pid = 1000; pid < 1000 + BOOK_SLOTS / 8; pid++)
		assert_true(book_add_process(&book, pid, 0));
	for (uint32_t pid = 100000; pid < 100000 + BOOK_SLOTS; pid++)
		assert_true(book_add_process(&book, pid, 0) && book_remove_process(&book, pid));
}

static void a_recipe_that_takes_anothers_place_has_a_new_serial(void **state)
{
	_cleanup_(book_done) struct book book = open_book();
	struct recipe first = {}, other = {};

	assert_int_equal(book_add_recipe(&book, &first), 0);
	for (int index = 1; index < BOOK_RECIPES; index++)
		assert_int_equal(book_add_recipe(&book, &other), index);
	assert_int_equal(book_add_recipe(&book, &other), -ENOSPC);
	book_remove_recipe(&book, 0);
	assert_int_equal(book_add_recipe(&book, &other), 0);
	assert_int_not_equal(other.serial, first.serial);
}

static struct pairing pairing;
static struct counter counter;
static struct cpu_counters cpu = { .copier = { .fd = 3, .id = COPIER_ID }, .counters = { .items = &counter, .n = 1 } };

static int start(void **state)
{
	counter = (struct counter){ .samples_each_period = true };
	return 0;
}

static int stop(void **state)
{
	pairing_done(&pairing);
	return 0;
}

/* It has a copy unless the serial is 0. */
static bool hold(uint64_t id, uint32_t tid, uint64_t count, uint32_t serial)
{
	struct __attribute__((packed)) {
		struct perf_event_header header;
		uint64_t id;
		uint32_t pid, tid;
		uint64_t time_ns, cpu;
		uint32_t size;
		struct copier_record record;
		struct copy_header copy;
	} bytes = {
		.header.type = PERF_RECORD_SAMPLE,
		.id = id,
		.tid = tid,
		.size = sizeof(bytes.record) + (serial != 0 ? sizeof(bytes.copy) : 4),
		.record = { count, PERIOD_NS },
		.copy.serial = serial,
	};

	return pairing_hold(&pairing, &cpu, cursor_over(&bytes, sizeof(bytes)));
}

static uint32_t serial_for(uint32_t tid)
{
	struct pair pair = pairing_take(&pairing, &counter, tid);

	return cursor_u32(&pair.copy);
}

static void a_copy_goes_only_to_the_sample_that_directly_follows_it(void **state)
{
	assert_false(hold(COPIER_ID + 1, 100, 1, 7));
	assert_int_equal(serial_for(100), 0);

	assert_true(hold(COPIER_ID, 100, 1, 7));
	assert_int_equal(serial_for(100), 7);
	assert_int_equal(serial_for(100), 0);

	hold(COPIER_ID, 100, 1, 7);
	assert_int_equal(serial_for(101), 0);

	hold(COPIER_ID, 100, 1, 7);
	pairing_break(&pairing, &cpu);
	assert_int_equal(serial_for(100), 0);

	hold(COPIER_ID, 100, 1, 7);
	hold(COPIER_ID, 100, 1, 0);
	assert_int_equal(pairing_take(&pairing, &counter, 100).copy.left, 0);
}

static uint64_t dropped_before(double n_periods)
{
	hold(COPIER_ID, 100, (uint64_t)(n_periods * PERIOD_NS), 0);
	return pairing_take(&pairing, &counter, 100).n_dropped;
}

static void whole_periods_without_a_sample_count_as_dropped_and_a_late_timer_does_not(void **state)
{
	assert_int_equal(dropped_before(50), 0);
	assert_int_equal(dropped_before(51.001), 0);
	assert_int_equal(dropped_before(54), 2);
	assert_int_equal(dropped_before(57.4), 0);
	assert_int_equal(dropped_before(58), 0);
	/* A full ring has had its own count. */
	pairing_break(&pairing, &cpu);
	assert_int_equal(dropped_before(70), 0);
	counter.samples_each_period = false;
	assert_int_equal(dropped_before(75), 0);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(it_is_refused_on_just_the_kernels_that_it_can_freeze),
	  TEST(processes_whose_slots_collide_are_kept_apart), TEST(a_row_of_workers_leaves_a_slot_for_every_other_pid),
	  TEST(a_recipe_that_takes_anothers_place_has_a_new_serial),
	  TEST(a_copy_goes_only_to_the_sample_that_directly_follows_it),
	  TEST(whole_periods_without_a_sample_count_as_dropped_and_a_late_timer_does_not));
