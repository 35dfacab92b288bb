/* counters: opens a list of events on their CPUs.
 * Each online CPU gets a side-band ring, so that samples cannot crowd out the records that explain them, and one sample
 * ring that all its events share. A counter that samples has a twin, with which it takes turns (turns.h). What the
 * machine cannot do is reduced, with a warning. */
#pragma once

#include "daemon/capture/perf/decoder.h"
#include "daemon/capture/perf/ring.h"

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

struct counter_times {
	uint64_t enabled_ns, running_ns; /* the second only while it is on its PMU */
};

struct counter {
	int fd;
	uint64_t id;
	uint32_t event;
	bool samples;                 /* false for a member, which its leader reads */
	bool takes_turns;             /* it samples, and is one of a pair */
	bool is_twin;                 /* the second of a pair, or a member of that one's group */
	bool has_times;               /* it samples, and its group needs a PMU */
	bool drops_host, drops_guest; /* for :G and :H, which the kernel applies only to a PMU's events */
	struct counter_times judged;  /* for multiplexing_check() */
};

DEFINE_VEC(counter_vec, struct counter);

/* Zeroed until turns_take() first sees it. */
struct turn {
	uint64_t begin_ns;
	uint64_t length_ns; /* on average: it lasts from half of this to half as much again */
	uint64_t n_samples; /* of tasks, as the drain finds them */
};

struct cpu_counters {
	unsigned cpu;
	int sideband_fd, kernel_code_fd, doorbell_fd;
	struct ring doorbell; /* signals each side-band record until it is full, which is soon */
	struct ring sideband,
		samples; /* the sample ring belongs to the first counter, and is zeroed if there is none */
	struct counter_vec counters;
	bool runs_twins;
	struct turn turn;
};

DEFINE_VEC(cpu_counters_vec, struct cpu_counters);

struct counters {
	struct perf_host host;
	struct cpu_counters_vec cpus;
	struct decoder decoder;
	struct counter_settings settings; /* as far as the kernel supports them */
	bool can_read_losses, is_sampling;
	bool has_roomy_rings; /* no sample ring can fill between two beats */
};

/* Logs its failures. `events` ends up as what is really sampled. The counters start disabled. */
int counters_open(struct counters *counters, struct perf_host host, struct event_list *events,
		  const struct event_context *context, struct counter_settings settings);
int counters_enable(struct counters *counters);
int counters_stop_sampling(struct counters *counters);
void counters_done(struct counters *counters);

/* Pauses the counters whose turn it was on this CPU, and resumes the others. */
void counters_change_over(struct counters *counters, struct cpu_counters *cpu);

/* For a second set that only samples, and whose counters are opened one at a time while the loop runs. It has a single
 * event, and takes its settings from the first set. */
void counters_init_like(struct counters *counters, const struct counters *first, const struct event_list *events);
struct perf_event_attr counters_sampler_attr(const struct counters *counters, const struct event_list *events,
					     unsigned cpu);
struct perf_event_attr counters_twin_attr(const struct counters *counters, const struct event_list *events,
					  unsigned cpu);

/* These take the descriptor, also on failure. A CPU's twin comes after its first counter, whose ring it shares. */
int counters_adopt(struct counters *counters, const struct event_list *events, unsigned cpu, int fd, size_t ring_size);
int counters_adopt_twin(struct counters *counters, const struct event_list *events, unsigned cpu, int fd);

/* How many samples the kernel has dropped on this CPU so far; 0 if it cannot say. */
uint64_t counters_read_losses(const struct counters *counters, const struct cpu_counters *cpu);

/* Of a counter that has them. */
int counters_read_times(const struct counters *counters, const struct counter *counter, struct counter_times *ret);

/* For how long the CPU's side-band counter has been running. That stands still once the kernel has killed it. */
int counters_read_running_ns(const struct cpu_counters *cpu, uint64_t *ret);

size_t counters_ring_bytes(const struct counters *counters);
