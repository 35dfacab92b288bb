#include "daemon/capture/perf/turns.h"

#include "common/clock.h"

/* A change-over interrupts its CPU twice, so turns last for about this many samples, within these lengths. */
#define SAMPLES_PER_TURN 50
#define TURN_MIN_NS (100 * NS_PER_MS)
#define TURN_MAX_NS (10 * NS_PER_S)

/* One turn without samples may only have been out of phase. */
#define TURN_GROWTH_MAX 2

/* A turn's length is settled when it begins. If its own samples could end it, the phases that catch a workload would
 * last less long than those that miss it, and the workload would count for too little. */
static uint64_t next_length_ns(const struct turn *ended, uint64_t now_ns)
{
	uint64_t length_ns = MIN(ended->length_ns * TURN_GROWTH_MAX, TURN_MAX_NS);

	if (ended->n_samples > 0)
		length_ns = MIN(length_ns, (now_ns - ended->begin_ns) * SAMPLES_PER_TURN / ended->n_samples);
	return MAX(length_ns, TURN_MIN_NS);
}

static uint64_t earliest_end_ns(const struct turn *turn)
{
	return turn->begin_ns + turn->length_ns / 2;
}

uint64_t turns_take(struct counters *counters, uint64_t now_ns)
{
	uint64_t next_ns = FOREVER_NS, spread_ns = TURN_MAX_NS;

	if (!counters->is_sampling)
		return FOREVER_NS;
	VEC_FOREACH(cpu, &counters->cpus) {
		struct turn *turn = &cpu->turn;

		if (turn->length_ns == 0) {
			*turn = (struct turn){ .begin_ns = now_ns, .length_ns = TURN_MIN_NS };
		} else if (now_ns >= earliest_end_ns(turn)) {
			counters_change_over(counters, cpu);
			*turn = (struct turn){ .begin_ns = now_ns, .length_ns = next_length_ns(turn, now_ns) };
		}
		next_ns = MIN(next_ns, earliest_end_ns(turn));
		spread_ns = MIN(spread_ns, turn->length_ns);
	}
	/* One moment serves all the CPUs that are due by then, which spares the loop wake-ups. */
	return next_ns + digest_of(&now_ns, sizeof(now_ns)).low % spread_ns;
}
