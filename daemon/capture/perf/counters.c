#include "daemon/capture/perf/counters.h"

#include <assert.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "daemon/capture/perf/event-probe.h"
#include "daemon/capture/perf/turns.h"

#define SAMPLE_RING_AUTO_MIN (512 * KIB)
#define SAMPLE_RING_AUTO_MAX (8 * MIB)
#define SIDEBAND_RING_MAX (1 * MIB)
#define FAST_RING_AUTO_MAX (32 * MIB)
#define AUTO_SET_BYTES_MAX (256 * MIB)

/* An automatic ring holds this much of a busy CPU: three of the loop's passes. */
#define RING_SPAN_MS 300

#define COMMON_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

static int real_map(void *userdata, int fd, size_t size, void **ret)
{
	/* Without PROT_WRITE the kernel would overwrite what we have not read. */
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (pages == MAP_FAILED)
		return negative_errno();
	*ret = pages;
	return 0;
}

static void real_unmap(void *userdata, void *pages, size_t size)
{
	munmap(pages, size);
}

static int real_control(void *userdata, int fd, unsigned long request, uintptr_t argument)
{
	return ioctl(fd, request, argument) < 0 ? negative_errno() : 0;
}

const struct perf_host perf_host_real = { .map = real_map, .unmap = real_unmap, .control = real_control };

/* Returns -EMLINK, unlogged, if the ring exceeds the limit on locked memory. */
static int map_ring(struct counters *counters, int fd, size_t size, struct ring *ring)
{
	void *pages;
	int r = counters->host.map(counters->host.userdata, fd, size + (size_t)getpagesize(), &pages);

	if (r == -EPERM)
		return -EMLINK;
	if (r < 0)
		return log_error_errno(r, "Cannot map a ring of %zu KiB: %m. Set a smaller RingSize=.", size / KIB);
	ring_init(ring, pages, size);
	return 0;
}

static void unmap_ring(struct counters *counters, struct ring *ring)
{
	if (ring->control)
		counters->host.unmap(counters->host.userdata, ring->control, ring->size + (size_t)getpagesize());
	ring_done(ring);
}

static void close_counter(const struct counters *counters, int fd)
{
	if (fd < 0)
		return;
	if (counters->host.close)
		counters->host.close(fd);
	else
		close(fd);
}

void counters_done(struct counters *counters)
{
	VEC_FOREACH(cpu, &counters->cpus) {
		unmap_ring(counters, &cpu->sideband);
		unmap_ring(counters, &cpu->samples);
		unmap_ring(counters, &cpu->doorbell);
		close_counter(counters, cpu->doorbell_fd);
		close_counter(counters, cpu->sideband_fd);
		close_counter(counters, cpu->kernel_code_fd);
		VEC_FOREACH(counter, &cpu->counters)
			close_counter(counters, counter->fd);
		counter_vec_done(&cpu->counters);
	}
	cpu_counters_vec_done(&counters->cpus);
	decoder_done(&counters->decoder);
}

/* One attempt at opening everything, with one ring size. */
struct opening {
	struct counters *counters;
	const struct event_list *events;
};

static bool samples_by_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK && attr->sample_period > 0;
}

/* What the kernel is asked for. The decoder gets `attr` itself, so that all of a clock's samples weigh the same. */
static struct perf_event_attr skewed_attr(struct perf_event_attr attr, bool is_twin)
{
	if (samples_by_clock(&attr))
		attr.sample_period = turns_skewed_period_ns(attr.sample_period, is_twin);
	return attr;
}

static int open_counter(struct opening *opening, const struct perf_event_attr *attr, uint32_t event, unsigned cpu,
			int group_fd, bool is_twin, uint64_t *ret_id)
{
	struct counters *counters = opening->counters;
	struct perf_event_attr skewed = skewed_attr(*attr, is_twin);
	_cleanup_close_ int fd = counters->host.open(counters->host.userdata, &skewed, cpu, group_fd);
	int r = fd < 0 ? fd : counters->host.control(counters->host.userdata, fd, PERF_EVENT_IOC_ID, (uintptr_t)ret_id);

	if (r < 0)
		return log_open_failure(r, event == EVENT_NONE ? "dummy" : opening->events->events[event].name, cpu);
	if (decoder_add_stream(&counters->decoder, *ret_id, event, attr) < 0)
		return log_oom();
	return TAKE_FD(fd);
}

static struct perf_event_attr dummy_attr(void)
{
	struct event_variant dummy = { .type = PERF_TYPE_SOFTWARE, .config = { PERF_COUNT_SW_DUMMY } };

	return event_attr(&(struct event_spec){ .period = 1 }, &dummy);
}

static int open_sideband(struct opening *opening, struct cpu_counters *cpu)
{
	size_t size = MAX(MIN(opening->counters->settings.ring_size / 4, SIDEBAND_RING_MAX), (size_t)getpagesize());
	struct perf_event_attr attr = dummy_attr();

	attr.sample_type = COMMON_FIELDS;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.sample_id_all = true;
	attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = true;
	attr.cgroup = opening->counters->settings.with_cgroups;
	attr.ksymbol = !opening->counters->settings.is_for_one_cgroup;
	attr.watermark = true;
	attr.wakeup_watermark = (uint32_t)(size / 4);
	cpu->sideband_fd = open_counter(opening, &attr, EVENT_NONE, cpu->cpu, -1, false, &(uint64_t){ 0 });
	return cpu->sideband_fd < 0 ? cpu->sideband_fd
				    : map_ring(opening->counters, cpu->sideband_fd, size, &cpu->sideband);
}

/* The side-band ring cannot do this, since a watermark is for good, and each signal costs the sampled thread. */
static int open_doorbell(struct opening *opening, struct cpu_counters *cpu)
{
	struct perf_event_attr attr = dummy_attr();

	attr.mmap = attr.comm = attr.watermark = true;
	attr.wakeup_watermark = 1;
	attr.disabled = false;
	cpu->doorbell_fd = open_counter(opening, &attr, EVENT_NONE, cpu->cpu, -1, false, &(uint64_t){ 0 });
	return cpu->doorbell_fd < 0
		       ? cpu->doorbell_fd
		       : map_ring(opening->counters, cpu->doorbell_fd, (size_t)getpagesize(), &cpu->doorbell);
}

/* A cgroup runs BPF programs that others have loaded. */
static int open_kernel_code(struct opening *opening, struct cpu_counters *cpu)
{
	const struct perf_host *host = &opening->counters->host;
	struct perf_event_attr attr = dummy_attr();
	int r;

	attr.sample_type = COMMON_FIELDS;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.sample_id_all = attr.ksymbol = true;
	attr.disabled = false;
	cpu->kernel_code_fd = open_counter(opening, &attr, EVENT_NONE, cpu->cpu, -1, false, &(uint64_t){ 0 });
	if (cpu->kernel_code_fd < 0)
		return cpu->kernel_code_fd;
	r = host->control(host->userdata, cpu->kernel_code_fd, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)cpu->sideband_fd);
	return r < 0 ? log_open_failure(r, "dummy", cpu->cpu) : 0;
}

/* A group goes on a PMU, and is taken off it, as a whole. */
static bool group_needs_pmu(const struct event_list *events, uint32_t leader)
{
	for (size_t i = 0; i < events->n; i++)
		if ((i == leader || events->events[i].leader == leader) && events->events[i].needs_pmu)
			return true;
	return false;
}

static void ask_for_samples(const struct counters *counters, const struct event_list *events, uint32_t event,
			    struct perf_event_attr *attr)
{
	unsigned slowdown = counters->settings.slowdown;

	attr->sample_period = attr->freq ? MAX(attr->sample_freq >> slowdown, 1)
					 : MIN(attr->sample_period, (uint64_t)INT64_MAX >> slowdown) << slowdown;
	/* The kernel would make a period of it too, but only of whole hertz. */
	if (attr->freq && samples_by_clock(attr)) {
		attr->freq = false;
		attr->sample_period = NS_PER_S / attr->sample_period;
	}
	attr->sample_type =
		COMMON_FIELDS | PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	/* With this field, a software event that has a fixed period fires on every occurrence instead. */
	if (attr->freq)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
	if (counters->settings.with_cgroups)
		attr->sample_type |= PERF_SAMPLE_CGROUP;
	if (event_list_has_members(events, event))
		attr->sample_type |= PERF_SAMPLE_READ;
	attr->read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | (counters->can_read_losses ? PERF_FORMAT_LOST : 0);
	/* With these, the decoder makes up for multiplexing. */
	if (group_needs_pmu(events, event)) {
		attr->sample_type |= PERF_SAMPLE_READ;
		attr->read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	}
	/* The whole machine's idle task is sampled, for the interrupts that run on it. Its samples have no user stack,
	 * so they take some 150 bytes. arm64's PMU would refuse this flag. */
	attr->exclude_idle = counters->settings.is_for_one_cgroup && samples_by_clock(attr);
	attr->sample_id_all = true;
	attr->sample_max_stack = counters->settings.max_stack;
	attr->sample_regs_user = counters->settings.registers_mask;
	attr->sample_stack_user = counters->settings.stack_size;
	attr->watermark = true;
	attr->wakeup_watermark = (uint32_t)MIN(counters->settings.ring_size / 2, 2 * MIB);
}

/* A counter that samples every occurrence has no phase, and would miss some in each change-over. */
static struct counter sampling_counter(const struct event_list *events, uint32_t index,
				       const struct perf_event_attr *attr)
{
	const struct event_spec *event = &events->events[index];

	return (struct counter){
		.event = index,
		.samples = true,
		.takes_turns = attr->freq || attr->sample_period > 1,
		.has_times = attr->read_format & PERF_FORMAT_TOTAL_TIME_RUNNING,
		.drops_host = event->exclude_host && !event->needs_pmu,
		.drops_guest = event->exclude_guest && !event->needs_pmu,
	};
}

/* The event's counter on this very CPU, or NULL. */
static const struct counter *find_counter(const struct cpu_counters *cpu, uint32_t event, bool is_twin)
{
	VEC_FOREACH(counter, &cpu->counters)
		if (counter->event == event && counter->is_twin == is_twin)
			return counter;
	return NULL;
}

static int open_event(struct opening *opening, struct cpu_counters *cpu, uint32_t index, bool is_twin)
{
	const struct perf_host *host = &opening->counters->host;
	const struct event_spec *event = &opening->events->events[index];
	struct perf_event_attr attr = event_attr(event, event_variant_on(event, cpu->cpu));
	const struct counter *leader = find_counter(cpu, event->leader, is_twin);
	int leader_fd = leader ? leader->fd : -1;
	struct counter counter = { .event = index };
	int r;

	if (leader) {
		attr.sample_period = attr.freq = attr.precise_ip = attr.disabled = 0;
	} else {
		ask_for_samples(opening->counters, opening->events, index, &attr);
		counter = sampling_counter(opening->events, index, &attr);
	}
	counter.is_twin = is_twin;
	if (counter_vec_reserve(&cpu->counters, 1) < 0)
		return log_oom();
	counter.fd = open_counter(opening, &attr, index, cpu->cpu, leader_fd, is_twin, &counter.id);
	if (counter.fd < 0)
		return counter.fd;
	counter_vec_push(&cpu->counters, counter);

	if (!counter.samples)
		return 0;
	if (!cpu->samples.control)
		return map_ring(opening->counters, counter.fd, opening->counters->settings.ring_size, &cpu->samples);
	r = host->control(host->userdata, counter.fd, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)cpu->counters.items[0].fd);
	return r < 0 ? log_open_failure(r, event->name, cpu->cpu) : 0;
}

/* In the order of the first counters, which has leaders before their members. */
static int open_twins(struct opening *opening, struct cpu_counters *cpu)
{
	size_t n_first = cpu->counters.n;

	for (size_t i = 0; i < n_first; i++) {
		const struct counter *first = &cpu->counters.items[i];
		uint32_t leader = opening->events->events[first->event].leader;
		bool is_member_of_twin = !first->samples && find_counter(cpu, leader, true);
		int r;

		if (!first->takes_turns && !is_member_of_twin)
			continue;
		r = open_event(opening, cpu, first->event, true);
		if (r < 0)
			return r;
	}
	return 0;
}

static int open_cpu(struct opening *opening, struct cpu_counters *cpu)
{
	int r = open_sideband(opening, cpu) ?: open_doorbell(opening, cpu)
			?: opening->counters->settings.is_for_one_cgroup ? open_kernel_code(opening, cpu)
									 : 0;

	for (int want_members = 0; want_members <= 1; want_members++)
		for (uint32_t i = 0; i < opening->events->n && r == 0; i++) {
			const struct event_spec *event = &opening->events->events[i];

			if ((event->leader != i) == want_members && event_variant_on(event, cpu->cpu))
				r = open_event(opening, cpu, i, false);
		}
	if (r < 0)
		return r;
	return open_twins(opening, cpu);
}

static int open_cpus(struct opening *opening, const struct cpuset *online)
{
	struct cpu_counters_vec *cpus = &opening->counters->cpus;

	CPUSET_FOREACH(cpu, online) {
		int r;

		if (cpu_counters_vec_push(
			    cpus, (struct cpu_counters){
					  .cpu = cpu, .sideband_fd = -1, .kernel_code_fd = -1, .doorbell_fd = -1 }) < 0)
			return log_oom();
		r = open_cpu(opening, &VEC_LAST(cpus));
		if (r < 0)
			return r;
	}
	return 0;
}

/* What a busy CPU can write in the span. */
static uint64_t bytes_in_span(const struct event_list *events, uint32_t stack_size)
{
	uint64_t rate = 0;

	for (size_t i = 0; i < events->n; i++) {
		const struct event_spec *event = &events->events[i];

		if (event->leader != i)
			continue;
		if (!event->frequency && !event_is_clock(event))
			return UINT64_MAX;
		rate += event_rate(event);
	}
	return rate * stack_size * RING_SPAN_MS / 1000;
}

static size_t ring_size_for(const struct event_list *events, uint32_t stack_size)
{
	size_t size = SAMPLE_RING_AUTO_MIN;

	while (size < SAMPLE_RING_AUTO_MAX && size < bytes_in_span(events, stack_size))
		size *= 2;
	return size;
}

/* At thousands of hertz, that size would not last while the scheduler or a hypervisor keeps the loop waiting. */
static size_t first_ring_size_for(const struct event_list *events, uint32_t stack_size, size_t n_cpus)
{
	uint64_t wanted = bytes_in_span(events, stack_size);
	size_t size = ring_size_for(events, stack_size);

	while (wanted != UINT64_MAX && size < MIN(wanted / 3, FAST_RING_AUTO_MAX) &&
	       2 * size * n_cpus <= AUTO_SET_BYTES_MAX)
		size *= 2;
	return size;
}

/* A PMU overshoots its frequency whenever a CPU comes out of idle. */
static bool has_only_clocks(const struct event_list *events)
{
	for (size_t i = 0; i < events->n; i++)
		if (events->events[i].leader == i && !event_is_clock(&events->events[i]))
			return false;
	return true;
}

static void note_lone_members(const struct event_list *events)
{
	for (size_t i = 0; i < events->n; i++) {
		const struct event_spec *event = &events->events[i], *leader = &events->events[event->leader];
		struct cpuset cpus = event_cpus(event), alone = {};

		CPUSET_FOREACH(cpu, &cpus)
			if (!event_variant_on(leader, cpu))
				cpuset_add(&alone, cpu);
		if (cpuset_count(&alone) > 0)
			log_notice("Event '%s' is sampled alone on CPU %s, where its leader '%s' does not run.",
				   event->name, cpuset_format(&alone).text, leader->name);
	}
}

static bool kernel_supports(const struct perf_host *host, unsigned cpu, uint64_t sample_type, uint64_t read_format)
{
	struct perf_event_attr attr = dummy_attr();
	_cleanup_close_ int fd = -1;

	attr.sample_type = sample_type;
	attr.read_format = read_format;
	fd = host->open(host->userdata, &attr, cpu, -1);
	return fd >= 0;
}

int counters_open(struct counters *counters, struct perf_host host, struct event_list *events,
		  const struct event_context *context, struct counter_settings settings)
{
	struct opening opening = { counters, events };
	unsigned any_cpu = cpuset_next(&context->online, 0);
	size_t wanted_size;
	int r;

	*counters = (struct counters){ .host = host, .settings = settings };
	r = event_list_fit(events, &host, context, settings.max_frequency);
	if (r < 0)
		return r;
	counters->can_read_losses = kernel_supports(&host, any_cpu, 0, PERF_FORMAT_LOST);
	counters->settings.with_cgroups &= kernel_supports(&host, any_cpu, PERF_SAMPLE_CGROUP, 0);

	wanted_size = counters->settings.ring_size =
		settings.ring_size ?: first_ring_size_for(events, settings.stack_size, cpuset_count(&context->online));
	while ((r = open_cpus(&opening, &context->online)) == -EMLINK &&
	       counters->settings.ring_size > SAMPLE_RING_MIN) {
		counters_done(counters);
		counters->settings.ring_size /= 2;
	}
	if (r == -EMLINK)
		return log_error_errno(EPERM, "Not even the smallest rings fit the limits on locked memory. Raise "
					      "RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK.");
	if (r < 0)
		return r;
	if (counters->settings.ring_size < wanted_size)
		log_warning("Using rings of %zu KiB instead of %zu KiB, so samples are lost sooner. Raise "
			    "RLIMIT_MEMLOCK or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK.",
			    counters->settings.ring_size / KIB, wanted_size / KIB);
	counters->has_roomy_rings =
		has_only_clocks(events) && counters->settings.ring_size >= bytes_in_span(events, settings.stack_size);
	note_lone_members(events);
	return 0;
}

void counters_init_like(struct counters *counters, const struct counters *first, const struct event_list *events)
{
	struct cpuset cpus = event_cpus(&events->events[0]);
	size_t size = ring_size_for(events, first->settings.stack_size);

	while (size > SAMPLE_RING_AUTO_MIN && size * cpuset_count(&cpus) > AUTO_SET_BYTES_MAX)
		size /= 2;
	*counters = (struct counters){ .host = perf_host_real,
				       .settings = first->settings,
				       .can_read_losses = first->can_read_losses };
	counters->settings.slowdown = 0;
	counters->settings.ring_size = MAX(size, first->settings.ring_size);
}

static struct perf_event_attr lone_attr(const struct counters *counters, const struct event_list *events, unsigned cpu)
{
	struct perf_event_attr attr = event_attr(&events->events[0], event_variant_on(&events->events[0], cpu));

	ask_for_samples(counters, events, 0, &attr);
	return attr;
}

struct perf_event_attr counters_sampler_attr(const struct counters *counters, const struct event_list *events,
					     unsigned cpu)
{
	return skewed_attr(lone_attr(counters, events, cpu), false);
}

struct perf_event_attr counters_twin_attr(const struct counters *counters, const struct event_list *events,
					  unsigned cpu)
{
	return skewed_attr(lone_attr(counters, events, cpu), true);
}

/* The CPU has the descriptor only after success. */
static int add_lone_counter(struct counters *counters, const struct event_list *events, struct cpu_counters *cpu,
			    int fd)
{
	struct perf_event_attr attr = lone_attr(counters, events, cpu->cpu);
	struct counter counter = sampling_counter(events, 0, &attr);
	const struct perf_host *host = &counters->host;
	int r;

	counter.fd = fd;
	counter.is_twin = counter.takes_turns = cpu->counters.n > 0;
	r = host->control(host->userdata, fd, PERF_EVENT_IOC_ID, (uintptr_t)&counter.id);
	if (r < 0)
		return r;
	r = decoder_add_stream(&counters->decoder, counter.id, 0, &attr);
	if (r < 0)
		return r;
	return counter_vec_push(&cpu->counters, counter);
}

int counters_adopt(struct counters *counters, const struct event_list *events, unsigned cpu, int fd, size_t ring_size)
{
	struct cpu_counters added = { .cpu = cpu, .sideband_fd = -1, .kernel_code_fd = -1, .doorbell_fd = -1 };
	int r = cpu_counters_vec_reserve(&counters->cpus, 1);

	if (r == 0)
		r = add_lone_counter(counters, events, &added, fd);
	if (r < 0) {
		close_counter(counters, fd);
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
	const struct perf_host *host = &counters->host;
	int r;

	assert(entry && entry->counters.n == 1);
	r = host->control(host->userdata, fd, PERF_EVENT_IOC_SET_OUTPUT, (uintptr_t)entry->counters.items[0].fd);
	if (r == 0)
		r = add_lone_counter(counters, events, entry, fd);
	if (r < 0) {
		close_counter(counters, fd);
		return r;
	}
	entry->counters.items[0].takes_turns = true;
	return 0;
}

static bool is_on_duty(const struct cpu_counters *cpu, const struct counter *counter)
{
	return counter->samples && (!counter->takes_turns || counter->is_twin == cpu->runs_twins);
}

static int control_samplers(struct counters *counters, unsigned long request)
{
	const struct perf_host *host = &counters->host;
	int r = 0;

	VEC_FOREACH(cpu, &counters->cpus)
		VEC_FOREACH(counter, &cpu->counters)
			if (is_on_duty(cpu, counter))
				r = r ?: host->control(host->userdata, counter->fd, request, 0);
	return r;
}

int counters_enable(struct counters *counters)
{
	const struct perf_host *host = &counters->host;
	int r = 0;

	counters->is_sampling = true;
	/* Every CPU's side-band first, so that no sample precedes a record that it depends on. */
	VEC_FOREACH(cpu, &counters->cpus)
		if (cpu->sideband_fd >= 0)
			r = r ?: host->control(host->userdata, cpu->sideband_fd, PERF_EVENT_IOC_ENABLE, 0);
	return r ?: control_samplers(counters, PERF_EVENT_IOC_ENABLE);
}

int counters_stop_sampling(struct counters *counters)
{
	counters->is_sampling = false;
	return control_samplers(counters, PERF_EVENT_IOC_DISABLE);
}

/* One is paused before the other resumes, since a PMU may not have room for both. Neither call can fail. */
void counters_change_over(struct counters *counters, struct cpu_counters *cpu)
{
	const struct perf_host *host = &counters->host;

	VEC_FOREACH(counter, &cpu->counters) {
		const struct counter *other;

		if (!counter->takes_turns || !is_on_duty(cpu, counter))
			continue;
		other = find_counter(cpu, counter->event, !counter->is_twin);
		assert(other);
		(void)host->control(host->userdata, counter->fd, PERF_EVENT_IOC_DISABLE, 0);
		(void)host->control(host->userdata, other->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
	cpu->runs_twins = !cpu->runs_twins;
}

/* What read() gives of a counter that samples. */
struct reading {
	struct counter_times times;
	uint64_t lost;
};

static int read_sampler(const struct counters *counters, const struct counter *counter, struct reading *ret)
{
	/* The number of counts and the two times, and then for each count its value, its id and its losses. */
	uint64_t words[3 + 3 * EVENTS_MAX];
	ssize_t size = read(counter->fd, words, sizeof(words));
	struct reading reading = {};
	struct cursor fields;

	if (size < 0)
		return negative_errno();
	fields = cursor_over(words, (size_t)size);
	cursor_u64(&fields);
	if (counter->has_times) {
		reading.times.enabled_ns = cursor_u64(&fields);
		reading.times.running_ns = cursor_u64(&fields);
	}
	cursor_take(&fields, 2 * sizeof(uint64_t));
	if (counters->can_read_losses)
		reading.lost = cursor_u64(&fields);
	if (fields.failed)
		return -EIO;
	*ret = reading;
	return 0;
}

int counters_read_times(const struct counters *counters, const struct counter *counter, struct counter_times *ret)
{
	struct reading reading = {};
	int r = read_sampler(counters, counter, &reading);

	if (r < 0)
		return r;
	*ret = reading.times;
	return 0;
}

uint64_t counters_read_losses(const struct counters *counters, const struct cpu_counters *cpu)
{
	struct reading reading = {};
	uint64_t lost = 0;

	if (counters->can_read_losses)
		VEC_FOREACH(counter, &cpu->counters)
			if (counter->samples && read_sampler(counters, counter, &reading) == 0)
				lost += reading.lost;
	return lost;
}

int counters_read_running_ns(const struct cpu_counters *cpu, uint64_t *ret)
{
	struct {
		uint64_t count, running_ns;
	} reading;

	/* A cgroup's counter runs only while that does. */
	if (read(cpu->kernel_code_fd >= 0 ? cpu->kernel_code_fd : cpu->sideband_fd, &reading, sizeof(reading)) !=
	    sizeof(reading))
		return -EIO;
	*ret = reading.running_ns;
	return 0;
}

size_t counters_ring_bytes(const struct counters *counters)
{
	size_t bytes = 0;

	VEC_FOREACH(cpu, &counters->cpus)
		bytes += cpu->sideband.size + cpu->samples.size;
	return bytes;
}
