#include "daemon/system-host.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/capture/perf/perf-threads.h"
#include "daemon/capture/proc/notices.h"
#include "daemon/loop/thread.h"
#include "daemon/machine/identity/identity.h"

/* Returns the error that every answer on the counter port begins with. */
static int call_opener(const struct system_host *system, struct parcel request, struct message *answer)
{
	int r = message_call(system->counters_fd, request, protocol_time_limit_ns(HELPER_OPENER), answer);
	struct cursor body;

	if (r < 0)
		return r;
	body = message_cursor(answer);
	return (int32_t)cursor_u32(&body);
}

static int open_counter(void *userdata, const struct perf_event_attr *attr, const char *cgroup, unsigned cpu,
			int group_fd)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	struct counter_request body = { .attr = *attr, .cpu = cpu };
	const char *path = cgroup ?: "";
	struct parcel request = {
		.type = MESSAGE_OPEN_COUNTER,
		.head = &body,
		.head_size = sizeof(body),
		.tail = path,
		.tail_size = strlen(path) + 1,
		.fd = &group_fd,
	};
	int r = call_opener(userdata, request, &answer);

	if (r < 0)
		return r;
	/* The kernel drops a descriptor for which we have no room. */
	if (answer.fd < 0)
		return -EMFILE;
	return TAKE_FD(answer.fd);
}

/* Only root may read tracefs. */
static int look_up_tracepoint(void *userdata, const char *system, const char *name, uint64_t *ret_id)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	struct parcel request = {
		.type = MESSAGE_LOOK_UP_TRACEPOINT,
		.head = system,
		.head_size = strlen(system) + 1,
		.tail = name,
		.tail_size = strlen(name) + 1,
	};
	struct tracepoint_reply reply;
	struct cursor body;
	int r = call_opener(userdata, request, &answer);

	if (r < 0)
		return r;
	body = message_cursor(&answer);
	cursor_copy(&body, &reply, sizeof(reply));
	*ret_id = reply.id;
	return 0;
}

static size_t lockable_bytes(void *userdata)
{
	return perf_lockable_bytes();
}

static int run_in_thread(void *userdata, void (*run)(void *argument), void *argument)
{
	struct system_host *system = userdata;

	/* The thread will wait for the opener, so the loop must notice if that stays silent. */
	helpers_expect_opener(system->helpers);
	return thread_start((struct thread_settings){ .name = "profd-renew" }, run, argument);
}

static int open_device_notices(void *userdata)
{
	return notices_open_devices();
}

static int open_owner_notices(void *userdata)
{
	return notices_open_owners();
}

static bool process_exists(void *userdata, uint32_t pid)
{
	return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
}

/* This needs no privileges, and takes none of the process's sleeping locks. */
static uint32_t owner_of_files(void *userdata, uint32_t tid)
{
	struct system_host *system = userdata;
	struct stat status;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/stat", tid);
	if (stat(path, &status) == 0)
		return status.st_uid;
	if (!system->has_told_of_hidepid && process_exists(system, tid) && stat("/proc/1/stat", &status) < 0) {
		system->has_told_of_hidepid = true;
		log_notice("/proc is mounted with hidepid=, so ordinary users will not see their own processes. Put "
			   "profd in the group that the mount's gid= names, with SupplementaryGroups=.");
	}
	return UID_UNKNOWN;
}

void system_host_init(struct system_host *system, struct helpers *helpers)
{
	struct perf_host perf = perf_host_real;

	perf.open = open_counter;
	perf.map = perf_map_ring;
	perf.close_later = perf_close_later;
	perf.userdata = system;
	*system = (struct system_host){
		.host = {
			.sysfs = "/sys",
			.perf = perf,
			.look_up_tracepoint = look_up_tracepoint,
			.lockable_bytes = lockable_bytes,
			.run_in_thread = run_in_thread,
			.open_device_notices = open_device_notices,
			.open_owner_notices = open_owner_notices,
			.process_exists = process_exists,
			.owner_of_files = owner_of_files,
			.userdata = system,
		},
		.helpers = helpers,
		.counters_fd = helpers_counters_socket(helpers),
	};
}

size_t system_raise_limits(void)
{
	struct rlimit descriptors = {};

	/* Counters for each event and CPU soon exceed the usual soft limit. */
	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
	/* So that the loop can map more rings after it has given up its capabilities. */
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	return descriptors.rlim_cur;
}
