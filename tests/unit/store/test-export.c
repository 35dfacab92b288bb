#include "tests/unit/support/store-test.h"

#define SECRET_PID 300

static struct byte_vec bytes;
static struct slice slice;

static int append(void *out, const void *data, size_t size)
{
	return byte_vec_append(out, data, size);
}

static void forget(void)
{
	slice_done(&slice);
	slice = (struct slice){};
	byte_vec_done(&bytes);
}

static void export(struct query query)
{
	_cleanup_(slice_writer_done) struct slice_writer writer = { .write = append, .userdata = &bytes };

	forget();
	query.has_all_events = true;
	assert_ok(query_export(&query, &writer, &(struct complaint){}));
	assert_ok(slice_read(cursor_over(bytes.items, bytes.n), &slice, &(struct complaint){}));
}

static uint64_t digest_stack(const struct profile_stack *stack)
{
	const struct profile_task *task = &profile->tasks.items[stack->task];
	const uint32_t texts[] = { task->process_name, task->thread_name, task->unit, task->cgroup,
				   task->parents,      task->uid,         task->cpu,  task->command_line };
	uint64_t sum = pair_key(task->pid, task->tid) + task->merged + task->process_serial * 1000003;

	ARRAY_FOREACH(text, texts)
		sum = hash_text(profile_string(profile, *text), sum);
	for (uint32_t level = 0; level < stack->depth; level++) {
		const struct profile_frame *frame = profile_frame_at(profile, stack, level);

		sum = hash_text(profile_string(profile, profile->functions.items[frame->function].name),
				sum + frame->address);
	}
	return sum;
}

/* Of all that an answer says, in whatever order it says it. */
static uint64_t digest_answer(struct query query)
{
	uint64_t sum = station_ask(station, &query) + 31 * profile->samples_taken;

	VEC_FOREACH(stack, &profile->stacks) {
		sum += digest_stack(stack) * (stack->samples + stack->weight);
		COUNT_FOREACH(count, profile, stack)
			sum += digest_stack(stack) * (count->bucket + 1) * count->samples;
	}
	return sum + profile->coverage.begin_wall_ns + 3 * profile->coverage.duration_ns +
	       5 * profile->coverage.missing_ns;
}

static void work(unsigned short seed[3], unsigned minutes)
{
	for (unsigned i = 0; i < minutes; i++) {
		uint32_t pid = PID + random_below(seed, 2) * (SECRET_PID - PID);

		for (unsigned k = 0; k < 3; k++)
			station_sample(station,
				       (struct made_sample){
					       pid,
					       pid + random_below(seed, 2),
					       (uint16_t)random_below(seed, 4),
					       { 0x110, pid == PID ? 0x200 + 0x100 * random_below(seed, 3) : 0x900 },
					       .cgroup = pid == PID ? "/web.service" : "/vault.service",
				       });
		station_wait(station, 60);
	}
}

/* Through all tiers, two runs, a suspend and memory. Returns the seconds. */
static int64_t live(void)
{
	unsigned short seed[3] = { 1 };

	for (unsigned run = 0; run < 2; run++) {
		start_with_app();
		station_spawn(station, 1, SECRET_PID, "vault", 0);
		work(seed, 20);
		station_suspend(station, DAY_S / 2);
		work(seed, 20);
		if (run == 0) {
			station_stop(station);
			station_wait(station, 3600);
		}
	}
	return (int64_t)(station->wall_ns / NS_PER_S - FIRST_WALL_S);
}

static void a_slice_answers_as_history_does(void **state)
{
	int64_t end_s = live();
	unsigned n_answered = 0;
	const int64_t periods[][2] = {
		{ 0, end_s },           { 310, 1000 }, { 1100, DAY_S / 2 + 1500 }, { end_s - 900, end_s - 95 },
		{ end_s - 200, end_s },
	};

	export(station_query(station, "2d", NULL));
	ARRAY_FOREACH(period, periods)
		for (unsigned variant = 0; variant < 6; variant++) {
			struct query query = station_query(station, wall_time((*period)[0]), wall_time((*period)[1]));
			uint64_t expected;

			query.detail = variant == 0 ? DETAIL_ADDRESSES : DETAIL_THREADS;
			query.has_buckets = variant == 1;
			query.tells_cpus_apart = variant == 2;
			STRING_SET(query.filter.unit, variant == 3 ? "web" : "");
			STRING_SET(query.filter.focus, variant == 4 ? "f[39]" : "");
			query.filter.pids = (struct id_list){ { 1 }, variant == 5 };
			query.filter.children = variant == 5;
			expected = digest_answer(query);
			n_answered += profile->stacks.n > 0;
			query.slice = &slice;
			assert_int_equal(digest_answer(query), expected);
		}
	assert_in_range(n_answered, 27, 30);
	forget();
}

static bool slice_has(const char *text)
{
	bool has_it = false;

	VEC_FOREACH(part, &slice.parts) {
		_cleanup_(columns_done) struct columns columns = {};
		const struct byte_vec *strings = &columns.streams[0];

		assert_ok(columns_unpack(part->tasks, &columns));
		assert_ok(columns_unpack(part->code, &columns));
		has_it |= strings->n > 0 && memmem(strings->items, strings->n, text, strlen(text));
	}
	return has_it;
}

static void a_slice_has_nothing_of_what_was_filtered_out(void **state)
{
	struct query query;

	live();
	query = station_query(station, "2d", NULL);
	export(query);
	assert_true(slice_has("vault") && slice_has("f9") && slice_has("f3"));
	STRING_SET(query.filter.unit, "web");
	export(query);
	assert_true(!slice_has("vault") && !slice_has("f9") && slice_has("f3"));
	STRING_SET(query.filter.ignore, "f3");
	export(query);
	assert_true(!slice_has("f3") && slice_has("f2"));
	assert_string_equal(slice.head.coverage.selection, "--unit web --ignore f3");
	forget();
}

static void every_cut_and_every_changed_byte_is_refused(void **state)
{
	start_with_app();
	run(PID, 5);
	export(station_query(station, "1h", NULL));
	for (size_t i = SLICE_MAGIC_SIZE; i < bytes.n; i++) {
		_cleanup_(slice_done) struct slice cut = {}, changed = {};
		struct complaint why;

		assert_int_equal(slice_read(cursor_over(bytes.items, i), &cut, &why), -EINVAL);
		assert_contains(why.text, "cut short");
		bytes.items[i] ^= 0x10;
		assert_int_equal(slice_read(cursor_over(bytes.items, bytes.n), &changed, &why), -EINVAL);
		bytes.items[i] ^= 0x10;
	}
	forget();
}

/* A file sets the length of its steps, and an export asks for an hour's number of them. */
static void a_step_beyond_the_block_begins_at_its_end_however_long_steps_are(void **state)
{
	for (uint64_t step_s = 1; step_s <= UINT32_MAX; step_s += step_s / 64 + 1) {
		struct block_times times = { step_s * NS_PER_S, 2 * step_s * NS_PER_S, 0, (uint32_t)step_s };

		assert_int_equal(block_step_begin(&times, 0), times.begin_at);
		assert_int_equal(block_step_begin(&times, 3600), times.end_at);
	}
}

RUN_TESTS(TEST(a_slice_answers_as_history_does), TEST(a_slice_has_nothing_of_what_was_filtered_out),
	  TEST(every_cut_and_every_changed_byte_is_refused),
	  TEST(a_step_beyond_the_block_begins_at_its_end_however_long_steps_are));
