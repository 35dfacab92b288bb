/* This program holds the toy runtime's interpreter, and samples itself through the real pipeline, unwinder and symbol
 * readers, with nothing changed but the table of runtimes. */

#include <asm/perf_regs.h>
#include <fcntl.h>
#include <ucontext.h>

#include "common/io.h"
#include "daemon/capture/maps-line.h"
#include "daemon/runtime/runtime.h"
#include "tests/unit/support/test.h"
#include "tests/unit/support/testbed.h"

#define PID 100
#define CALL_MAGIC UINT64_C(0x746f792063616c6c)

/* Each keeps a native frame of its own, with its variables in it. */
#define FRAME __attribute__((noinline, no_sanitize("address")))
#define KEEP_IN_MEMORY(array) __asm__ volatile("" : : "r"(array) : "memory")
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

extern const struct runtime runtime_toy;
extern void *__libc_stack_end; /* NOLINT(bugprone-reserved-identifier) */

const struct runtime *const runtime_table[] = { &runtime_toy, NULL };

static struct testbed bed;
static struct u32_vec open_fds;
static uint64_t registers[PERF_REG_X86_64_MAX], stack_words[8192];
static size_t stack_size;
static volatile int effect;

void toy_interpret(void (*function)(void), void (*body)(void));

FRAME void toy_interpret(void (*function)(void), void (*body)(void))
{
	uint64_t call[2] = { CALL_MAGIC, (uintptr_t)function };

	KEEP_IN_MEMORY(call);
	body();
	call[0] = 0;
	KEEP_IN_MEMORY(call);
}

/* These never run. They stand for the toy's functions. */
static void toy_outer(void)
{
	effect = 1;
}

static void toy_inner(void)
{
	effect = 2;
}

/* As the kernel does. */
FRAME static void take_sample(void)
{
	static ucontext_t context;
	const greg_t *now = context.uc_mcontext.gregs;
	const volatile uint64_t *word;

	getcontext(&context);
	registers[PERF_REG_X86_IP] = (uint64_t)now[REG_RIP];
	registers[PERF_REG_X86_SP] = (uint64_t)now[REG_RSP];
	registers[PERF_REG_X86_BP] = (uint64_t)now[REG_RBP];
	registers[PERF_REG_X86_BX] = (uint64_t)now[REG_RBX];
	word = (const uint64_t *)now[REG_RSP];
	stack_size = MIN((size_t)((char *)__libc_stack_end - (const char *)word), sizeof(stack_words)) / 8 * 8;
	for (size_t i = 0; i < stack_size / 8; i++)
		stack_words[i] = word[i];
}

FRAME static void native_extension(void)
{
	toy_interpret(toy_inner, take_sample);
	NO_TAIL_CALL();
}

FRAME static void run_toy_program(void)
{
	toy_interpret(toy_outer, native_extension);
	NO_TAIL_CALL();
}

static int find_file(struct testbed *unused, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0)
		assert_ok(u32_vec_push(&open_fds, (uint32_t)fd));
	return fd;
}

static int start(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec maps = {};
	struct record record = { .type = RECORD_MAP, .pid = PID, .tid = PID };

	testbed_init(&bed, 100 * NS_PER_S, FIRST_WALL_S * NS_PER_S);
	bed.find_file = find_file;
	assert_ok(testbed_start(&bed, testbed_config(), (const struct source_kind *[]){ &source_made, NULL }));
	testbed_put(&bed, (struct record){ .type = RECORD_EXEC, .pid = PID, .tid = PID, .name = "toy" });
	assert_ok(read_file_at(AT_FDCWD, "/proc/self/maps", MIB, &maps));
	assert_ok(byte_vec_push(&maps, '\0'));
	for (char *rest = maps.items; rest;)
		if (maps_parse_line(strsep(&rest, "\n"), &record.map) > 0 && *record.map.path == '/')
			testbed_put(&bed, record);
	return 0;
}

static int stop(void **state)
{
	testbed_done(&bed);
	VEC_FOREACH(fd, &open_fds)
		close((int)*fd);
	u32_vec_done(&open_fds);
	return 0;
}

static void put_sample(void)
{
	struct sample_weight weight = { 0, 1 };
	struct sample sample = {
		.ip = registers[PERF_REG_X86_IP],
		.registers_abi = PERF_SAMPLE_REGS_ABI_64,
		.registers_mask = (UINT64_C(1) << ARRAY_SIZE(registers)) - 1,
		.registers = cursor_over(registers, sizeof(registers)),
		.stack = cursor_over(stack_words, stack_size),
		.weights = cursor_over(&weight, sizeof(weight)),
	};

	testbed_put(&bed, (struct record){ .type = RECORD_SAMPLE, .pid = PID, .tid = PID, .sample = sample });
	fake_clock_advance(&bed.loop.clock, NS_PER_MS);
}

static void its_frames_are_spliced_in_among_the_native_ones(void **state)
{
	static const char *const expected[] = {
		"take_sample", "toy_inner",     "toy_interpret",   "native_extension",
		"toy_outer",   "toy_interpret", "run_toy_program",
	};
	_cleanup_(profile_done) struct profile profile = {};

	run_toy_program();
	put_sample();
	profile = testbed_ask(&bed, NULL, "");
	assert_int_equal(profile.stacks.n, 1);
	for (uint32_t level = 0; level < ARRAY_SIZE(expected); level++)
		assert_string_equal(profile_name_at(&profile, profile.stacks.items, level), expected[level]);
	assert_string_equal(profile_name_at(&profile, profile.stacks.items, profile.stacks.items->depth - 1), "_start");
	assert_int_equal(profile.runtimes, runtime_toy.bit);
}

/* The first waits for this program, for cmocka and for libc in turn. */
static void a_sample_that_waits_goes_on_from_where_it_stopped(void **state)
{
	_cleanup_(profile_done) struct profile profile = {};
	struct recorder *recorder = &bed.pipeline.recorder;
	size_t copy_bytes;

	run_toy_program();
	testbed_settle(&bed);
	put_sample();
	copy_bytes = recorder->waiting_bytes;
	testbed_answer(&bed);
	recorder_retry(recorder, 0);
	assert_int_equal(recorder->n_waiting, 1);
	/* It now keeps the five native frames of this file. */
	assert_true(recorder->waiting_bytes >= copy_bytes + 5 * sizeof(struct frame));

	testbed_settle(&bed);
	put_sample();
	assert_int_equal(recorder->n_waiting, 0);
	profile = testbed_ask(&bed, NULL, "");
	assert_int_equal(profile.stacks.n, 1);
	assert_int_equal(profile.stacks.items->samples, 2);
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(its_frames_are_spliced_in_among_the_native_ones),
	  TEST(a_sample_that_waits_goes_on_from_where_it_stopped));
