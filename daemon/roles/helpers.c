#include "daemon/roles/helpers.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/catalog/file-watch.h"
#include "daemon/roles/heartbeat.h"
#include "daemon/roles/link.h"
#include "daemon/roles/trouble.h"

#define JOB_CHECK_NS (500 * NS_PER_MS)

static const uint64_t job_time_limit_s[N_JOB_KINDS] = { [JOB_LOAD] = 10, [JOB_NAME] = 30, [JOB_LOCATE] = 60 };

struct worker {
	struct helpers *helpers;
	enum job_kind kind;
	int jobs_fd; /* the worker's end, which we keep for its successors and never read */
	struct child *child;
	struct link *link;
	struct event *deadline; /* the next check on its job */
	uint64_t job_serial, job_age_ns, blocked_ns, cpu_ns;
};

struct helpers {
	struct event_base *base;
	const struct helper_handlers *handlers;
	struct child *opener;
	int opener_fd; /* until it becomes the link */
	int counters_fd, notices_fd;
	struct link *opener_link;
	struct heartbeat heartbeat; /* the opener's */
	struct worker workers[N_JOB_KINDS];
};

static void stop_worker(struct worker *worker)
{
	link_free(TAKE_PTR(worker->link));
	child_abandon(TAKE_PTR(worker->child));
}

/* The catalog tries the file again later. */
static void lose_job(struct worker *worker, const char *fate)
{
	const struct helper_handlers *handlers = worker->helpers->handlers;

	event_del(worker->deadline);
	catalog_job_failed(handlers->catalog, worker->kind, fate);
	handlers->progress(handlers->userdata);
}

static void fail_job(struct worker *worker, const char *fate)
{
	stop_worker(worker);
	lose_job(worker, fate);
}

static void on_worker_exit(void *userdata, int wait_status)
{
	char fate[64] = "gave up";

	if (WIFSIGNALED(wait_status))
		snprintf(fate, sizeof(fate), "died of SIG%s", sigabbrev_np(WTERMSIG(wait_status)) ?: "?");
	fail_job(userdata, fate);
}

static void check_later(struct worker *worker)
{
	struct timeval delay = ns_to_timeval(JOB_CHECK_NS);

	event_add(worker->deadline, &delay);
}

/* Samples wait for a load, so all its time counts. Other jobs may take long, as long as they are at work. */
static uint64_t delay_of(struct worker *worker)
{
	uint64_t cpu_ns = worker->child ? process_cpu_ns(child_pid(worker->child)) : 0;

	worker->blocked_ns = TAKE(worker->cpu_ns, cpu_ns) == cpu_ns ? worker->blocked_ns + JOB_CHECK_NS : 0;
	return worker->kind == JOB_LOAD ? worker->job_age_ns : worker->blocked_ns;
}

static void on_worker_deadline(evutil_socket_t unused, short what, void *userdata)
{
	struct worker *worker = userdata;
	struct catalog *catalog = worker->helpers->handlers->catalog;

	/* The delay is then not the file's fault. */
	if (worker->child && child_continue(worker->child)) {
		log_warning(WORKER_ROLE " (PID %d) had been stopped by a signal, so profd has continued it.",
			    child_pid(worker->child));
		check_later(worker);
		return;
	}
	worker->job_age_ns += JOB_CHECK_NS;
	if (worker->job_age_ns >= job_time_limit_s[worker->kind] * NS_PER_S) {
		fail_job(worker, "ran out of time");
	} else if (catalog_job_should_yield(catalog, worker->kind, delay_of(worker))) {
		stop_worker(worker);
		catalog_yield_job(catalog, worker->kind);
		worker->helpers->handlers->progress(worker->helpers->handlers->userdata);
	} else {
		check_later(worker);
	}
}

static void on_worker_hangup(void *userdata)
{
	child_kill(((struct worker *)userdata)->child);
}

static void check_opener_descriptors(int error)
{
	if (error == -EMFILE || error == -ENFILE)
		trouble_report(TROUBLE_OPENER_DESCRIPTORS,
			       "The opener process cannot open files, so new code has no names. %s",
			       shortage_advice(error));
}

/* Such an answer must not be taken for what the file holds. */
static bool has_lacked_descriptor(const struct worker *worker, const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct job_reply reply;

	cursor_copy(&body, &reply, sizeof(reply));
	if (reply.serial != worker->job_serial)
		return false;
	if (message->has_lost_fd)
		trouble_report_errno(EMFILE, "take a file's unwind tables");
	check_opener_descriptors(reply.error);
	return message->has_lost_fd || reply.error == -EMFILE || reply.error == -ENFILE;
}

static void on_worker_message(void *userdata, struct message *message)
{
	struct worker *worker = userdata;
	const struct helper_handlers *handlers = worker->helpers->handlers;

	if (has_lacked_descriptor(worker, message)) {
		lose_job(worker, "lacked a file descriptor");
		return;
	}
	if (!catalog_job_answered(handlers->catalog, worker->kind, message))
		return;
	if (!catalog_is_busy(handlers->catalog, worker->kind))
		event_del(worker->deadline);
	handlers->progress(handlers->userdata);
}

static int start_worker(struct worker *worker)
{
	_cleanup_close_ int ours = -1, theirs = -1;
	struct event_base *base = worker->helpers->base;
	int r = message_socket_pair(&ours, &theirs);

	if (r < 0) {
		trouble_report_errno(r, "start " WORKER_ROLE);
		return r;
	}
	r = child_spawn(base, WORKER_ROLE, (int[]){ theirs, worker->jobs_fd }, 2, on_worker_exit, worker,
			&worker->child);
	r = r
		    ?: link_new(base, TAKE_FD(ours),
				(struct link_handlers){ on_worker_message, on_worker_hangup, worker }, &worker->link);
	if (r < 0)
		stop_worker(worker);
	return r;
}

static void on_opener_hangup(void *userdata)
{
	const struct helper_handlers *handlers = ((struct helpers *)userdata)->handlers;

	handlers->opener_lost(handlers->userdata);
}

static void on_opener_exit(void *userdata, int wait_status)
{
	/* Before helpers_connect() there is nobody to tell. The link's hangup reports it afterwards. */
	if (!((struct helpers *)userdata)->handlers)
		return;
	on_opener_hangup(userdata);
}

static int ping_opener(void *userdata)
{
	struct helpers *helpers = userdata;

	return link_send(helpers->opener_link, &(struct parcel){ .type = MESSAGE_PING });
}

static void on_opener_silent(void *userdata, unsigned silent_s)
{
	struct helpers *helpers = userdata;

	/* In time for the samples that wait for it. */
	if (child_continue(helpers->opener)) {
		log_warning("The opener process had been stopped by a signal, so profd has continued it.");
		return;
	}
	if (silent_s < HEARTBEAT_STALLED_S)
		return;
	trouble_report(
		TROUBLE_OPENER_STALLED,
		"The opener process has not answered for %u s, so new code has no names. Check that pid %d is not "
		"frozen or traced, and that no mount hangs.",
		silent_s, child_pid(helpers->opener));
	helpers->handlers->opener_silent(helpers->handlers->userdata, silent_s);
}

static void on_opener_message(void *userdata, struct message *message)
{
	struct helpers *helpers = userdata;
	const struct helper_handlers *handlers = helpers->handlers;
	struct cursor body = message_cursor(message);
	struct open_reply reply;

	if (heartbeat_note_answer(&helpers->heartbeat, message->type == MESSAGE_PING)) {
		trouble_clear(TROUBLE_OPENER_STALLED);
		log_notice("The opener process answers again.");
	}
	switch (message->type) {
	case MESSAGE_PING:
		check_opener_descriptors((int32_t)cursor_u32(&body));
		return;
	case MESSAGE_OPEN_FILE:
		cursor_copy(&body, &reply, sizeof(reply));
		check_opener_descriptors(reply.error);
		catalog_file_opened(handlers->catalog, &reply);
		break;
	case MESSAGE_READ_JIT:
		catalog_jit_was_read(handlers->catalog, body);
		break;
	case MESSAGE_READ_MEMORY:
		live_memory_take_answer(handlers->memory, body);
		break;
	default:
		handlers->process_answer(handlers->userdata, message);
		return;
	}
	handlers->progress(handlers->userdata);
}

void helpers_free(struct helpers *helpers)
{
	if (!helpers)
		return;
	ARRAY_FOREACH(worker, helpers->workers) {
		link_free(worker->link);
		child_free(worker->child);
		closep(&worker->jobs_fd);
		if (worker->deadline)
			event_free(worker->deadline);
	}
	heartbeat_done(&helpers->heartbeat);
	link_free(helpers->opener_link);
	closep(&helpers->opener_fd);
	closep(&helpers->counters_fd);
	closep(&helpers->notices_fd);
	child_free(helpers->opener);
	free(helpers);
}

int helpers_new(struct event_base *base, struct helpers **ret)
{
	struct helpers *helpers = malloc(sizeof(*helpers));
	int opener_fds[3 + N_JOB_KINDS], r;

	if (!helpers)
		return -ENOMEM;
	*helpers = (struct helpers){ .base = base, .opener_fd = -1, .counters_fd = -1 };
	memset(opener_fds, -1, sizeof(opener_fds));
	/* Where the user has no instance left, every mapping is opened. */
	helpers->notices_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	opener_fds[2] = helpers->notices_fd < 0 ? open("/dev/null", O_RDONLY | O_CLOEXEC)
						: fcntl(helpers->notices_fd, F_DUPFD_CLOEXEC, 0);
	r = message_socket_pair(&helpers->opener_fd, &opener_fds[0])
		    ?: message_socket_pair(&helpers->counters_fd, &opener_fds[1]);
	for (int kind = 0; kind < N_JOB_KINDS; kind++) {
		struct worker *worker = &helpers->workers[kind];

		*worker = (struct worker){ helpers, (enum job_kind)kind, -1,
					   .deadline = evtimer_new(base, on_worker_deadline, worker) };
		r = r ?: worker->deadline ? message_socket_pair(&worker->jobs_fd, &opener_fds[3 + kind]) : -ENOMEM;
	}
	r = r
		    ?: child_spawn(base, OPENER_ROLE, opener_fds, ARRAY_SIZE(opener_fds), on_opener_exit, helpers,
				   &helpers->opener);
	ARRAY_FOREACH(fd, opener_fds)
		closep(fd);
	if (r < 0)
		helpers_free(helpers);
	else
		*ret = helpers;
	return r;
}

int helpers_connect(struct helpers *helpers, const struct helper_handlers *handlers)
{
	int r = heartbeat_init(&helpers->heartbeat, helpers->base,
			       (struct heartbeat_handlers){ ping_opener, on_opener_silent, helpers });

	if (r < 0)
		return r;
	helpers->handlers = handlers;
	return link_new(helpers->base, TAKE_FD(helpers->opener_fd),
			(struct link_handlers){ on_opener_message, on_opener_hangup, helpers }, &helpers->opener_link);
}

static int ask_opener(struct helpers *helpers, const struct parcel *parcel)
{
	heartbeat_note_request(&helpers->heartbeat);
	return link_send(helpers->opener_link, parcel);
}

static int ask_opener_with(struct helpers *helpers, enum message_type type, const void *body, size_t size)
{
	return ask_opener(helpers, &(struct parcel){ .type = type, .head = body, .head_size = size });
}

static struct parcel with_path(enum message_type type, const void *head, size_t head_size, const char *path)
{
	return (struct parcel){ .type = type,
				.head = head,
				.head_size = head_size,
				.tail = path ?: "",
				.tail_size = strlen(path ?: "") + 1 };
}

int helpers_counters_socket(struct helpers *helpers)
{
	if (helpers->opener_link)
		heartbeat_note_request(&helpers->heartbeat);
	return helpers->counters_fd;
}

void helpers_shut_counters_socket(struct helpers *helpers)
{
	if (helpers)
		shutdown(helpers->counters_fd, SHUT_RDWR);
}

int helpers_list_pids(struct helpers *helpers, const char *cgroup)
{
	struct parcel parcel = with_path(MESSAGE_LIST_PIDS, NULL, 0, cgroup);

	return ask_opener(helpers, &parcel);
}

int helpers_look_up_cgroup(struct helpers *helpers, uint64_t id)
{
	return ask_opener_with(helpers, MESSAGE_LOOK_UP_CGROUP, &id, sizeof(id));
}

int helpers_read_process(struct helpers *helpers, uint32_t pid, enum snapshot_depth depth)
{
	struct process_request request = { pid, depth };

	return ask_opener_with(helpers, MESSAGE_READ_PROCESS, &request, sizeof(request));
}

int helpers_open_ring(struct helpers *helpers, const struct ring_request *request, const char *cgroup)
{
	struct parcel parcel = with_path(MESSAGE_OPEN_RING, request, sizeof(*request), cgroup);

	return ask_opener(helpers, &parcel);
}

int helpers_list_bpf(struct helpers *helpers)
{
	return ask_opener(helpers, &(struct parcel){ .type = MESSAGE_LIST_BPF });
}

int helpers_read_memory(void *helpers, const struct memory_request *request)
{
	return ask_opener_with(helpers, MESSAGE_READ_MEMORY, request, sizeof(*request));
}

static int read_jit(void *userdata, const struct jit_request *request, const char *dump_path)
{
	struct parcel parcel = with_path(MESSAGE_READ_JIT, request, sizeof(*request), dump_path);

	return ask_opener(userdata, &parcel);
}

static void release_jit(void *userdata, uint64_t serial)
{
	(void)ask_opener_with(userdata, MESSAGE_RELEASE_JIT, &serial, sizeof(serial));
}

static int open_file(void *userdata, const struct open_request *request, const char *path)
{
	struct parcel parcel = with_path(MESSAGE_OPEN_FILE, request, sizeof(*request), path);

	return ask_opener(userdata, &parcel);
}

static void release_file(void *userdata, const struct release_request *request)
{
	(void)ask_opener_with(userdata, MESSAGE_RELEASE_FILE, request, sizeof(*request));
}

static int start_job(void *userdata, const struct job *job, const uint64_t *addresses, size_t n_addresses)
{
	struct helpers *helpers = userdata;
	struct worker *worker = &helpers->workers[job->kind];
	struct parcel parcel = { MESSAGE_JOB, job, addresses, sizeof(*job), n_addresses * sizeof(*addresses), NULL };
	int r;

	if (!worker->child) {
		r = start_worker(worker);
		if (r < 0)
			return r;
	}
	r = job->is_without_files ? link_send(worker->link, &parcel) : ask_opener(helpers, &parcel);
	if (r < 0)
		return r;
	worker->job_serial = job->serial;
	worker->job_age_ns = worker->blocked_ns = 0;
	check_later(worker);
	return 0;
}

static int read_changes(void *userdata, struct u32_vec *ended)
{
	return file_watch_read(((struct helpers *)userdata)->notices_fd, ended);
}

struct catalog_host helpers_catalog_host(struct helpers *helpers)
{
	return (struct catalog_host){
		open_file, release_file, start_job, read_jit, release_jit, helpers, read_changes
	};
}

/* statm takes no lock, so reading it cannot stall the loop. */
static void add_usage(struct usage_totals *totals, pid_t pid)
{
	uint64_t resident_pages, file_pages;
	char line[128], *rest;

	totals->cpu_ns += process_cpu_ns(pid);
	if (read_line(line, sizeof(line), "/proc/%d/statm", pid) < 0 || !(rest = strchr(line, ' ')))
		return;
	resident_pages = strtoull(rest, &rest, 10);
	file_pages = strtoull(rest, NULL, 10);
	totals->resident_bytes += resident_pages * (uint64_t)getpagesize();
	totals->anonymous_bytes += (resident_pages - MIN(file_pages, resident_pages)) * (uint64_t)getpagesize();
}

struct usage_totals helpers_usage(const struct helpers *helpers, pid_t writer)
{
	struct usage_totals totals = {};
	struct rusage dead = {};

	getrusage(RUSAGE_CHILDREN, &dead);
	timeradd(&dead.ru_utime, &dead.ru_stime, &dead.ru_utime);
	totals.cpu_ns = (uint64_t)dead.ru_utime.tv_sec * NS_PER_S + (uint64_t)dead.ru_utime.tv_usec * NS_PER_US;
	add_usage(&totals, getpid());
	add_usage(&totals, child_pid(helpers->opener));
	add_usage(&totals, writer);
	ARRAY_FOREACH(worker, helpers->workers)
		if (worker->child)
			add_usage(&totals, child_pid(worker->child));
	return totals;
}

uint64_t helpers_cpu_ns(const struct helpers *helpers, pid_t writer)
{
	uint64_t cpu_ns = process_cpu_ns(child_pid(helpers->opener)) + process_cpu_ns(writer);

	ARRAY_FOREACH(worker, helpers->workers)
		cpu_ns += worker->child ? process_cpu_ns(child_pid(worker->child)) : 0;
	return cpu_ns;
}

void helpers_stop_idle_workers(struct helpers *helpers)
{
	ARRAY_FOREACH(worker, helpers->workers)
		if (!catalog_is_busy(helpers->handlers->catalog, worker->kind))
			stop_worker(worker);
}
