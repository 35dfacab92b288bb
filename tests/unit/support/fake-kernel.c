#include "tests/unit/support/fake-kernel.h"

#include <sys/mman.h>

#include "tests/unit/support/sysfs.h"
#include "tests/unit/support/test.h"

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

static int fake_open(void *userdata, const struct perf_event_attr *attr, unsigned cpu, int group_fd)
{
	struct fake_kernel *kernel = userdata;
	struct fake_event *leader = by_fd(kernel, group_fd), *closed;
	int r = cpuset_has(&hybrid_machine()->online, cpu) ? check_pmu(kernel, attr, cpu) : -ENODEV, fd;

	if (r < 0)
		return r;
	if (group_fd >= 0 && (!leader || leader->cpu != cpu || leader->leader))
		return -EINVAL;
	fd = memfd_create("counter", MFD_CLOEXEC);
	closed = by_fd(kernel, fd);
	if (closed)
		closed->fd = -1;
	assert_true(kernel->n_events < ARRAY_SIZE(kernel->events));
	kernel->events[kernel->n_events++] =
		(struct fake_event){ .fd = fd, .attr = *attr, .cpu = cpu, .leader = leader };
	return fd;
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
	return 1000 + (uint64_t)(event - kernel->events);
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

	kernel->has_pmu = true;
	kernel->lockable_bytes = SIZE_MAX;
	return kernel;
}

void fake_kernel_free(struct fake_kernel *kernel)
{
	counters_done(&kernel->counters);
	assert_int_equal(kernel->locked_bytes, 0);
	free(kernel);
}

int fake_kernel_open(struct fake_kernel *kernel, const char *spec, size_t ring_size)
{
	struct counter_settings settings = { .stack_size = 65528, .ring_size = ring_size, .max_frequency = 5000 };
	struct perf_host host = {
		.open = fake_open, .map = fake_map, .unmap = fake_unmap, .control = fake_control, .userdata = kernel
	};
	struct complaint why;

	assert_ok(event_list_parse(&kernel->list, spec, hybrid_machine(), &why));
	return counters_open(&kernel->counters, host, &kernel->list, hybrid_machine(), settings)
		       ?: counters_enable(&kernel->counters);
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

void fake_event_set_times(const struct fake_event *event, uint64_t enabled_ns, uint64_t running_ns)
{
	const uint64_t reading[] = { 1, enabled_ns, running_ns, 0, 0, 0 };

	assert_true(event->attr.read_format & PERF_FORMAT_TOTAL_TIME_ENABLED);
	assert_true(event->attr.read_format & PERF_FORMAT_TOTAL_TIME_RUNNING);
	assert_int_equal(pwrite(event->fd, reading, sizeof(reading), 0), sizeof(reading));
	assert_int_equal(lseek(event->fd, 0, SEEK_SET), 0);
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
		return false;
	}
	if (ring->n_dropped > 0)
		put_record(ring, PERF_RECORD_LOST, 0, (uint64_t[]){ trailer[3], TAKE(ring->n_dropped, 0) }, 16,
			   trailer);
	put_record(ring, type, misc, body, size, trailer);
	return true;
}
