#include "tests/fuzz/stage.h"

#include "tests/fuzz/answers.h"

static int find_file(struct testbed *bed, const char *path)
{
	return ((struct stage *)bed)->program_fd;
}

static void answer_jit(struct stage *stage, const struct letter *letter)
{
	struct {
		struct jit_reply reply;
		char perf_map[32];
	} answer = { { fuzz_now_ns, fuzz_now_ns, .begins_again = true }, "7f0000000000 100 generated\n" };

	fake_helpers_answer(&stage->bed.helpers, letter, PARCEL_OF(&answer));
}

static void answer_reading(struct stage *stage, const struct letter *letter)
{
	struct cursor body = letter_cursor(letter), bytes = stage->world.program;
	struct memory_reply reply = { .read_ns = fuzz_now_ns };
	struct parcel answer = PARCEL_OF(&reply);
	struct memory_request request;

	cursor_copy(&body, &request, sizeof(request));
	cursor_take(&bytes, request.address - stage->world.program_start);
	answer.tail = bytes.at;
	answer.tail_size = MIN(bytes.left, MEMORY_READ_SIZE);
	fake_helpers_answer(&stage->bed.helpers, letter, answer);
}

static bool answer(struct testbed *bed, const struct letter *letter)
{
	struct stage *stage = (struct stage *)bed;
	struct job_reply refusal = { .error = -ENOEXEC };

	fuzz_now_ns += NS_PER_US;
	if (letter->type == MESSAGE_READ_JIT)
		answer_jit(stage, letter);
	else if (letter->type == MESSAGE_READ_MEMORY)
		answer_reading(stage, letter);
	else if (letter->helper == HELPER_NAMER && stage->program_fd >= 0 && !stage->world.has_names)
		fake_helpers_answer(&bed->helpers, letter, PARCEL_OF(&refusal));
	else
		/* The input has what /proc tells, or no answer comes. */
		return letter->type == MESSAGE_READ_PROCESS;
	return true;
}

static bool process_exists(void *userdata, uint32_t pid)
{
	return pid % 2 == 0;
}

struct stage *stage_new(struct world world, struct config *config, const struct source_kind *kind, uint64_t begin_ns)
{
	/* It is too large to allocate for every input. */
	static struct stage stage;
	struct testbed *bed = &stage.bed;

	fuzz_now_ns = begin_ns;
	testbed_init(bed, begin_ns, 0);
	/* The fake clock stands still, so the only timers that fire are those without a delay. */
	bed->loop.loop.clock = &system_clock;
	bed->host.process_exists = process_exists;
	bed->answer = answer;
	bed->find_file = find_file;
	bed->runtimes = world.runtimes;
	stage.world = world;
	stage.program_fd = world.program.left > 0 ? file_of(world.program) : -1;
	made_events = NULL;
	if (testbed_start(bed, config, (const struct source_kind *[]){ kind, NULL }) < 0) {
		testbed_done(bed);
		return NULL;
	}
	testbed_settle(bed);
	return &stage;
}

void stage_free(struct stage *stage)
{
	testbed_done(&stage->bed);
}

uint64_t stage_count_samples(struct stage *stage)
{
	struct query query = { .span_ns = HISTORY_NS, .detail = DETAIL_ADDRESSES, .n_buckets_max = 4 };
	struct pipeline *pipeline = &stage->bed.pipeline;
	struct answer_totals profile, timeline;

	pass_run(pipeline);
	recorder_retry(&pipeline->recorder, FOREVER_NS);
	expect(pipeline->recorder.n_waiting == 0);
	jobs_request_names(&pipeline->model.catalog->jobs);
	testbed_settle(&stage->bed);

	pipeline_fill_query(pipeline, NULL, &query);
	expect(ask_for_profile(&query, &profile) == 0 && ask_for_timeline(&query, &timeline) == 0);
	expect(profile.taken == timeline.taken && profile.selected == timeline.selected);
	return profile.taken;
}
