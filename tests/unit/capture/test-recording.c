#include <inttypes.h>
#include <zstd.h>

#include "common/clock.h"
#include "daemon/capture/recording/recording.h"
#include "tests/unit/support/made-sample.h"
#include "tests/unit/support/test.h"

#define PID 100
#define KERNEL UINT64_C(0xffffffff81000000)
#define ANY (-1ULL)

/* The recording is made in the form that perf writes to a pipe. */
static struct byte_vec made, transcript;
static struct recording recording;
static struct event_list events;
static struct complaint why;
static ZSTD_CCtx *compressor;

static void put(struct cursor bytes)
{
	assert_ok(byte_vec_append(&made, (const char *)bytes.at, bytes.left));
}

static int start(void **state)
{
	put(cursor_over("PERFILE2", 8));
	put(cursor_over(&(uint64_t){ RECORDING_PREFIX_SIZE }, sizeof(uint64_t)));
	recording_init(&recording, &events);
	compressor = must(ZSTD_createCCtx());
	return 0;
}

static int stop(void **state)
{
	ZSTD_freeCCtx(compressor);
	recording_done(&recording);
	byte_vec_done(&made);
	byte_vec_done(&transcript);
	return 0;
}

static void put_record(uint32_t type, const void *first, size_t first_size, const void *rest, size_t rest_size)
{
	uint64_t header = RECORD_HEADER(type, 0, sizeof(header) + first_size + rest_size);

	put(cursor_over(&header, sizeof(header)));
	put(cursor_over(first, first_size));
	put(cursor_over(rest, rest_size));
}

static void put_event(uint64_t id, const char *name, struct perf_event_attr attr)
{
	attr.size = sizeof(attr);
	attr.sample_type |= BASIC_FIELDS;
	attr.sample_period = 1000;
	attr.sample_id_all = true;
	put_record(TOOL_RECORD_ATTR, &attr, sizeof(attr), &id, sizeof(id));
	put_record(TOOL_RECORD_EVENT_UPDATE, (uint64_t[]){ 2, id }, 2 * sizeof(uint64_t), name, strlen(name) + 1);
}

/* As perf does it: one stream that is flushed and never ended. */
static void put_compressed(uint32_t type, struct cursor bytes)
{
	static char packed[60000];
	ZSTD_inBuffer in = { bytes.at, bytes.left, 0 };
	ZSTD_outBuffer out = { packed, sizeof(packed), 0 };

	assert_int_equal(ZSTD_compressStream2(compressor, &out, &in, ZSTD_e_flush), 0);
	if (type == TOOL_RECORD_COMPRESSED)
		put_record(type, packed, out.pos, NULL, 0);
	else
		put_record(type, &(uint64_t){ out.pos }, sizeof(uint64_t), packed, roundup(out.pos, 8));
}

static int read_in_pieces(size_t piece_size)
{
	for (struct cursor rest = cursor_over(made.items, made.n); rest.left > 0;) {
		int r = recording_read_piece(&recording, cursor_take(&rest, MIN(rest.left, piece_size)), &why);

		if (r < 0)
			return r;
	}
	return recording_end_pieces(&recording, &why);
}

static void transcribe(const char *format, uint64_t value)
{
	char text[32];

	assert_ok(byte_vec_append(&transcript, text, (size_t)snprintf(text, sizeof(text), format, value)));
}

static void transcribe_sample(void *userdata, const struct record *record)
{
	struct sample sample = record->sample;
	struct sample_weight weight;

	if (record->type != RECORD_SAMPLE)
		return;
	cursor_copy(&sample.weights, &weight, sizeof(weight));
	transcribe("e%" PRIu64, weight.event);
	transcribe("=%" PRIu64, weight.weight);
	while (sample.user_chain.left > 0)
		transcribe(",chain:%" PRIx64, cursor_u64(&sample.user_chain));
	while (sample.stack.left > 0)
		transcribe(",stack:%" PRIx64, cursor_u64(&sample.stack));
	if (sample.cgroup_id != 0)
		transcribe(",cgroup:%" PRIu64, sample.cgroup_id);
	transcribe(sample.kernel_chain_cut ? ",cut " : " ", 0);
}

static const char *play(void)
{
	assert_ok(read_in_pieces(7));
	while (recording_play(&recording, &(struct record_sink){ .take = transcribe_sample }))
		continue;
	assert_int_equal(recording.n_malformed, 0);
	assert_ok(byte_vec_push(&transcript, '\0'));
	return transcript.items;
}

static void a_time_that_history_cannot_hold_is_malformed_but_the_wall_clocks_is_not(void **state)
{
	const uint64_t wall_ns = 1798200000 * NS_PER_S;
	const uint64_t times_ns[] = { wall_ns + 5, UINT64_MAX, NS_PER_S << 32, wall_ns };

	put_event(1, "cycles", (struct perf_event_attr){});
	ARRAY_FOREACH(time_ns, times_ns)
		put(USER_SAMPLE(1, 0x1000, IDS(PID, PID), *time_ns));
	assert_ok(read_in_pieces(SIZE_MAX));
	assert_int_equal(recording.index.n, 2);
	assert_int_equal(recording.n_malformed, 2);
	assert_int_equal(recording.begin_ns, wall_ns);
	assert_int_equal(recording.end_ns, wall_ns + 6);
}

static void only_the_same_event_on_different_kinds_of_core_is_one(void **state)
{
	const uint64_t core = UINT64_C(4) << 32, atom = UINT64_C(10) << 32;
	const char *const expected[] = {
		"cycles",           "cpu_core/instructions/", "mem-loads", "uncore_imc_0/reads/", "uncore_imc_1/reads/",
		"cpu_atom/cycles/u"
	};

	put_event(1, "cpu_atom/cycles/P", (struct perf_event_attr){ .config = atom });
	put_event(2, "cpu_core/instructions/", (struct perf_event_attr){ .config = core | 1 });
	put_event(3, "cpu_core/cycles/P", (struct perf_event_attr){ .config = core });
	put_event(4, "cpu_core/mem-loads,period=1000/", (struct perf_event_attr){ .type = 4, .config = 0x1cd });
	put_event(5, "cpu_atom/mem-loads:p/", (struct perf_event_attr){ .type = 10, .config = 0x5d0 });
	put_event(6, "uncore_imc_0/reads/", (struct perf_event_attr){ .type = 20 });
	put_event(7, "uncore_imc_1/reads/", (struct perf_event_attr){ .type = 21 });
	put_event(8, "cpu_atom/cycles/u", (struct perf_event_attr){ .config = atom, .exclude_kernel = true });
	for (uint64_t id = 1; id <= 5; id++)
		put(USER_SAMPLE(id, 0x1000, IDS(PID, PID), id));
	assert_string_equal(play(), "e0=1000 e1=1000 e0=1000 e2=1000 e2=1000 ");
	assert_int_equal(events.n, ARRAY_SIZE(expected));
	for (size_t i = 0; i < events.n; i++)
		assert_string_equal(events.events[i].name, expected[i]);
}

static void a_counter_for_one_thread_on_one_cpu_is_not_scaled_by_the_threads_time_elsewhere(void **state)
{
	const struct perf_event_attr attr = {
		.sample_type = PERF_SAMPLE_READ,
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
	};

	for (uint64_t id = 1; id <= 4; id++) {
		put_event(id, "cycles", attr);
		put(USER_SAMPLE(id, 0x1000, IDS(PID, PID), id, 1000, 3 * NS_PER_MS, NS_PER_MS));
	}
	/* Each is an id, a ring, a CPU and a thread. Nothing is known of the fourth. */
	put(MADE_RECORD(TOOL_RECORD_ID_INDEX, 0, 3, 1, 0, 0, ANY, 2, 0, ANY, PID, 3, 0, 0, PID));
	assert_string_equal(play(), "e0=3000 e1=3000 e2=1000 e3=1000 ");
}

static void branches_have_counters_if_another_event_of_the_group_asks_for_them(void **state)
{
	const uint32_t groups[] = { 1, 4, 0, 0, 2 }; /* one, with a name of four zeroes, from event 0, of two events */
	const struct perf_event_attr plain = { .sample_type = PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_CGROUP };

	put_event(1, "cycles", plain);
	put_event(2, "misses", (struct perf_event_attr){ .branch_sample_type = BRANCH_HAS_COUNTERS });
	put_event(3, "outside", plain);
	put_record(TOOL_RECORD_FEATURE, &(uint64_t){ 17 }, sizeof(uint64_t), groups, sizeof(groups));
	put(USER_SAMPLE(1, 0x1000, IDS(PID, PID), 1, 1, 0xa, 0xb, 0, 99, 7));
	put(USER_SAMPLE(3, 0x1000, IDS(PID, PID), 2, 1, 0xa, 0xb, 0, 8));
	assert_string_equal(play(), "e0=1000,cgroup:7 e2=1000,cgroup:8 ");
}

static void put_command(uint32_t n_arguments, const char *argument)
{
	_cleanup_(byte_vec_done) struct byte_vec section = {};

	assert_ok(byte_vec_append(&section, (const char *)&n_arguments, sizeof(n_arguments)));
	for (uint32_t i = 0; i < n_arguments; i++) {
		char padded[8];

		/* The second is empty. */
		STRING_SET(padded, i == 1 ? "" : argument);
		assert_ok(byte_vec_append(&section, (const char *)&(uint32_t){ sizeof(padded) }, sizeof(uint32_t)));
		assert_ok(byte_vec_append(&section, padded, sizeof(padded)));
	}
	put_event(1, "cycles", (struct perf_event_attr){});
	put_record(TOOL_RECORD_FEATURE, &(uint64_t){ 11 }, sizeof(uint64_t), section.items, section.n);
}

static void perfs_arguments_are_kept_whole_or_not_at_all(void **state)
{
	put_command(3, "java");
	assert_ok(read_in_pieces(SIZE_MAX));
	assert_memory_equal(recording.header.origin.command, "java\0java\0", 11);

	stop(state);
	start(state);
	put_command(513, "1234567");
	assert_ok(read_in_pieces(SIZE_MAX));
	assert_string_equal(recording.header.origin.command, "");
}

static void put_deferring_sample(uint32_t tid, uint64_t time_ns, uint64_t cookie)
{
	put(KERNEL_SAMPLE(1, KERNEL, IDS(PID, tid), time_ns, 4, PERF_CONTEXT_KERNEL, KERNEL, CONTEXT_USER_DEFERRED,
			  cookie));
}

static void put_deferred_chain(uint32_t tid, uint64_t time_ns, uint64_t cookie, uint64_t address)
{
	put(MADE_RECORD(RECORD_DEFERRED_CHAIN, 0, cookie, 1, address, IDS(PID, tid), time_ns, 1));
}

static void a_deferred_chain_goes_to_all_samples_of_its_cookie_and_thread(void **state)
{
	put_event(1, "cycles", (struct perf_event_attr){ .sample_type = PERF_SAMPLE_CALLCHAIN });
	/* The thread has moved to a CPU whose ring was read first. */
	put_deferred_chain(101, 9, 0x11, 0xa);
	put_deferring_sample(101, 1, 0x11);
	put_deferring_sample(102, 2, 0x22);
	put_deferring_sample(101, 3, 0x11);
	put_deferring_sample(103, 4, 0x11);
	put_deferred_chain(102, 5, 0x22, 0xb);
	assert_string_equal(play(), "e0=1000,chain:a e0=1000,chain:b e0=1000,chain:a e0=1000,cut ");
}

static void a_chain_that_was_deferred_past_an_exec_is_not_the_old_programs(void **state)
{
	put_event(1, "cycles", (struct perf_event_attr){ .sample_type = PERF_SAMPLE_CALLCHAIN });
	put_deferring_sample(PID, 1, 0x11);
	put(MADE_RECORD(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, IDS(PID, PID), 'x', IDS(PID, PID), 2, 1));
	put_deferring_sample(PID, 3, 0x11);
	put_deferred_chain(PID, 4, 0x11, 0xa);
	assert_string_equal(play(), "e0=1000,cut e0=1000,chain:a ");
}

static void put_event_with_stacks(void)
{
	put_event(1, "cycles", (struct perf_event_attr){ .sample_type = PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CGROUP });
}

/* Of 32 KiB, with the time in the first word of its stack. Valid until the next call. */
static struct cursor large_sample(uint64_t time_ns, uint64_t n_used)
{
	static uint64_t words[4096];
	const uint64_t first[] = { RECORD_HEADER(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof(words)),
				   1,
				   0x1000,
				   IDS(PID, PID),
				   time_ns,
				   sizeof(words) - 8 * sizeof(uint64_t),
				   time_ns };

	memcpy(words, first, sizeof(first));
	words[ARRAY_SIZE(words) - 2] = n_used;
	words[ARRAY_SIZE(words) - 1] = 7;
	return cursor_over(words, sizeof(words));
}

static void compressed_records_may_straddle_and_are_held_without_their_unused_room(void **state)
{
	struct cursor sample = large_sample(0xb, 16);

	put_event_with_stacks();
	put_compressed(TOOL_RECORD_COMPRESSED, cursor_take(&sample, 3));
	put(MADE_RECORD(TOOL_RECORD_TRACING_DATA, 0, 8));
	put(cursor_over("tracing.", 8));
	put_compressed(TOOL_RECORD_COMPRESSED_2, cursor_take(&sample, 1000));
	put_compressed(TOOL_RECORD_COMPRESSED, sample);
	put_compressed(TOOL_RECORD_COMPRESSED_2, large_sample(0xa, 8));
	put(large_sample(0xc, 0));
	assert_string_equal(play(), "e0=1000,stack:a,cgroup:7 e0=1000,stack:b,stack:0,cgroup:7 e0=1000,cgroup:7 ");
	assert_in_range(recording.held.n, 1, 256);
}

static void a_decompression_bomb_is_refused_before_its_end(void **state)
{
	/* Every byte is 8, which makes a run of valid records of 2,056 bytes. */
	const size_t size = 64 * MIB;
	_cleanup_free_ char *bytes = must(malloc(size));

	memset(bytes, 8, size);
	put_event_with_stacks();
	put_compressed(TOOL_RECORD_COMPRESSED, cursor_over(bytes, size));
	assert_int_equal(read_in_pieces(SIZE_MAX), -EINVAL);
	assert_contains(why.text, "more than 8192 times its size");
	assert_in_range(recording.decompression.n_bytes_out, 1, size / 2);
}

static void more_than_fits_in_memory_is_refused_with_the_remedy(void **state)
{
	put_event_with_stacks();
	for (uint64_t i = 1; i <= 100; i++)
		put_compressed(TOOL_RECORD_COMPRESSED_2, large_sample(i, 32000));
	recording.memory_max = MIB;
	assert_int_equal(read_in_pieces(SIZE_MAX), -EINVAL);
	assert_contains(why.text, "more than 1 MiB of memory");
	assert_contains(why.text, "Record without -z");
	assert_in_range(recording.held.n, MIB / 2, MIB + 32 * KIB);
}

static void damage_in_compressed_data_is_refused(void **state)
{
	put_event_with_stacks();
	put(MADE_RECORD(TOOL_RECORD_COMPRESSED, 0, 0x1234567812345678));
	assert_int_equal(read_in_pieces(SIZE_MAX), -EINVAL);
	assert_contains(why.text, "cannot be decompressed");
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(a_time_that_history_cannot_hold_is_malformed_but_the_wall_clocks_is_not),
	  TEST(only_the_same_event_on_different_kinds_of_core_is_one),
	  TEST(a_counter_for_one_thread_on_one_cpu_is_not_scaled_by_the_threads_time_elsewhere),
	  TEST(branches_have_counters_if_another_event_of_the_group_asks_for_them),
	  TEST(perfs_arguments_are_kept_whole_or_not_at_all),
	  TEST(a_deferred_chain_goes_to_all_samples_of_its_cookie_and_thread),
	  TEST(a_chain_that_was_deferred_past_an_exec_is_not_the_old_programs),
	  TEST(compressed_records_may_straddle_and_are_held_without_their_unused_room),
	  TEST(a_decompression_bomb_is_refused_before_its_end),
	  TEST(more_than_fits_in_memory_is_refused_with_the_remedy), TEST(damage_in_compressed_data_is_refused));
