/* Builds a set of counters: all at once for history, or from the descriptors that come one by one for a session. */

#include "daemon/capture/perf/counters.h"
#include "daemon/capture/perf/event-probe.h"

#define MEMLOCK_REMEDY "Raise RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK."

static struct cpu_counters cpu_without_counters(unsigned cpu)
{
	return (struct cpu_counters){
		.cpu = cpu,
		.sideband_fd = -1,
		.kernel_code_fd = -1,
		.doorbell_fd = -1,
		.copier.fd = -1,
	};
}

/* Returns -EMLINK, unlogged, if the ring exceeds the limit on locked memory. */
static int map_ring(struct counters *counters, int fd, size_t size, struct ring *ring)
{
	size_t n_bytes = size + (size_t)getpagesize(), n_bytes_max = counters->settings.ring_bytes_max ?: SIZE_MAX;
	void *pages;
	int r;

	if (size > SAMPLE_RING_MIN && counters->mapped_bytes + n_bytes > n_bytes_max)
		return -EMLINK;
	r = counters->host.map(counters->host.userdata, fd, n_bytes, &pages);
	if (r == -EPERM)
		return -EMLINK;
	if (r < 0)
		return log_error_errno(r, "Cannot map a ring of %zu KiB: %m. Set a smaller RingSize=.", size / KIB);
	counters->mapped_bytes += n_bytes;
	ring_init(ring, pages, size);
	return 0;
}

static int read_id(const struct perf_host *host, int fd, uint64_t *ret)
{
	return host->control(host->userdata, fd, PERF_EVENT_IOC_ID, (uintptr_t)ret);
}

static int share_ring(const struct perf_host *host, int fd, int owner_fd)
{
	return host->control(host->userdata, fd, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)owner_fd);
}

static struct counter sampling_counter(const struct event_list *events, uint32_t index,
				       const struct perf_event_attr *attr)
{
	const struct event_spec *event = &events->events[index];

	return (struct counter){
		.event = index,
		.samples = true,
		/* A counter that samples every occurrence has no phase, and would miss some in each change-over. */
		.takes_turns = attr->freq || attr->sample_period > 1,
		.has_times = attr->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING,
		.samples_each_period = !event->exclude_user && !event->exclude_kernel,
		.drops_host = event->exclude_host && !event->needs_pmu,
		.drops_guest = event->exclude_guest && !event->needs_pmu,
	};
}

/* The opening of one CPU's counters. */
struct opening {
	struct counters *counters;
	const struct event_list *events;
	struct cpu_counters *cpu;
};

/* Fills in the counter's descriptor and id, and tells the decoder of it. */
static int open_counter(const struct opening *opening, const struct perf_event_attr *attr, int group_fd,
			struct counter *counter)
{
	const struct perf_host *host = &opening->counters->host;
	const char *name = counter->event == EVENT_NONE ? "dummy" : opening->events->events[counter->event].name;
	struct perf_event_attr skewed = attr_with_skew(*attr, counter->is_twin);
	int fd, r;

	fd = perf_host_open(host, &skewed, opening->cpu->cpu, group_fd);
	if (fd < 0)
		return log_open_failure(fd, name, opening->cpu->cpu);
	r = read_id(host, fd, &counter->id);
	if (r < 0) {
		host->close(fd);
		return log_open_failure(r, name, opening->cpu->cpu);
	}
	if (decoder_add_stream(&opening->counters->decoder, counter->id, counter->event, attr) < 0) {
		host->close(fd);
		return log_oom();
	}
	counter->fd = fd;
	return 0;
}

static int open_dummy(const struct opening *opening, struct perf_event_attr attr, int *ret_fd)
{
	struct counter counter = { .event = EVENT_NONE };
	int r = open_counter(opening, &attr, -1, &counter);

	if (r < 0)
		return r;
	*ret_fd = counter.fd;
	return 0;
}

static int open_sideband(const struct opening *opening)
{
	const struct counter_settings *settings = &opening->counters->settings;
	size_t size = ring_size_for_sideband(settings->ring_size);
	struct cpu_counters *cpu = opening->cpu;
	int r = open_dummy(opening, attr_for_sideband(settings, size), &cpu->sideband_fd);

	if (r < 0)
		return r;
	return map_ring(opening->counters, cpu->sideband_fd, size, &cpu->sideband);
}

static int open_doorbell(const struct opening *opening)
{
	struct cpu_counters *cpu = opening->cpu;
	int r = open_dummy(opening, attr_for_doorbell(), &cpu->doorbell_fd);

	if (r < 0)
		return r;
	return map_ring(opening->counters, cpu->doorbell_fd, (size_t)getpagesize(), &cpu->doorbell);
}

/* A cgroup runs BPF programs that others have loaded, of which its own side-band counter would not hear. */
static int open_kernel_code(const struct opening *opening)
{
	struct cpu_counters *cpu = opening->cpu;
	int r = open_dummy(opening, attr_for_kernel_code(), &cpu->kernel_code_fd);

	if (r < 0)
		return r;
	r = share_ring(&opening->counters->host, cpu->kernel_code_fd, cpu->sideband_fd);
	if (r < 0)
		return log_open_failure(r, "dummy", cpu->cpu);
	return 0;
}

/* A member whose leader does not run on this CPU samples by itself. */
static int open_event(const struct opening *opening, uint32_t index, bool is_twin)
{
	struct counters *counters = opening->counters;
	struct cpu_counters *cpu = opening->cpu;
	const struct event_spec *event = &opening->events->events[index];
	const struct counter *leader = cpu_counters_find(cpu, event->leader, is_twin);
	int leader_fd = leader ? leader->fd : -1;
	struct counter counter = { .event = index };
	struct perf_event_attr attr;
	int r;

	if (leader) {
		attr = attr_for_member(event, cpu->cpu);
	} else {
		attr = attr_for_sampler(&counters->settings, opening->events, index, cpu->cpu);
		counter = sampling_counter(opening->events, index, &attr);
	}
	counter.is_twin = is_twin;
	if (counter_vec_reserve(&cpu->counters, 1) < 0)
		return log_oom();
	r = open_counter(opening, &attr, leader_fd, &counter);
	if (r < 0)
		return r;
	counter_vec_push(&cpu->counters, counter);

	if (!counter.samples)
		return 0;
	if (!cpu->samples.control)
		return map_ring(counters, counter.fd, counters->settings.ring_size, &cpu->samples);
	r = share_ring(&counters->host, counter.fd, cpu->counters.items[0].fd);
	if (r < 0)
		return log_open_failure(r, event->name, cpu->cpu);
	return 0;
}

static int open_leaders_or_members(const struct opening *opening, bool wants_members)
{
	for (uint32_t i = 0; i < opening->events->n; i++) {
		const struct event_spec *event = &opening->events->events[i];
		bool is_member = event->leader != i;
		int r;

		if (is_member != wants_members || !event_variant_on(event, opening->cpu->cpu))
			continue;
		r = open_event(opening, i, false);
		if (r < 0)
			return r;
	}
	return 0;
}

/* In the order of the first counters, which has leaders before their members. */
static int open_twins(const struct opening *opening)
{
	const struct cpu_counters *cpu = opening->cpu;
	size_t n_first = cpu->counters.n;

	for (size_t i = 0; i < n_first; i++) {
		const struct counter *first = &cpu->counters.items[i];
		uint32_t leader = opening->events->events[first->event].leader;
		bool is_member_of_twin = !first->samples && cpu_counters_find(cpu, leader, true);
		int r;

		if (!first->takes_turns && !is_member_of_twin)
			continue;
		r = open_event(opening, first->event, true);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_cpu(const struct opening *opening)
{
	int r = open_sideband(opening);

	if (r < 0)
		return r;
	r = open_doorbell(opening);
	if (r < 0)
		return r;
	if (opening->counters->settings.is_for_one_cgroup) {
		r = open_kernel_code(opening);
		if (r < 0)
			return r;
	}
	r = open_leaders_or_members(opening, false);
	if (r < 0)
		return r;
	r = open_leaders_or_members(opening, true);
	if (r < 0)
		return r;
	return open_twins(opening);
}

static int open_cpus(struct counters *counters, const struct event_list *events, const struct cpuset *online)
{
	CPUSET_FOREACH(cpu, online) {
		int r;

		if (cpu_counters_vec_push(&counters->cpus, cpu_without_counters(cpu)) < 0)
			return log_oom();
		r = open_cpu(&(struct opening){ counters, events, &VEC_LAST(&counters->cpus) });
		if (r < 0)
			return r;
	}
	return 0;
}

/* Starts again with rings of half the size for as long as they exceed the limits on locked memory. */
static int open_with_rings_that_fit(struct counters *counters, const struct event_list *events,
				    const struct cpuset *online)
{
	size_t wanted_size = counters->settings.ring_size;
	int r = open_cpus(counters, events, online);

	while (r == -EMLINK && counters->settings.ring_size > SAMPLE_RING_MIN) {
		counters_done(counters);
		counters->settings.ring_size /= 2;
		r = open_cpus(counters, events, online);
	}
	if (r == -EMLINK)
		return log_error_errno(EPERM,
				       "Not even the smallest rings fit the limits on locked memory. " MEMLOCK_REMEDY);
	if (r < 0)
		return r;
	if (counters->settings.ring_size < wanted_size)
		log_warning("Using rings of %zu KiB instead of %zu KiB, so samples are lost sooner. " MEMLOCK_REMEDY,
			    counters->settings.ring_size / KIB, wanted_size / KIB);
	return 0;
}

static void note_lone_members(const struct event_list *events)
{
	for (size_t i = 0; i < events->n; i++) {
		const struct event_spec *event = &events->events[i];
		const struct event_spec *leader = &events->events[event->leader];
		struct cpuset cpus = event_cpus(event), alone = {};

		CPUSET_FOREACH(cpu, &cpus)
			if (!event_variant_on(leader, cpu))
				cpuset_add(&alone, cpu);
		if (cpuset_count(&alone) > 0)
			log_notice("Event '%s' is sampled alone on CPU %s, where its leader '%s' does not run.",
				   event->name, cpuset_format(&alone).text, leader->name);
	}
}

static bool kernel_supports_format(const struct perf_host *host, unsigned cpu, uint64_t sample_type,
				   uint64_t read_format)
{
	struct perf_event_attr attr = attr_for_dummy();
	int fd;

	attr.sample_type = sample_type;
	attr.read_format = read_format;
	fd = perf_host_open(host, &attr, cpu, -1);
	if (fd < 0)
		return false;
	host->close(fd);
	return true;
}

int counters_open(struct counters *counters, struct perf_host host, struct event_list *events,
		  const struct event_context *context, struct counter_settings settings)
{
	unsigned any_cpu = cpuset_next(&context->online, 0);
	int r;

	*counters = (struct counters){ .host = host };
	r = event_list_fit(events, &host, context, settings.max_frequency);
	if (r < 0)
		return r;
	settings.is_for_one_cgroup = host.cgroup != NULL;
	settings.can_read_losses = kernel_supports_format(&host, any_cpu, 0, PERF_FORMAT_LOST);
	if (!kernel_supports_format(&host, any_cpu, PERF_SAMPLE_CGROUP, 0))
		settings.with_cgroups = false;
	if (settings.ring_size == 0)
		settings.ring_size = ring_size_for_history(events, settings.stack_size, cpuset_count(&context->online));
	counters->settings = settings;

	r = open_with_rings_that_fit(counters, events, &context->online);
	if (r < 0)
		return r;
	counters->has_roomy_rings = ring_size_is_roomy(counters->settings.ring_size, events, settings.stack_size);
	note_lone_members(events);
	return 0;
}

void counters_init_like(struct counters *counters, struct perf_host host, const struct counters *first,
			const struct event_list *events)
{
	struct cpuset cpus = event_cpus(&events->events[0]);
	size_t ring_size = ring_size_for_session(events, first->settings.stack_size, cpuset_count(&cpus));

	*counters = (struct counters){ .host = host, .settings = first->settings };
	counters->settings.slowdown = 0;
	counters->settings.ring_bytes_max = 0;
	counters->settings.ring_size = MAX(ring_size, first->settings.ring_size);
}

struct perf_event_attr counters_sampler_attr(const struct counters *counters, const struct event_list *events,
					     unsigned cpu)
{
	return attr_with_skew(attr_for_sampler(&counters->settings, events, 0, cpu), false);
}

struct perf_event_attr counters_twin_attr(const struct counters *counters, const struct event_list *events,
					  unsigned cpu)
{
	return attr_with_skew(attr_for_sampler(&counters->settings, events, 0, cpu), true);
}

/* The CPU owns the descriptor only after success. Its first counter takes no turns until the twin has come. */
static int add_adopted(struct counters *counters, const struct event_list *events, struct cpu_counters *cpu, int fd)
{
	struct perf_event_attr attr = attr_for_sampler(&counters->settings, events, 0, cpu->cpu);
	struct counter counter = sampling_counter(events, 0, &attr);
	int r;

	counter.fd = fd;
	counter.is_twin = cpu->counters.n > 0;
	counter.takes_turns = counter.is_twin;
	r = read_id(&counters->host, fd, &counter.id);
	if (r < 0)
		return r;
	r = decoder_add_stream(&counters->decoder, counter.id, 0, &attr);
	if (r < 0)
		return r;
	return counter_vec_push(&cpu->counters, counter);
}

int counters_adopt(struct counters *counters, const struct event_list *events, unsigned cpu, int fd, size_t ring_size)
{
	struct cpu_counters added = cpu_without_counters(cpu);
	int r = cpu_counters_vec_reserve(&counters->cpus, 1);

	if (r == 0)
		r = add_adopted(counters, events, &added, fd);
	if (r < 0) {
		counters->host.close_later(fd);
		return r;
	}
	cpu_counters_vec_push(&counters->cpus, added);
	return map_ring(counters, fd, ring_size, &VEC_LAST(&counters->cpus).samples);
}

static struct cpu_counters *find_cpu(struct counters *counters, unsigned number)
{
	VEC_FOREACH(cpu, &counters->cpus)
		if (cpu->cpu == number)
			return cpu;
	return NULL;
}

int counters_adopt_twin(struct counters *counters, const struct event_list *events, unsigned cpu, int fd)
{
	struct cpu_counters *entry = find_cpu(counters, cpu);
	int r;

	assert(entry && entry->counters.n == 1);
	r = share_ring(&counters->host, fd, entry->counters.items[0].fd);
	if (r == 0)
		r = add_adopted(counters, events, entry, fd);
	if (r < 0) {
		counters->host.close_later(fd);
		return r;
	}
	entry->counters.items[0].takes_turns = true;
	return 0;
}

int counters_adopt_copier_output(struct counters *counters, unsigned cpu, int fd)
{
	struct perf_event_attr attr = attr_for_copier(&counters->settings);
	struct counter output = { .fd = fd, .event = EVENT_NONE, .samples = true };
	struct cpu_counters *entry = find_cpu(counters, cpu);
	int r;

	assert(entry && entry->counters.n > 0);
	r = read_id(&counters->host, fd, &output.id);
	if (r == 0)
		r = decoder_add_stream(&counters->decoder, output.id, EVENT_NONE, &attr);
	if (r == 0)
		r = share_ring(&counters->host, fd, entry->counters.items[0].fd);
	if (r < 0) {
		counters->host.close_later(fd);
		return r;
	}
	assert(entry->copier.fd < 0);
	entry->copier = output;
	return 0;
}

int counters_attach_copier(struct counters *counters, int program_fd)
{
	const struct perf_host *host = &counters->host;

	VEC_FOREACH(cpu, &counters->cpus)
		VEC_FOREACH(counter, &cpu->counters) {
			int r;

			if (!counter->samples || cpu->copier.fd < 0)
				continue;
			r = host->control(host->userdata, counter->fd, PERF_EVENT_IOC_SET_BPF, (uintptr_t)program_fd);
			/* A tracepoint takes another kind of program, so its samples have no copies. */
			if (r < 0 && r != -EINVAL)
				return r;
		}
	return 0;
}
