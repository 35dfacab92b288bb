#include "tests/unit/support/fake-kernel.h"

#include <sys/eventfd.h>

#include "tests/unit/support/sysfs.h"
#include "tests/unit/support/test.h"

/* A perf_host's close() has no userdata. */
static struct fake_kernel *only_kernel;

static struct fake_event *by_fd(struct fake_kernel *kernel, int fd)
{
	for (size_t i = 0; i < kernel->n_events && fd >= 0; i++)
		if (kernel->events[i].fd == fd)
			return &kernel->events[i];
	return NULL;
}

static int check_pmu(const struct fake_kernel *kernel, const struct perf_event_attr *attr, unsigned cpu)
{
	uint64_t pmu = attr->type == PERF_TYPE_HARDWARE ? attr->config >> 32 : attr->type;

	if (attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_TRACEPOINT)
		return 0;
	if (pmu == 15)
		return attr->sample_period ? -EOPNOTSUPP : 0;
	if (!kernel->has_pmu || pmu != (cpu <= 3 ? 4 : 10))
		return -ENOENT;
	return attr->precise_ip > kernel->max_precision[cpu > 3] ? -EOPNOTSUPP : 0;
}

static struct fake_event *find_place(struct fake_kernel *kernel)
{
	if (kernel->n_events < ARRAY_SIZE(kernel->events))
		return &kernel->events[kernel->n_events++];
	ARRAY_FOREACH(event, kernel->events)
		if (event->fd < 0)
			return event;
	return NULL;
}

static int fake_open(void *userdata, const struct perf_event_attr *attr, const char *cgroup, unsigned cpu, int group_fd)
{
	struct fake_kernel *kernel = userdata;
	struct fake_event *leader = by_fd(kernel, group_fd), *event;
	int r = cpuset_has(&hybrid_machine()->online, cpu) ? check_pmu(kernel, attr, cpu) : -ENODEV;

	if (r < 0)
		return r;
	if (group_fd >= 0 && (!leader || leader->cpu != cpu || leader->leader))
		return -EINVAL;
	event = must(find_place(kernel));
	*event = (struct fake_event){
		.fd = eventfd(0, EFD_CLOEXEC),
		.id = ++kernel->last_id,
		.attr = *attr,
		.cpu = cpu,
		.leader = leader,
	};
	assert_true(event->fd >= 0);
	return event->fd;
}

static void fake_close(int fd)
{
	struct fake_event *event = must(by_fd(only_kernel, fd));

	closep(&event->fd);
	event->enabled = false;
}

/* A leader's own count is enough, since no caller looks at its members'. */
static ssize_t fake_read(void *userdata, int fd, void *buffer, size_t size)
{
	struct fake_kernel *kernel = userdata;
	const struct fake_event *event = must(by_fd(kernel, fd));
	uint64_t format = event->attr.read_format, words[6] = { 1 };
	size_t n = 1;

	if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		words[n++] = event->times.enabled_ns;
	if (format & PERF_FORMAT_TOTAL_TIME_RUNNING) {
		bool runs_by_clock = kernel->clock && !(format & PERF_FORMAT_GROUP);

		words[n++] = runs_by_clock ? clock_monotonic_ns(kernel->clock) : event->times.running_ns;
	}
	if (format & PERF_FORMAT_GROUP) {
		words[n++] = 0;
		words[n++] = event->id;
	}
	if (format & PERF_FORMAT_LOST)
		words[n++] = event->n_lost;
	if (size < n * sizeof(*words))
		return -ENOSPC;
	memcpy(buffer, words, n * sizeof(*words));
	return (ssize_t)(n * sizeof(*words));
}

static int fake_map(void *userdata, int fd, size_t size, void **ret)
{
	struct fake_kernel *kernel = userdata;
	struct fake_event *event = must(by_fd(kernel, fd));

	if (kernel->locked_bytes + size > kernel->lockable_bytes)
		return -EPERM;
	kernel->locked_bytes += size;
	event->output = event;
	event->ring_size = size - (size_t)getpagesize();
	*ret = event->pages = must(calloc(1, size));
	return 0;
}

static void fake_unmap(void *userdata, void *pages, size_t size)
{
	((struct fake_kernel *)userdata)->locked_bytes -= size;
	free(pages);
}

uint64_t fake_event_id(const struct fake_kernel *kernel, const struct fake_event *event)
{
	return event->id;
}

static int fake_control(void *userdata, int fd, unsigned long request, uintptr_t argument)
{
	struct fake_kernel *kernel = userdata;
	struct fake_event *event = must(by_fd(kernel, fd));

	if (request == PERF_EVENT_IOC_ID)
		*(uint64_t *)argument = fake_event_id(kernel, event);
	if (request == PERF_EVENT_IOC_ENABLE)
		event->enabled = true;
	if (request == PERF_EVENT_IOC_DISABLE)
		event->enabled = false;
	if (request == PERF_EVENT_IOC_SET_OUTPUT) {
		struct fake_event *target = by_fd(kernel, (int)argument);

		if (!target || !target->pages || event->pages || target->cpu != event->cpu)
			return -EINVAL;
		event->output = target;
	}
	return 0;
}

struct fake_kernel *fake_kernel_new(void)
{
	struct fake_kernel *kernel = must(calloc(1, sizeof(*kernel)));

	only_kernel = kernel;
	kernel->last_id = 999;
	kernel->has_pmu = true;
	kernel->lockable_bytes = SIZE_MAX;
	return kernel;
}

void fake_kernel_free(struct fake_kernel *kernel)
{
	counters_done(&kernel->counters);
	assert_int_equal(kernel->locked_bytes, 0);
	for (size_t i = 0; i < kernel->n_events; i++)
		assert_int_equal(kernel->events[i].fd, -1);
	free(kernel);
}

struct perf_host fake_kernel_host(struct fake_kernel *kernel)
{
	return (struct perf_host){
		.open = fake_open,
		.map = fake_map,
		.unmap = fake_unmap,
		.control = fake_control,
		.read = fake_read,
		.close = fake_close,
		.close_later = fake_close,
		.userdata = kernel,
	};
}

int fake_kernel_open(struct fake_kernel *kernel, const char *spec, size_t ring_size)
{
	struct counter_settings settings = { .stack_size = 65528, .ring_size = ring_size, .max_frequency = 5000 };
	struct complaint why;
	int r;

	assert_ok(event_list_parse(&kernel->list, spec, hybrid_machine(), &why));
	r = counters_open(&kernel->counters, fake_kernel_host(kernel), &kernel->list, hybrid_machine(), settings);
	if (r < 0)
		return r;
	return counters_enable(&kernel->counters);
}

struct fake_event *fake_event_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu)
{
	VEC_FOREACH(counters, &kernel->counters.cpus) {
		if (counters->cpu != cpu)
			continue;
		if (event == EVENT_NONE)
			return by_fd(kernel, counters->sideband_fd);
		VEC_FOREACH(counter, &counters->counters)
			if (counter->event == event)
				return by_fd(kernel, counter->fd);
	}
	return NULL;
}

struct fake_event *fake_twin_on(struct fake_kernel *kernel, uint32_t event, unsigned cpu)
{
	VEC_FOREACH(counters, &kernel->counters.cpus)
		VEC_FOREACH(counter, &counters->counters)
			if (counters->cpu == cpu && counter->event == event && counter->is_twin)
				return by_fd(kernel, counter->fd);
	return NULL;
}

void fake_event_set_times(struct fake_event *event, uint64_t enabled_ns, uint64_t running_ns)
{
	assert_true(event->attr.read_format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	assert_true(event->attr.read_format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	event->times = (struct counter_times){ enabled_ns, running_ns };
}

static void put(struct fake_event *ring, const void *bytes, size_t size)
{
	struct perf_event_mmap_page *control = (void *)ring->pages;
	size_t offset = control->data_head % ring->ring_size, before_end = MIN(size, ring->ring_size - offset);
	uint8_t *data = ring->pages + getpagesize();

	memcpy(data + offset, bytes, before_end);
	memcpy(data, (const uint8_t *)bytes + before_end, size - before_end);
	control->data_head += size;
}

static void put_record(struct fake_event *ring, uint32_t type, uint16_t misc, const void *body, size_t size,
		       const uint64_t trailer[4])
{
	size_t trailer_size = type == PERF_RECORD_SAMPLE ? 0 : 4 * sizeof(uint64_t);
	struct perf_event_header header = { type, misc, (uint16_t)(sizeof(header) + size + trailer_size) };

	put(ring, &header, sizeof(header));
	put(ring, body, size);
	put(ring, trailer, trailer_size);
}

bool fake_kernel_write(struct fake_kernel *kernel, struct fake_event *event, uint32_t type, uint16_t misc,
		       uint64_t time_ns, const void *body, size_t size)
{
	const uint64_t trailer[] = { 0, time_ns, event->cpu, fake_event_id(kernel, event) };
	struct fake_event *ring = must(event->output);
	const struct perf_event_mmap_page *control = (void *)ring->pages;

	if (control->data_head - control->data_tail + size + 128 > ring->ring_size) {
		ring->n_dropped++;
		event->n_lost++;
		return false;
	}
	if (ring->n_dropped > 0)
		put_record(ring, PERF_RECORD_LOST, 0, (uint64_t[]){ event->id, ring->n_dropped }, 16, trailer);
	ring->n_dropped = 0;
	put_record(ring, type, misc, body, size, trailer);
	return true;
}
