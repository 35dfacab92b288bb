/* A toy source, which shows all that a new one needs: this file, and a row in a table of kinds. It has an event of its
 * own, and a hundred times a second it takes a sample of process 100, which costs it `toy_cost_ns` of CPU time. */

#include "daemon/pipeline/pipeline.h"
#include "tests/unit/support/fake-clock.h"

#define PERIOD_NS (10 * NS_PER_MS)
#define BUDGET_CORES 0.01

extern const struct source_kind source_toy;
extern uint64_t toy_cost_ns;

uint64_t toy_cost_ns;

struct toy {
	struct source source;
	uint32_t event;
	uint64_t next_ns;
};

static int open_toy(struct pipeline *pipeline)
{
	struct toy *toy = calloc(1, sizeof(*toy));

	if (!toy)
		return EXIT_FAILURE;
	source_attach(&toy->source, &source_toy, pipeline);
	return EXIT_SUCCESS;
}

static int start(struct source *source)
{
	static const struct event_list events = { .events = { { .name = "toy", .period = 1 } }, .n = 1 };
	struct toy *toy = (struct toy *)source;
	uint32_t numbers[EVENTS_MAX];

	source_enter_events(source, &events, numbers);
	toy->event = numbers[0];
	toy->next_ns = loop_now_ns(source->pipeline->loop) + PERIOD_NS;
	return 0;
}

static void free_toy(struct source *source)
{
	free(source);
}

static void read_samples(struct source *source, uint64_t until_ns)
{
	struct toy *toy = (struct toy *)source;
	struct sample_weight weight = { toy->event, UINT64_C(1) << source->governor.slowdown };
	struct record record = { .type = RECORD_SAMPLE, .pid = 100, .tid = 100 };

	record.sample = (struct sample){ .ip = 0x2200, .weights = cursor_over(&weight, sizeof(weight)) };
	for (; toy->next_ns <= until_ns; toy->next_ns += PERIOD_NS * weight.weight) {
		((struct fake_clock *)source->pipeline->loop->clock)->thread_cpu_ns += toy_cost_ns;
		record.time_ns = toy->next_ns;
		record_sink_put(&source->sink, &record);
	}
}

static double cpu_budget(const struct source *source)
{
	return BUDGET_CORES;
}

/* read_samples() looks at the governor by itself. */
static void slow_down(struct source *source, struct budget_window window, unsigned slowdown_before)
{
}

const struct source_kind source_toy = {
	.open = open_toy,
	.start = start,
	.free = free_toy,
	.read_samples = read_samples,
	.cpu_budget = cpu_budget,
	.slow_down = slow_down,
};
