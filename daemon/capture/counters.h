/* counters: opens a list of events on their CPUs.
 * Each online CPU gets a side-band ring, so that samples cannot crowd out the records that explain them, and one sample
 * ring that all its events share. What the machine cannot do is reduced, with a warning. */
#pragma once

#include "daemon/capture/decoder.h"
#include "daemon/capture/ring.h"

#define SAMPLE_RING_MIN (128 * KIB)

/* The kernel's side, which tests replace. All return -errno on failure. */
struct perf_host {
	int (*open)(void *userdata, const struct perf_event_attr *attr, unsigned cpu, int group_fd);
	int (*map)(void *userdata, int fd, size_t size, void **ret);
	void (*unmap)(void *userdata, void *pages, size_t size);
	int (*control)(void *userdata, int fd, unsigned long request, uintptr_t argument);
	void *userdata;
	/* NULL for close(). The last close of a counter waits for the kernel's RCU, which the loop must not. */
	void (*close)(int fd);
};

/* The real kernel, apart from open(), which takes privileges that only the opener has. */
extern const struct perf_host perf_host_real;

struct counter_settings {
	uint32_t stack_size;
	size_t ring_size; /* 0 to size it by the rate */
	uint64_t registers_mask;
	bool with_cgroups;
	bool is_for_one_cgroup; /* the host then confines every counter to it, but for one that asks for `ksymbol` */
	uint16_t max_stack;     /* kernel.perf_event_max_stack */
	uint64_t max_frequency; /* kernel.perf_event_max_sample_rate */
	unsigned slowdown;      /* the rates are halved this many times, and the weights grow to match */
};

struct counter {
	int fd;
	uint64_t id;
	uint32_t event;
	bool samples; /* false for a member, which its leader reads */
};

DEFINE_VEC(counter_vec, struct counter);

struct cpu_counters {
	unsigned cpu;
	int sideband_fd, kernel_code_fd, doorbell_fd;
	struct ring doorbell; /* signals each side-band record until it is full, which is soon */
	struct ring sideband,
		samples; /* the sample ring belongs to the first counter, and is zeroed if there is none */
	struct counter_vec counters;
};

DEFINE_VEC(cpu_counters_vec, struct cpu_counters);

struct counters {
	struct perf_host host;
	struct cpu_counters_vec cpus;
	struct decoder decoder;
	struct counter_settings settings; /* as far as the kernel supports them */
	bool can_read_losses;
	bool has_roomy_rings; /* no sample ring can fill between two beats */
};

/* Logs its failures. `events` ends up as what is really sampled. The counters start disabled. */
int counters_open(struct counters *counters, struct perf_host host, struct event_list *events,
		  const struct event_context *context, struct counter_settings settings);
int counters_enable(struct counters *counters);
int counters_stop_sampling(struct counters *counters);
void counters_done(struct counters *counters);

/* For a second set that only samples, and whose counters are opened one at a time while the loop runs. It has a single
 * event, and takes its settings from the first set. */
void counters_init_like(struct counters *counters, const struct counters *first, const struct event_list *events);
struct perf_event_attr counters_sampler_attr(const struct counters *counters, const struct event_list *events,
					     unsigned cpu);

/* Takes the descriptor, also on failure. */
int counters_adopt(struct counters *counters, const struct event_list *events, unsigned cpu, int fd, size_t ring_size);

/* How many samples the kernel has dropped on this CPU so far; 0 if it cannot say. */
uint64_t counters_read_losses(const struct counters *counters, const struct cpu_counters *cpu);

/* For how long the CPU's side-band counter has been running. That stands still once the kernel has killed it. */
int counters_read_running_ns(const struct cpu_counters *cpu, uint64_t *ret);

size_t counters_ring_bytes(const struct counters *counters);
