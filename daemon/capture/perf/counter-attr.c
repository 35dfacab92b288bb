#include "daemon/capture/perf/counter-attr.h"

#include "common/clock.h"

#define COMMON_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)
#define STACK_FIELDS (PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

#define SAMPLE_WATERMARK_MAX (2 * MIB)

/* A clock's phase moves by this share of a period each second. Multiples of the golden section spread most evenly. */
#define DRIFT_PER_S 0.381966
#define SKEW_MAX 0.004

struct perf_event_attr attr_for_event(const struct event_spec *event, const struct event_variant *variant)
{
	return (struct perf_event_attr){
		.size = sizeof(struct perf_event_attr),
		.type = variant->type,
		.config = variant->config[0],
		.config1 = variant->config[1],
		.config2 = variant->config[2],
		.freq = event->frequency != 0,
		.sample_period = event->frequency != 0 ? event->frequency : event->period,
		.exclude_user = event->exclude_user,
		.exclude_kernel = event->exclude_kernel,
		.exclude_hv = event->exclude_hypervisor,
		.exclude_host = event->exclude_host,
		.exclude_guest = event->exclude_guest,
		.precise_ip = event->precision - variant->precision_shortfall,
		.disabled = true,
		/* The only clock that every PMU accepts and that JIT runtimes also use. */
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
	};
}

struct perf_event_attr attr_for_dummy(void)
{
	struct event_variant dummy = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_DUMMY } };

	return attr_for_event(&(struct event_spec){ .period = 1 }, &dummy);
}

/* A dummy whose records have a time and an id, and whose running time can be read. */
static struct perf_event_attr attr_for_records(void)
{
	struct perf_event_attr attr = attr_for_dummy();

	attr.sample_type = COMMON_FIELDS;
	attr.sample_id_all = true;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	return attr;
}

struct perf_event_attr attr_for_sideband(const struct counter_settings *settings, size_t ring_size)
{
	struct perf_event_attr attr = attr_for_records();

	attr.mmap = true;
	attr.mmap2 = true;
	attr.comm = true;
	attr.comm_exec = true;
	attr.task = true;
	attr.cgroup = settings->with_cgroups;
	attr.ksymbol = !settings->is_for_one_cgroup;
	attr.watermark = true;
	attr.wakeup_watermark = (uint32_t)(ring_size / 4);
	return attr;
}

/* The side-band ring cannot serve as the doorbell: a ring's watermark is set for good, and each wake-up costs the
 * sampled thread. */
struct perf_event_attr attr_for_doorbell(void)
{
	struct perf_event_attr attr = attr_for_dummy();

	attr.mmap = true;
	attr.comm = true;
	attr.watermark = true;
	attr.wakeup_watermark = 1;
	attr.disabled = false;
	return attr;
}

struct perf_event_attr attr_for_kernel_code(void)
{
	struct perf_event_attr attr = attr_for_records();

	attr.ksymbol = true;
	attr.disabled = false;
	return attr;
}

struct perf_event_attr attr_for_copier(const struct counter_settings *settings)
{
	struct perf_event_attr attr = attr_for_records();

	attr.config = PERF_COUNT_SW_BPF_OUTPUT;
	attr.sample_type |= PERF_SAMPLE_RAW;
	attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
	if (settings->can_read_losses)
		attr.read_format |= PERF_FORMAT_LOST;
	attr.disabled = false;
	return attr;
}

static bool samples_by_clock(const struct perf_event_attr *attr)
{
	bool is_clock = attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK;

	return attr->type == PERF_TYPE_SOFTWARE && is_clock && attr->sample_period > 0;
}

/* A group goes on a PMU, and is taken off it, as a whole. */
static bool group_needs_pmu(const struct event_list *events, uint32_t leader)
{
	for (size_t i = 0; i < events->n; i++) {
		bool is_in_group = i == leader || events->events[i].leader == leader;

		if (is_in_group && events->events[i].needs_pmu)
			return true;
	}
	return false;
}

static void set_rate(struct perf_event_attr *attr, unsigned slowdown)
{
	if (!attr->freq) {
		attr->sample_period = MIN(attr->sample_period, (uint64_t)INT64_MAX >> slowdown) << slowdown;
		return;
	}
	attr->sample_freq = MAX(attr->sample_freq >> slowdown, 1);
	/* The kernel would make a period of a clock's frequency too, but only of whole hertz. */
	if (samples_by_clock(attr)) {
		attr->freq = false;
		attr->sample_period = NS_PER_S / attr->sample_freq;
	}
}

struct perf_event_attr attr_for_sampler(const struct counter_settings *settings, const struct event_list *events,
					uint32_t index, unsigned cpu)
{
	const struct event_spec *event = &events->events[index];
	struct perf_event_attr attr = attr_for_event(event, event_variant_on(event, cpu));

	set_rate(&attr, settings->slowdown);
	attr.sample_type = COMMON_FIELDS | STACK_FIELDS;
	/* With this field, a software event that has a fixed period fires on every occurrence instead. */
	if (attr.freq)
		attr.sample_type |= PERF_SAMPLE_PERIOD;
	if (settings->with_cgroups)
		attr.sample_type |= PERF_SAMPLE_CGROUP;
	if (event_list_has_members(events, index))
		attr.sample_type |= PERF_SAMPLE_READ;

	attr.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID;
	if (settings->can_read_losses)
		attr.read_format |= PERF_FORMAT_LOST;
	/* With these, the decoder makes up for multiplexing. */
	if (group_needs_pmu(events, index)) {
		attr.sample_type |= PERF_SAMPLE_READ;
		attr.read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	}

	/* The whole machine's idle task is sampled, for the interrupts that run on it. Its samples have no user stack,
	 * so they take some 150 bytes. arm64's PMU would refuse this flag. */
	attr.exclude_idle = settings->is_for_one_cgroup && samples_by_clock(&attr);
	attr.sample_id_all = true;
	attr.sample_max_stack = settings->max_stack;
	attr.sample_regs_user = settings->registers_mask;
	attr.sample_stack_user = settings->stack_size;
	attr.watermark = true;
	attr.wakeup_watermark = (uint32_t)MIN(settings->ring_size / 2, SAMPLE_WATERMARK_MAX);
	return attr;
}

struct perf_event_attr attr_for_member(const struct event_spec *event, unsigned cpu)
{
	struct perf_event_attr attr = attr_for_event(event, event_variant_on(event, cpu));

	attr.sample_period = 0;
	attr.freq = false;
	attr.precise_ip = 0;
	attr.disabled = false; /* it runs whenever its leader does */
	return attr;
}

struct perf_event_attr attr_with_skew(struct perf_event_attr attr, bool is_twin)
{
	uint64_t period_ns = attr.sample_period, skew_ns;
	double skew;

	if (!samples_by_clock(&attr))
		return attr;
	skew = MIN(DRIFT_PER_S * (double)period_ns / NS_PER_S, SKEW_MAX);
	skew_ns = (uint64_t)(skew * (double)period_ns);
	attr.sample_period = is_twin ? MIN(period_ns + skew_ns, (uint64_t)INT64_MAX) : period_ns - skew_ns;
	return attr;
}
