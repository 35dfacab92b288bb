/* Usage: floor ip|all CGROUP. Samples at 99 Hz and throws the records away, until it is killed. With "ip" a sample is
 * only the instruction pointer, and nothing else is recorded. With "all" the counters are those of profd. */

#include <err.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "daemon/capture/perf/counters.h"
#include "daemon/unwind/arch.h"

#define PASS_US 100000

static bool wants_only_ip;
static int cgroup_fd;

static int open_counter(void *userdata, const struct perf_event_attr *wanted, const char *cgroup, unsigned cpu,
			int group_fd)
{
	struct perf_event_attr attr = *wanted;
	long fd;

	if (wants_only_ip) {
		attr.sample_type = PERF_SAMPLE_IP;
		attr.sample_regs_user = attr.sample_stack_user = 0;
		attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = false;
	}
	fd = syscall(SYS_perf_event_open, &attr, cgroup_fd, cpu, group_fd, PERF_FLAG_PID_CGROUP);
	return fd < 0 ? negative_errno() : (int)fd;
}

int main(int argc, char **argv)
{
	struct counter_settings settings = { .stack_size = 65528,
					     .registers_mask = arch_registers_mask(),
					     .with_cgroups = true,
					     .max_frequency = UINT64_MAX };
	struct perf_host host = perf_host_real;
	static struct event_list events;
	struct event_context context;
	struct counters counters;
	struct complaint why;

	if (argc != 3 || (cgroup_fd = open(argv[2], O_RDONLY)) < 0)
		errx(EXIT_FAILURE, "Usage: floor ip|all CGROUP");
	wants_only_ip = streq(argv[1], "ip");
	host.open = open_counter;
	if (event_context_init(&context, "/sys", 99) < 0 ||
	    event_list_parse(&events, "cpu-clock", &context, &why) < 0 ||
	    counters_open(&counters, host, &events, &context, settings) < 0 || counters_enable(&counters) < 0)
		return EXIT_FAILURE;
	dprintf(STDOUT_FILENO, "%zu\n", counters_ring_bytes(&counters));
	for (;; usleep(PASS_US))
		VEC_FOREACH(cpu, &counters.cpus) {
			ring_discard(&cpu->sideband);
			ring_discard(&cpu->samples);
		}
}
