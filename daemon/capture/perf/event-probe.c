#include "daemon/capture/perf/event-probe.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/parse.h"

/* The kernel's timer is never set shorter, whatever period its samples claim. */
#define CLOCK_PERIOD_MIN_NS (10 * NS_PER_US)

uint64_t read_kernel_limit(const char *name, uint64_t otherwise)
{
	char line[32];

	if (read_line(line, sizeof(line), "/proc/sys/kernel/%s", name) == 0)
		(void)parse_u64(line, &otherwise);
	return otherwise;
}

int log_open_failure(int error, const char *event_name, unsigned cpu)
{
	char paranoid[16] = "unknown";

	switch (-error) {
	case EACCES:
	case EPERM:
		(void)read_line(paranoid, sizeof(paranoid), "/proc/sys/kernel/perf_event_paranoid");
		return log_error_errno(error,
				       "No permission to sample CPU %u: kernel.perf_event_paranoid is %s and profd "
				       "lacks %s, or a container forbids it. "
				       "Run it as root or as a service: systemctl start profd",
				       cpu, paranoid, strtol(paranoid, NULL, 10) > 2 ? "CAP_SYS_ADMIN" : "CAP_PERFMON");
	case EMFILE:
		return log_error_errno(error,
				       "Out of file descriptors at event '%s' on CPU %u. Raise RLIMIT_NOFILE "
				       "(LimitNOFILE=), or sample fewer events.",
				       event_name, cpu);
	case ENOSYS:
		return log_error_errno(error, "This kernel has no perf events. Use one built with CONFIG_PERF_EVENTS.");
	default:
		return log_error_errno(error,
				       "The kernel refuses event '%s' on CPU %u: %m. Check the event, and that its "
				       "group fits the PMU, with 'perf record'.",
				       event_name, cpu);
	}
}

static int try_variant(const struct perf_host *host, const struct event_spec *event, struct event_variant *variant,
		       unsigned cpu)
{
	struct perf_event_attr attr = attr_for_event(event, variant);
	bool names_its_pmu = (variant->type == PERF_TYPE_HARDWARE || variant->type == PERF_TYPE_HW_CACHE) &&
			     variant->config[0] >> PERF_PMU_TYPE_SHIFT;
	int fd = perf_host_open(host, &attr, cpu, -1);

	/* A kernel that cannot be told the PMU picks the one that the CPU has. */
	if ((fd == -ENOENT || fd == -EINVAL) && names_its_pmu) {
		variant->config[0] &= PERF_HW_EVENT_MASK;
		attr.config = variant->config[0];
		fd = perf_host_open(host, &attr, cpu, -1);
	}
	if (fd < 0)
		return fd;
	host->close(fd);
	return 0;
}

/* Intel's PMU refuses too much precision with EOPNOTSUPP, and some events or modes with EINVAL. AMD's hands a precise
 * event to IBS, which gives ENOENT for those that it lacks. */
static int try_precisions(const struct perf_host *host, const struct event_spec *event, struct event_variant *variant,
			  unsigned cpu)
{
	for (unsigned shortfall = 0;; shortfall++) {
		struct event_variant attempt = *variant;
		int r;

		attempt.precision_shortfall = shortfall;
		r = try_variant(host, event, &attempt, cpu);
		if (r == 0)
			*variant = attempt;
		if (shortfall == event->precision || (r != -EOPNOTSUPP && r != -EINVAL && r != -ENOENT))
			return r;
	}
}

static void warn_of_less_precision(const struct event_spec *event, const struct event_variant *variant)
{
	log_warning(
		"Sampling '%s' on CPU %s with precision %u instead of %u: that is the most that the PMU has for it. "
		"Give it fewer 'p' modifiers.",
		event->name, cpuset_format(&variant->cpus).text, event->precision - variant->precision_shortfall,
		event->precision);
}

/* 1 if any of the event's variants can be sampled; the others lose their CPUs. */
static int try_event(const struct perf_host *host, struct event_spec *event)
{
	bool works = false;

	for (size_t i = 0; i < event->n_variants; i++) {
		struct event_variant *variant = &event->variants[i];
		unsigned cpu = cpuset_next(&variant->cpus, 0);
		int r = cpu < CPUS_MAX ? try_precisions(host, event, variant, cpu) : -ENODEV;

		if (r < 0 && !(event->needs_pmu && (r == -ENOENT || r == -EOPNOTSUPP || r == -ENODEV)))
			return log_open_failure(r, event->name, cpu);
		if (r < 0)
			variant->cpus = (struct cpuset){};
		else if (variant->precision_shortfall > 0)
			warn_of_less_precision(event, variant);
		works |= r == 0;
	}
	return works;
}

static bool is_cycles(const struct event_spec *event)
{
	return event->variants[0].type == PERF_TYPE_HARDWARE &&
	       (event->variants[0].config[0] & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
}

static void become_cpu_clock(struct event_spec *event, const struct cpuset *cpus, uint64_t default_frequency)
{
	STRING_SET(event->name, "cpu-clock");
	STRING_SET(event->text, "cpu-clock");
	event->frequency = event->frequency ?: default_frequency;
	event->period = 0;
	event->measure = MEASURE_CPU_TIME;
	event->precision = 0;
	event->needs_pmu = false;
	event->n_variants = 1;
	event->variants[0] = (struct event_variant){ .type = PERF_TYPE_SOFTWARE,
						     .config = { PERF_COUNT_SW_CPU_CLOCK },
						     .cpus = *cpus };
}

int event_list_fit(struct event_list *events, const struct perf_host *host, const struct event_context *context,
		   uint64_t max_frequency)
{
	for (size_t i = 0; i < events->n;) {
		struct event_spec *event = &events->events[i];
		struct cpuset cpus = event_cpus(event);
		bool replace = (is_cycles(event) || events->n == 1) && event_list_find(events, "cpu-clock") < 0;
		int r;

		if (event->frequency > max_frequency) {
			log_warning("Sampling '%s' at %" PRIu64 " Hz instead of %" PRIu64
				    ": that is the limit in kernel.perf_event_max_sample_rate.",
				    event->name, max_frequency, event->frequency);
			event->frequency = max_frequency;
		}
		if (event_is_clock(event) && event_fixed_period(event) < CLOCK_PERIOD_MIN_NS) {
			log_warning("Sampling '%s' every %" PRIu64
				    " ns: that is the shortest period of the kernel's timer.",
				    event->name, CLOCK_PERIOD_MIN_NS);
			event->period = CLOCK_PERIOD_MIN_NS;
			event->frequency = 0;
		}
		r = cpuset_count(&cpus) == 0 ? 1 : try_event(host, event);
		if (r < 0)
			return r;
		if (r > 0) {
			i++;
			continue;
		}
		log_warning("This machine has no PMU that can sample '%s', as is common in virtual machines. %s",
			    event->name, replace ? "Sampling cpu-clock instead." : "Going on without it.");
		if (replace)
			become_cpu_clock(event, &cpus, context->default_frequency);
		else
			event_list_remove(events, i);
	}
	return 0;
}
