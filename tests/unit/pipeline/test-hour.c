/* A seeded simulation: the whole loop, with the real source of counters on a fake kernel, lives through an hour of
 * losses, reloads, recording sessions and helpers' deaths. Every sample must be accounted for, in the store too, and
 * none may get another program's name. */

#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/sources/table.h"
#include "tests/unit/support/fake-kernel.h"
#include "tests/unit/support/made-sample.h"
#include "tests/unit/support/scratch.h"
#include "tests/unit/support/sysfs.h"
#include "tests/unit/support/testbed.h"

#define TICK_NS (25 * NS_PER_MS)
#define TICKS_PER_S 40
#define N_PIDS 12
#define FIRST_PID 1000
#define N_PROGRAMS 5
#define CODE_START 0x400000

/* All processes have their program at one address. Program N runs only its function at 0x(N+1)00, so a sample's own
 * address tells which program it must be of. */
static struct world {
	unsigned short seed[3];
	unsigned programs[N_PIDS];
	char directory[PATH_MAX], config_path[PATH_MAX + 16];
	struct fake_kernel *kernel;

	uint64_t n_fired, n_dropped; /* by history's counters */
	unsigned n_deaths, n_sessions;
	struct session *session;
	uint64_t n_fired_for_session;
	bool has_thread_ended;
} world;

static struct testbed bed;
static struct writer writer;

static bool one_in(uint32_t n)
{
	return random_below(world.seed, n) == 0;
}

static unsigned random_cpu(void)
{
	static const unsigned cpus[] = { 0, 3, 9 };

	return cpus[random_below(world.seed, ARRAY_SIZE(cpus))];
}

/* No two records have the same time, and each is after the last pass. */
static uint64_t next_time_ns(void)
{
	fake_clock_advance(&bed.loop.clock, 1);
	return bed.loop.clock.monotonic_ns;
}

/* The kernel */

static void write_side_band(uint32_t type, uint16_t misc, const void *body, size_t size)
{
	uint64_t time_ns = next_time_ns();
	unsigned cpu = random_cpu();

	ARRAY_FOREACH(event, world.kernel->events)
		if (event->enabled && event->cpu == cpu && event->attr.mmap2 && event->attr.sample_id_all)
			fake_kernel_write(world.kernel, event, type, misc, time_ns, body, size);
}

static void exec_program(unsigned index)
{
	unsigned program = random_below(world.seed, N_PROGRAMS);
	uint64_t ids = IDS(FIRST_PID + index, FIRST_PID + index);
	struct {
		uint64_t ids;
		char name[16];
	} exec = { .ids = ids };
	struct {
		uint64_t ids, start, size, offset, device, inode, generation, protection;
		char path[16];
	} map = { ids, CODE_START, MIB, 0, 1, 1 + program, 0, PROT_EXEC, "" };

	world.programs[index] = program;
	snprintf(exec.name, sizeof(exec.name), "p%u", program);
	snprintf(map.path, sizeof(map.path), "/bin/p%u", program);
	write_side_band(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, &exec, sizeof(exec));
	write_side_band(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, &map, sizeof(map));
}

static bool is_sessions(const struct fake_event *event)
{
	return event->attr.sample_period < 2 * NS_PER_MS;
}

static void fire(void)
{
	unsigned index = random_below(world.seed, N_PIDS), cpu = random_cpu();
	uint64_t time_ns = next_time_ns(), ip = CODE_START + 0x100 * (world.programs[index] + 1);

	ARRAY_FOREACH(event, world.kernel->events) {
		/* It ends with an empty call chain, no registers, no stack and perhaps a cgroup. */
		uint64_t body[] = {
			event->id, ip, IDS(FIRST_PID + index, FIRST_PID + index), time_ns, cpu, 0, 0, 0, 7
		};
		size_t size = sizeof(body) - (event->attr.sample_type & PERF_SAMPLE_CGROUP ? 0 : sizeof(*body));
		bool is_written;

		if (!event->enabled || event->cpu != cpu || !(event->attr.sample_type & PERF_SAMPLE_IP))
			continue;
		is_written = fake_kernel_write(world.kernel, event, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, time_ns,
					       body, size);
		if (is_sessions(event)) {
			world.n_fired_for_session++;
		} else {
			world.n_fired++;
			world.n_dropped += !is_written;
		}
	}
}

/* The helpers */

static void answer_process(const struct letter *letter)
{
	_cleanup_(byte_vec_done) struct byte_vec snapshot = {};
	struct cursor body = letter_cursor(letter);
	struct snapshot_header header = { .pid = cursor_u32(&body), .read_begin_ns = next_time_ns() };
	unsigned program = world.programs[header.pid - FIRST_PID];
	char name[16], maps[128];

	header.depth = cursor_u32(&body);
	header.read_end_ns = next_time_ns();
	snprintf(name, sizeof(name), "p%u", program);
	snprintf(maps, sizeof(maps), "400000-500000 r-xp 00000000 01:00 %u /bin/p%u\n", 1 + program, program);
	put_made_up_snapshot(header, name, maps, &snapshot);
	fake_helpers_answer(&bed.helpers, letter, (struct parcel){ .head = snapshot.items, .head_size = snapshot.n });
}

static void answer_counter(const struct letter *letter)
{
	const struct counter_request *request = (const void *)letter->body.items;
	int fd = perf_host_open(&bed.host.perf, &request->attr, (unsigned)request->cpu, -1);
	struct delivery answer = { letter->type, letter->id, cursor_over(&(int32_t){ 0 }, sizeof(int32_t)), fd, false };

	requests_take_answer(bed.helpers.requests, HELPER_OPENER, &answer);
	assert_int_equal(answer.fd, -1);
}

static void kill_helper(enum helper helper)
{
	testbed_kill(&bed, helper);
	world.n_deaths++;
}

static bool answer(struct testbed *unused, const struct letter *letter)
{
	uint32_t pids[N_PIDS];

	if (letter->type == MESSAGE_READ_PROCESS) {
		answer_process(letter);
	} else if (letter->type == MESSAGE_OPEN_COUNTER) {
		answer_counter(letter);
	} else if (letter->type == MESSAGE_LIST_PIDS) {
		for (uint32_t i = 0; i < N_PIDS; i++)
			pids[i] = FIRST_PID + i;
		fake_helpers_answer(&bed.helpers, letter, PARCEL_OF(&pids));
	} else if (letter->type == MESSAGE_STORE_WRITE && bed.pipeline.stop.begin_ns == 0 && one_in(40)) {
		/* Half of the time the batch is stored, and only the answer is lost. */
		if (one_in(2))
			assert_ok(writer_write(&writer, letter_cursor(letter)));
		kill_helper(HELPER_WRITER);
	} else if (letter->type == MESSAGE_JOB && one_in(10)) {
		kill_helper(letter->helper);
	} else {
		return false;
	}
	return true;
}

/* The host */

static size_t lockable_bytes(void *userdata)
{
	return SIZE_MAX;
}

static int run_at_once(void *userdata, void (*run)(void *argument), void *argument)
{
	run(argument);
	world.has_thread_ended = true;
	return 0;
}

static int have_no_notices(void *userdata)
{
	return -EPERM;
}

/* The administrator */

static void write_config(bool is_valid)
{
	_cleanup_(fclosep) FILE *file = must(fopen(world.config_path, "w"));

	fprintf(file, "StateDirectory=%s\nRingSize=128K\nCPUBudget=off\nFrequency=%u\nEvent=%s\n%s", world.directory,
		20 + random_below(world.seed, 100), one_in(3) ? "task-clock" : "cpu-clock", is_valid ? "" : "Typo=1\n");
}

static void on_session_started(void *userdata, int error)
{
	assert_ok(error);
}

static void begin_session(void)
{
	struct session_settings settings = {
		.filter = &(struct filter){}, .frequency = 999, .client = 1, .on_started = on_session_started
	};
	struct complaint why;

	world.n_fired_for_session = 0;
	assert_ok(session_new(&bed.pipeline, &settings, &world.session, &why));
}

/* Returns how many samples have their function's name. */
static uint64_t check_names(const struct profile *profile)
{
	uint64_t n_named = 0;

	VEC_FOREACH(stack, &profile->stacks) {
		const struct profile_function *function =
			&profile->functions.items[profile_function_at(profile, stack, 0)];
		const char *process = profile_string(profile, profile->tasks.items[stack->task].process_name);
		const char *name = profile_name_at(profile, stack, 0);
		char path[16];

		if (*name != 'f')
			continue;
		snprintf(path, sizeof(path), "/bin/p%c", name[1] - 1);
		assert_string_equal(profile_string(profile, profile->images.items[function->image].path), path);
		assert_string_equal(process, path_name(path));
		n_named += stack->samples;
	}
	return n_named;
}

static void end_session(void)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct session *session = world.session;

	if (session->state == SESSION_SAMPLING) {
		pass_run(&bed.pipeline);
		session_stop(session);
		recorder_retry(&session->recorder, FOREVER_NS);
		profile = testbed_ask(&bed, session, "");
		assert_int_equal(profile_sum(&profile).samples + profile.samples_lost, world.n_fired_for_session);
		check_names(&profile);
		world.n_sessions++;
	}
	session_free(TAKE_PTR(world.session));
}

static void live_one_tick(void)
{
	fire();
	if (one_in(TICKS_PER_S))
		exec_program(random_below(world.seed, N_PIDS));
	/* Bursts overflow the rings. */
	if (one_in(300 * TICKS_PER_S))
		for (int i = 0; i < 7000; i++)
			fire();
	if (one_in(300 * TICKS_PER_S))
		for (int i = 0; i < 1000; i++)
			exec_program(random_below(world.seed, N_PIDS));
	if (one_in(100 * TICKS_PER_S)) {
		write_config(!one_in(4));
		pipeline_reload(&bed.pipeline);
	}
	if (one_in(200 * TICKS_PER_S) && !world.session)
		begin_session();
	else if (world.session && one_in(5 * TICKS_PER_S))
		end_session();

	/* Now and then a helper is slow, or dies with nothing to do. */
	if (bed.silent_helpers ? one_in(2 * TICKS_PER_S) : one_in(30 * TICKS_PER_S))
		bed.silent_helpers = bed.silent_helpers ? 0 : 1U << random_below(world.seed, HELPER_DOWNLOADER);
	if (one_in(200 * TICKS_PER_S))
		kill_helper(one_in(2) ? HELPER_WRITER : HELPER_NAMER);

	if (world.has_thread_ended) {
		world.has_thread_ended = false;
		event_base_loop(bed.loop.loop.base, EVLOOP_NONBLOCK);
	}
	testbed_run_for(&bed, TICK_NS);
}

static void start_run(uint64_t now_ns)
{
	static char *argv[] = { "profd", "--config", world.config_path, NULL };
	struct config *config;

	write_config(true);
	assert_ok(config_load(3, argv, &config));
	testbed_init(&bed, now_ns, FIRST_WALL_S * NS_PER_S + now_ns);
	bed.loop.loop.base = must(event_base_new());
	bed.writer = &writer;
	bed.answer = answer;
	bed.host.sysfs = hybrid_machine()->sysfs;
	bed.host.perf = fake_kernel_host(world.kernel);
	bed.host.lockable_bytes = lockable_bytes;
	bed.host.run_in_thread = run_at_once;
	bed.host.open_device_notices = have_no_notices;
	bed.host.open_owner_notices = have_no_notices;
	world.kernel->clock = bed.loop.loop.clock;
	assert_ok(testbed_start(&bed, config, source_table));
	testbed_settle(&bed);
}

static void end_run(void)
{
	bed.silent_helpers = 0;
	testbed_stop(&bed);
	testbed_done(&bed);
	event_base_free(bed.loop.loop.base);
}

static void live_one_hour(unsigned short seed)
{
	uint64_t n_stored = 0, n_lost = 0, n_named = 0;
	struct history_totals totals;
	unsigned n_reloads[2];
	size_t n_gaps;

	print_message("# Seed %u\n", seed);
	world = (struct world){ .seed = { seed }, .kernel = fake_kernel_new() };
	scratch_make(world.directory);
	snprintf(world.config_path, sizeof(world.config_path), "%s/profd.conf", world.directory);
	start_run(100 * NS_PER_S);
	/* When a reload changes the events, the first 10 ms of a second have neither set, so no tick falls there. */
	testbed_run_for(&bed, 12 * NS_PER_MS);
	for (unsigned tick = 0; tick < 3600 * TICKS_PER_S; tick++)
		live_one_tick();
	if (world.session)
		end_session();

	bed.silent_helpers = 0;
	testbed_run_for(&bed, 10 * NS_PER_S);
	totals = history_totals(&bed.pipeline.recorder.history, ALL_EVENTS);
	assert_int_equal(totals.lost, world.n_dropped);
	assert_int_equal(totals.samples, world.n_fired - world.n_dropped);
	n_gaps = machine_counts(bed.pipeline.model.machine).gaps;
	memcpy(n_reloads, bed.n_reloads, sizeof(n_reloads));
	end_run();

	/* The next run has only the store. */
	start_run(4000 * NS_PER_S);
	for (int i = 0; i < 2; i++) {
		_cleanup_(profile_done) struct profile profile =
			testbed_ask(&bed, NULL, i ? "task-clock" : "cpu-clock");

		n_stored += profile_sum(&profile).samples;
		n_lost += profile.samples_lost;
		n_named += check_names(&profile);
	}
	end_run();
	print_message("# %" PRIu64 " samples, %" PRIu64 " named, %" PRIu64
		      " lost; %zu gaps, %u + %u reloads, %u sessions, %u deaths\n",
		      n_stored, n_named, n_lost, n_gaps, n_reloads[true], n_reloads[false], world.n_sessions,
		      world.n_deaths);
	assert_int_equal(n_stored, totals.samples);
	assert_int_equal(n_lost, totals.lost);
	assert_true(n_named > n_stored / 100 * 95);
	/* The hour had some of everything. */
	assert_true(n_lost > 0 && n_gaps > 0 && n_reloads[false] > 0 && n_reloads[true] > 10);
	assert_true(world.n_sessions > 3 && world.n_deaths > 20);
	fake_kernel_free(world.kernel);
	scratch_remove(world.directory);
}

static void ignore_message(int priority, const char *message)
{
}

static void an_hour_of_losses_reloads_and_deaths_loses_no_count_and_invents_no_name(void **state)
{
	const char *chosen = getenv("SEED");

	log_set_sink(ignore_message);
	if (chosen)
		live_one_hour((unsigned short)strtoul(chosen, NULL, 10));
	for (unsigned short seed = 1; !chosen && seed <= FEWER_IF_SANITIZED(3, 1); seed++)
		live_one_hour(seed);
}

RUN_TESTS(TEST(an_hour_of_losses_reloads_and_deaths_loses_no_count_and_invents_no_name));
