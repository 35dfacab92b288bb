/* A visitor's bytes, through the wait table and history to a profile. */

#include "daemon/capture/visit-decoder.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/stage.h"

#define PID 100
#define BEGIN_NS (100 * NS_PER_S)
#define END_NS (BEGIN_NS + 100 * NS_PER_S)

/* A short period multiplies the work of one record, and the loop never asks for one. */
static void take_record(void *userdata, const struct record *record)
{
	if (record->type != RECORD_VISIT || record->visit.period_ns >= NS_PER_S / 10)
		recorder_take(userdata, record);
}

bool fuzz_input(struct cursor input)
{
	static const struct event_list events = {
		{ { .name = WAIT_EVENT_NAME, .frequency = 1, .measure = MEASURE_WAIT_TIME } }, 1
	};
	_cleanup_(stage_freep) struct stage *stage = NULL;
	struct visit_decoder decoder = {};
	struct recorder *recorder;
	struct profile profile;
	bool has_waits;
	int r;

	made_events = &events;
	stage = stage_new((struct world){ .has_names = true }, testbed_config(), &source_made, BEGIN_NS);
	expect(stage);
	recorder = &stage->bed.pipeline.recorder;
	testbed_spawn(&stage->bed, PID, "/bin/app");
	decoder.sink = (struct record_sink){ take_record, recorder };
	r = visit_decoder_feed(&decoder, &input, END_NS);
	expect(r == 0 || r == -EBADMSG);
	testbed_run_for(&stage->bed, 7 * NS_PER_S);
	wait_table_retry(&recorder->waits, FOREVER_NS);
	expect(recorder->waits.n_pending == 0 && recorder->waits.held_bytes == 0);

	profile = testbed_ask(&stage->bed, NULL, "");
	VEC_FOREACH(stack, &profile.stacks)
		expect(stack->depth > 1 && startswith(profile_name_at(&profile, stack, 0), WAIT_FRAME_PREFIX));
	has_waits = profile.stacks.n > 0;
	profile_done(&profile);
	return r == 0 && input.left == 0 && has_waits;
}

static void put_end(uint64_t second)
{
	uint64_t begin_ns = BEGIN_NS + second * NS_PER_S;

	SEED_PUT(struct visit_end, .head.type = VISIT_END, .time_ns = begin_ns + 2, .begin_ns = begin_ns,
		 .period_ns = NS_PER_S, .n_parts = 1);
}

void fuzz_make_seeds(char **files)
{
	static const char names[] = "futex_wait\0do_futex";
	const uint64_t chain[] = { 0xffffffff81000100, 0xffffffff81000200 }, stack[8] = { 0x200 };
	struct visit_head head = { .tid = PID, .type = VISIT_COPY, .state = THREAD_ASLEEP };

	SEED_PUT(struct visit_copy, .head = head, .time_ns = BEGIN_NS + NS_PER_S, .pid = PID,
		 .kernel_size = sizeof(chain), .stack_size = sizeof(stack), .flags = COPY_HAS_REGISTERS,
		 .registers = { [VISIT_PC] = 0x100, [VISIT_SP] = 0x7000000 });
	seed_put(chain, sizeof(chain));
	seed_put(stack, sizeof(stack));
	put_end(1);
	SEED_PUT(struct visit_head, .tid = PID, .type = VISIT_SAME, .state = THREAD_RUNNABLE);
	put_end(3);
	SEED_PUT(struct visit_copy, .head = head, .time_ns = BEGIN_NS + 4 * NS_PER_S, .pid = PID,
		 .kernel_size = sizeof(names), .flags = COPY_HAS_NAMES | COPY_LACKS_STACK);
	seed_put(names, sizeof(names));
	put_end(4);
	seed_save();
}
