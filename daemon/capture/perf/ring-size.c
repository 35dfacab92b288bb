#include "daemon/capture/perf/ring-size.h"

#define SAMPLE_RING_AUTO_MIN (512 * KIB)
#define SAMPLE_RING_AUTO_MAX (8 * MIB)
#define FAST_RING_AUTO_MAX (32 * MIB)
#define ALL_RINGS_AUTO_MAX (256 * MIB)
#define SIDEBAND_RING_MAX (1 * MIB)

/* An automatic ring holds this much of a busy CPU: three of the loop's passes. */
#define RING_SPAN_MS 300
#define PASSES_IN_SPAN 3

#define BYTES_UNBOUNDED UINT64_MAX

/* What a busy CPU can write in the span. An event that fires every so many occurrences has no bound. */
static uint64_t bytes_in_span(const struct event_list *events, uint32_t stack_size)
{
	uint64_t rate = 0;

	for (size_t i = 0; i < events->n; i++) {
		const struct event_spec *event = &events->events[i];

		if (event->leader != i)
			continue;
		if (event->frequency == 0 && event->measure != MEASURE_CPU_TIME)
			return BYTES_UNBOUNDED;
		rate += event_rate(event);
	}
	return rate * stack_size * RING_SPAN_MS / 1000;
}

static size_t usual_size(uint64_t n_bytes_in_span)
{
	size_t size = SAMPLE_RING_AUTO_MIN;

	while (size < SAMPLE_RING_AUTO_MAX && size < n_bytes_in_span)
		size *= 2;
	return size;
}

size_t ring_size_for_history(const struct event_list *events, uint32_t stack_size, size_t n_cpus)
{
	uint64_t n_bytes = bytes_in_span(events, stack_size);
	uint64_t wanted = MIN(n_bytes / PASSES_IN_SPAN, FAST_RING_AUTO_MAX);
	size_t size = usual_size(n_bytes);

	if (n_bytes == BYTES_UNBOUNDED)
		return size;
	/* At thousands of hertz, the usual size would not last while the scheduler or a hypervisor keeps the loop
	 * waiting. */
	while (size < wanted && 2 * size * n_cpus <= ALL_RINGS_AUTO_MAX)
		size *= 2;
	return size;
}

size_t ring_size_for_session(const struct event_list *events, uint32_t stack_size, size_t n_cpus)
{
	size_t size = usual_size(bytes_in_span(events, stack_size));

	while (size > SAMPLE_RING_AUTO_MIN && size * n_cpus > ALL_RINGS_AUTO_MAX)
		size /= 2;
	return size;
}

size_t ring_size_for_sideband(size_t sample_ring_size)
{
	return MAX(MIN(sample_ring_size / 4, SIDEBAND_RING_MAX), (size_t)getpagesize());
}

bool ring_size_is_roomy(size_t size, const struct event_list *events, uint32_t stack_size)
{
	/* Only a clock keeps its rate. A PMU overshoots its frequency whenever a CPU comes out of idle. */
	for (size_t i = 0; i < events->n; i++)
		if (events->events[i].leader == i && events->events[i].measure != MEASURE_CPU_TIME)
			return false;
	return size >= bytes_in_span(events, stack_size);
}
