#include "daemon/capture/perf/multiplexing.h"

#include "common/clock.h"

/* The kernel rotates once a tick, so a shorter time may lack an event's turn on the PMU by chance. */
#define JUDGED_SPAN_MIN_NS (200 * NS_PER_MS)

#define FULL_SHARE_MIN 0.99

#define REMEDY "Sample fewer events, end other users of the PMU, or free a counter with kernel.nmi_watchdog=0."

struct event_times {
	struct counter_times sum;
	struct cpuset starved;
};

/* Of both twins, since they were last judged. Nothing while that is too short a time to judge. */
static struct counter_times take_growth(const struct counters *counters, struct cpu_counters *cpu, uint32_t event)
{
	struct counter_times total = {}, growth;

	VEC_FOREACH(counter, &cpu->counters) {
		struct counter_reading reading;

		if (counter->event != event || !counter->has_times)
			continue;
		if (counters_read(counters, counter, &reading) < 0)
			return (struct counter_times){};
		total.enabled_ns += reading.times.enabled_ns;
		total.running_ns += reading.times.running_ns;
	}
	VEC_FOREACH(counter, &cpu->counters) {
		if (counter->event != event)
			continue;
		growth.enabled_ns = ns_minus(total.enabled_ns, counter->judged.enabled_ns);
		growth.running_ns = ns_minus(total.running_ns, counter->judged.running_ns);
		if (growth.enabled_ns < JUDGED_SPAN_MIN_NS)
			break;
		counter->judged = total;
		return growth;
	}
	return (struct counter_times){};
}

static struct event_times read_event_times(struct counters *counters, uint32_t event)
{
	struct event_times times = {};

	VEC_FOREACH(cpu, &counters->cpus) {
		struct counter_times growth = take_growth(counters, cpu, event);

		times.sum.enabled_ns += growth.enabled_ns;
		times.sum.running_ns += growth.running_ns;
		if (growth.enabled_ns > 0 && growth.running_ns == 0)
			cpuset_add(&times.starved, cpu->cpu);
	}
	return times;
}

void multiplexing_check(struct multiplexing *multiplexing, struct counters *counters, const struct event_list *events)
{
	for (uint32_t i = 0; i < events->n; i++) {
		struct event_times times = read_event_times(counters, i);
		const char *kind = event_list_has_members(events, i) ? "The group of" : "Event";
		typeof(*multiplexing->events) *state = &multiplexing->events[i];

		if (times.sum.enabled_ns == 0)
			continue;
		state->running_share = (double)times.sum.running_ns / (double)times.sum.enabled_ns;
		state->is_multiplexed = state->running_share < FULL_SHARE_MIN || cpuset_count(&times.starved) > 0;

		if (cpuset_count(&times.starved) > 0) {
			if (!state->has_warned_of_starving)
				log_warning(
					"%s '%s' takes no samples on CPU %s: the PMU never has enough free counters "
					"for it. " REMEDY,
					kind, events->events[i].name, cpuset_format(&times.starved).text);
			state->has_warned_of_starving = true;
		} else if (state->is_multiplexed) {
			if (!state->has_warned_of_scaling)
				log_warning("%s '%s' is on the PMU for %.0f%% of the time, so its counts are scaled up "
					    "from that. " REMEDY,
					    kind, events->events[i].name, 100 * state->running_share);
			state->has_warned_of_scaling = true;
		}
	}
}
