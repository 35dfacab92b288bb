#include "daemon/capture/perf/perf-threads.h"

#include <linux/capability.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/io.h"
#include "daemon/loop/outbox.h"
#include "daemon/loop/thread.h"
#include "daemon/roles/confine.h"

struct map_call {
	int fd;
	size_t size;
	void *pages;
	int error;
};

static struct {
	bool is_started;
	pthread_mutex_t lock; /* the loop and a renewal's thread both call */
	sem_t asked, answered;
	struct map_call *call;
} mapper = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void close_now(int fd, const char *unused)
{
	close(fd);
}

/* The limit on descriptors bounds it sooner. */
static struct outbox closer = { .name = "profd-close", .bytes_max = 4 * MIB, .deliver = close_now };

static void map_now(struct map_call *call)
{
	/* Without PROT_WRITE the kernel would overwrite what we have not read. */
	call->pages = mmap(NULL, call->size, PROT_READ | PROT_WRITE, MAP_SHARED, call->fd, 0);
	if (call->pages == MAP_FAILED)
		call->error = negative_errno();
}

static void map_forever(void *unused)
{
	for (;;) {
		TEMP_FAILURE_RETRY(sem_wait(&mapper.asked));
		map_now(mapper.call);
		sem_post(&mapper.answered);
	}
}

static void map_in_thread(struct map_call *call)
{
	pthread_mutex_lock(&mapper.lock);
	mapper.call = call;
	sem_post(&mapper.asked);
	TEMP_FAILURE_RETRY(sem_wait(&mapper.answered));
	mapper.call = NULL;
	pthread_mutex_unlock(&mapper.lock);
}

static rlim_t read_lock_limit(void)
{
	struct rlimit limit = {};

	getrlimit(RLIMIT_MEMLOCK, &limit);
	return limit.rlim_cur;
}

int perf_threads_start(void)
{
	int r = outbox_start(&closer);

	if (r < 0 || read_lock_limit() == RLIM_INFINITY || !confine_has_capability(CAP_IPC_LOCK))
		return r;
	sem_init(&mapper.asked, false, 0);
	sem_init(&mapper.answered, false, 0);
	r = thread_start((struct thread_settings){ .name = "profd-mmap", .may_lock_memory = true }, map_forever, NULL);
	mapper.is_started = r == 0;
	return r;
}

int perf_map_ring(void *unused, int fd, size_t size, void **ret)
{
	struct map_call call = { .fd = fd, .size = size };

	if (mapper.is_started)
		map_in_thread(&call);
	else
		map_now(&call);
	if (call.error < 0)
		return call.error;
	*ret = call.pages;
	return 0;
}

/* 0 if it cannot be read. */
static long read_sysctl(const char *name)
{
	char line[32];

	if (read_line(line, sizeof(line), "/proc/sys/kernel/%s", name) < 0)
		return 0;
	return strtol(line, NULL, 10);
}

/* The kernel charges a ring to the user's allowance, and what exceeds that to the process's limit. */
size_t perf_lockable_bytes(void)
{
	rlim_t limit = read_lock_limit();

	if (mapper.is_started || limit == RLIM_INFINITY || confine_has_capability(CAP_IPC_LOCK) ||
	    read_sysctl("perf_event_paranoid") < 0)
		return SIZE_MAX;
	return limit + (size_t)(read_sysctl("perf_event_mlock_kb") * sysconf(_SC_NPROCESSORS_ONLN)) * KIB;
}

void perf_close_later(int fd)
{
	if (fd < 0)
		return;
	if (!closer.is_started || outbox_put(&closer, fd, "") < 0)
		close(fd);
}
