#include "daemon/sources/turn-timer.h"

#include "daemon/capture/perf/turns.h"

static void on_turn(void *userdata)
{
	struct turn_timer *turns = userdata;
	const struct clock *clock = turns->pipeline->loop->clock;
	uint64_t now_ns = clock_monotonic_ns(clock), cpu_ns = clock_thread_cpu_ns(clock);
	uint64_t next_ns = turns_take(turns->counters, now_ns);

	if (next_ns != FOREVER_NS)
		timer_start(&turns->timer, ns_minus(next_ns, now_ns));
	turns->pipeline->pass.cpu_ns += clock_thread_cpu_ns(clock) - cpu_ns;
}

int turn_timer_init(struct turn_timer *turns, struct pipeline *pipeline)
{
	*turns = (struct turn_timer){ .pipeline = pipeline };
	return timer_init(&turns->timer, pipeline->loop, on_turn, turns);
}

void turn_timer_done(struct turn_timer *turns)
{
	timer_done(&turns->timer);
}

void turn_timer_start(struct turn_timer *turns, struct counters *counters)
{
	turns->counters = counters;
	timer_trigger(&turns->timer);
}
