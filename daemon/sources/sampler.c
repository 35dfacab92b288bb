#include "daemon/sources/sampler.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/profile.h"
#include "daemon/capture/cgroup-mount.h"
#include "daemon/capture/perf/event-probe.h"
#include "daemon/unwind/arch.h"

#define PROBE_SPAN_MIN_NS (200 * NS_PER_MS)

void sampler_free(struct sampler *sampler)
{
	if (!sampler)
		return;
	/* They go on until they are closed, which comes later. */
	(void)counters_stop_sampling(&sampler->counters);
	counters_done(&sampler->counters);
	free(sampler->cgroup);
	free(sampler);
}

DEFINE_CLEANUP(struct sampler *, sampler_free);

/* Returns an exit status. */
static int parse_events(const struct config *config, const struct event_context *context, struct event_list *events)
{
	struct complaint why;

	if (config->events.n == 0)
		return event_list_parse(events, "cpu-clock", context, &why) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
	VEC_FOREACH(setting, &config->events) {
		if (event_list_parse(events, setting->spec, context, &why) == 0)
			continue;
		if (setting->line == 0) {
			log_error("--event: %s", why.text);
			return EXIT_USAGE;
		}
		log_error("%s:%u: %s", config->file, setting->line, why.text);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int check_cgroup(const char *path, ino_t *ret_inode)
{
	struct statfs filesystem;
	struct stat status;

	if (statfs(path, &filesystem) < 0 || stat(path, &status) < 0)
		return log_error_errno(errno,
				       "Cannot use the cgroup %s: %m. Give an existing directory, such as "
				       "/sys/fs/cgroup/system.slice.",
				       path);
	if (filesystem.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
		return log_error_errno(
			EINVAL, "%s is not a cgroup v2 directory. 'findmnt -t cgroup2' shows where those are.", path);
	*ret_inode = status.st_ino;
	return 0;
}

static uint64_t read_rate_limit(void)
{
	return read_kernel_limit("perf_event_max_sample_rate", UINT64_MAX);
}

static int open_counters(struct sampler *sampler, const struct config *config, const struct event_context *context,
			 unsigned slowdown)
{
	const struct host *host = sampler->host;
	struct counter_settings settings = {
		.stack_size = (uint32_t)config->stack_size,
		.ring_size = config->ring_size,
		/* A set leaves room for one of half its size: its successor, or a session's. */
		.ring_bytes_max = host->lockable_bytes(host->userdata) / 3 * 2,
		.registers_mask = arch_registers_mask(),
		.with_cgroups = cgroup_ids_are_usable(),
		.max_stack = (uint16_t)MIN(read_kernel_limit("perf_event_max_stack", 0), KERNEL_CHAIN_MAX),
		.max_frequency = read_rate_limit(),
		.slowdown = slowdown,
	};
	struct perf_host perf = host->perf;

	perf.cgroup = sampler->cgroup;
	return counters_open(&sampler->counters, perf, &sampler->events, context, settings);
}

static const char *remedy_for_cpu_list(int error)
{
	if (error == -EMFILE)
		return "Raise RLIMIT_NOFILE (LimitNOFILE=).";
	if (error == -ENFILE)
		return "Raise fs.file-max.";
	if (error == -ENOMEM)
		return "Free some memory, or raise MemoryMax=.";
	return "Mount sysfs on /sys, and let profd read it.";
}

/* NULL without memory. */
static struct sampler *allocate_sampler(const struct host *host, const char *cgroup)
{
	_cleanup_(sampler_freep) struct sampler *sampler = calloc(1, sizeof(*sampler));

	if (!sampler)
		return NULL;
	sampler->host = host;
	if (cgroup) {
		sampler->cgroup = strdup(cgroup);
		if (!sampler->cgroup)
			return NULL;
	}
	return TAKE_PTR(sampler);
}

int sampler_new(const struct config *config, struct sampler_settings settings, struct sampler **ret)
{
	_cleanup_(sampler_freep) struct sampler *sampler = allocate_sampler(settings.host, config->cgroup);
	struct event_context context;
	int r;

	if (!sampler) {
		log_oom();
		return EXIT_FAILURE;
	}
	r = event_context_init(&context, settings.host->sysfs, config->frequency);
	if (r < 0) {
		log_error_errno(r, "Cannot read the list of online CPUs: %m. %s", remedy_for_cpu_list(r));
		return EXIT_FAILURE;
	}
	context.allows_no_cpus = settings.is_renewal;
	context.look_up_tracepoint = settings.host->look_up_tracepoint;
	context.userdata = settings.host->userdata;
	sampler->online = context.online;

	r = parse_events(config, &context, &sampler->events);
	if (r != EXIT_SUCCESS)
		return r;
	if (config->cgroup && check_cgroup(config->cgroup, &sampler->cgroup_inode) < 0)
		return EXIT_FAILURE;
	if (open_counters(sampler, config, &context, settings.slowdown) < 0)
		return EXIT_FAILURE;
	*ret = TAKE_PTR(sampler);
	return EXIT_SUCCESS;
}

/* A suspend spares only the first CPU, so the last stands for all the others. */
bool sampler_has_died(struct sampler *sampler, const struct clock *clock)
{
	const struct counters *counters = &sampler->counters;
	uint64_t span_ns = clock_monotonic_ns(clock) - sampler->probed_ns, running_ns;
	bool has_died;

	if (span_ns < PROBE_SPAN_MIN_NS)
		return false;
	if (counters_read_running_ns(counters, &VEC_LAST(&counters->cpus), &running_ns) < 0)
		return false;
	has_died = sampler->probed_ns != 0 && running_ns - sampler->running_ns < span_ns / 4 * 3;
	/* A reading can take long on a busy machine, so a span is only the time between two. */
	sampler->probed_ns = clock_monotonic_ns(clock);
	sampler->running_ns = running_ns;
	return has_died;
}

bool sampler_has_other_cpus(const struct sampler *sampler)
{
	struct event_context now;

	if (event_context_init(&now, sampler->host->sysfs, 0) < 0)
		return false;
	return memcmp(&now.online, &sampler->online, sizeof(now.online)) != 0;
}

bool sampler_has_other_rate_limit(const struct sampler *sampler)
{
	return read_rate_limit() != sampler->counters.settings.max_frequency;
}

enum cgroup_fate sampler_cgroup_fate(const struct sampler *sampler)
{
	struct stat status;

	if (!sampler->cgroup)
		return CGROUP_REMAINS;
	if (stat(sampler->cgroup, &status) < 0)
		return errno == ENOENT ? CGROUP_REMOVED : CGROUP_REMAINS;
	return status.st_ino == sampler->cgroup_inode ? CGROUP_REMAINS : CGROUP_REPLACED;
}

uint64_t sampler_full_rate(const struct sampler *sampler)
{
	uint64_t rate = 0;

	for (size_t i = 0; i < sampler->events.n; i++) {
		const struct event_spec *event = &sampler->events.events[i];
		struct cpuset cpus = event_cpus(event);

		if (event->leader == i)
			rate += event_rate(event) * cpuset_count(&cpus);
	}
	return rate;
}
