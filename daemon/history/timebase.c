#include "daemon/history/timebase.h"

#include <math.h>

#include "common/hash.h"
#include "common/io.h"

/* The wall clock may say 1970, and earlier runs must still fit in before this one. It is whole days. */
#define EARLIEST_S INT64_C(864000000)

/* Offsets are whole seconds. This keeps one that lies between two from going back and forth. */
#define STEP_MIN_S 0.75

/* Readings are further apart only while nothing happens, and what sets the clock has mostly just been started. */
#define STEP_AGE_MAX_NS (200 * NS_PER_MS)

struct clock_reading clocks_read(const struct clock *clock)
{
	struct clock_reading now;

	/* A suspend in between, or being preempted, would look like a step. */
	do {
		now.boot_ns = clock_boot_ns(clock);
		now.monotonic_ns = clock_monotonic_ns(clock);
		now.wall_ns = clock_wall_ns(clock);
	} while (clock_boot_ns(clock) - now.boot_ns > NS_PER_MS);
	return now;
}

int timebase_start(struct timebase *timebase, uint64_t begin_ns, struct clock_reading now)
{
	int64_t wall_offset_s = now.wall_ns < EARLIEST_S * NS_PER_S ? -EARLIEST_S : 0;
	uint64_t now_at = shifted(now.wall_ns, -wall_offset_s);
	struct digest random = digest_of(&now, sizeof(now));
	struct run *run = &timebase->run;

	*run = (struct run){ .id = (int64_t)(random.low >> 1 | 1),
			     .begin_at = now_at - (now.monotonic_ns - begin_ns),
			     .boot_at = now_at - now.boot_ns,
			     .first_wall_offset_s = wall_offset_s };
	(void)read_line(run->boot, sizeof(run->boot), "/proc/sys/kernel/random/boot_id");
	timebase->suspended_ns = now.boot_ns - now.monotonic_ns;
	timebase->read_ns = now.monotonic_ns;
	return stretch_vec_push(&timebase->stretches,
				(struct stretch){ run->begin_at, FOREVER_NS, begin_ns, wall_offset_s, 0, 0 });
}

void timebase_done(struct timebase *timebase)
{
	stretch_vec_done(&timebase->stretches);
}

/* Without memory nothing changes, and the next reading tries again. */
static bool begin_stretch(struct timebase *timebase, uint64_t last_end_at, struct stretch next)
{
	struct stretch_vec *stretches = &timebase->stretches;

	if (stretch_vec_reserve(stretches, 1) < 0)
		return false;
	VEC_LAST(stretches).end_at = last_end_at;
	if (last_end_at == VEC_LAST(stretches).begin_at)
		stretches->n--;
	return stretch_vec_push(stretches, next) == 0;
}

/* `next` is a changed copy of the last stretch. It holds from the beginning of the second that has `at`. */
static void divide_stretch(struct timebase *timebase, uint64_t at, struct stretch next)
{
	uint64_t begin_at = MAX(at / NS_PER_S * NS_PER_S, next.begin_at);

	next.monotonic_begin_ns += begin_at - next.begin_at;
	next.begin_at = begin_at;
	begin_stretch(timebase, begin_at, next);
}

void timebase_observe(struct timebase *timebase, struct clock_reading now)
{
	int64_t slept_ns = (int64_t)(now.boot_ns - now.monotonic_ns - timebase->suspended_ns);
	uint64_t earlier_ns = timebase->read_ns;
	uint64_t earlier_at = timebase_at(timebase, earlier_ns);
	struct stretch next = VEC_LAST(&timebase->stretches);
	double wall_offset_s;

	timebase->read_ns = now.monotonic_ns;
	/* No second may be in two stretches. */
	if (slept_ns >= (int64_t)NS_PER_S) {
		next.begin_at = earlier_at + (uint64_t)slept_ns;
		next.monotonic_begin_ns = earlier_ns;
		next.n_sleeps++;
		if (!begin_stretch(timebase, earlier_at, next))
			return;
		timebase->suspended_ns += (uint64_t)slept_ns;
		slept_ns = 0;
		earlier_at = next.begin_at;
	} else {
		earlier_at = MAX(earlier_at, timebase_at(timebase, ns_minus(now.monotonic_ns, STEP_AGE_MAX_NS)));
	}
	wall_offset_s =
		(double)((int64_t)(now.wall_ns - timebase_at(timebase, now.monotonic_ns)) - slept_ns) / NS_PER_S;
	if (fabs(wall_offset_s - (double)next.wall_offset_s) >= STEP_MIN_S) {
		next.wall_offset_s = llround(wall_offset_s);
		divide_stretch(timebase, earlier_at, next);
	}
}

void timebase_change_events(struct timebase *timebase, uint32_t absent_events)
{
	struct stretch next = VEC_LAST(&timebase->stretches);

	if (next.absent_events == absent_events)
		return;
	next.absent_events = absent_events;
	divide_stretch(timebase, timebase_at(timebase, timebase->read_ns), next);
}

void timebase_expire(struct timebase *timebase, uint64_t oldest_at)
{
	struct stretch_vec *stretches = &timebase->stretches;

	stretch_vec_splice(stretches, 0, VEC_PARTITION(stretch, stretches, stretch->end_at <= oldest_at), NULL, 0);
}

uint64_t timebase_at(const struct timebase *timebase, uint64_t monotonic_ns)
{
	const struct stretch_vec *stretches = &timebase->stretches;
	const struct stretch *stretch;

	if (stretches->n == 0)
		return monotonic_ns;
	for (stretch = &VEC_LAST(stretches); stretch > stretches->items && stretch->monotonic_begin_ns > monotonic_ns;)
		stretch--;
	return stretch->begin_at + ns_minus(monotonic_ns, stretch->monotonic_begin_ns);
}
