/* The opener keeps the capabilities and parses next to nothing. Any of its calls can block for as long as another user
 * likes, on a dead mount or a busy address space, so each request has a thread to itself. */

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "daemon/capture/cgroup-lookup.h"
#include "daemon/capture/snapshot.h"
#include "daemon/helper/message.h"
#include "daemon/image/debug-file.h"
#include "daemon/image/file-open.h"
#include "daemon/roles.h"

#define THREADS_MAX 32
#define THREAD_STACK_SIZE (256 * KIB)

struct held_file {
	int fd;
	int root_fd; /* of the process that it was first opened for, where its debug file may be; or -1 */
	char *path;
	uint64_t n_holds;
};

#define HELD_FILE_NONE ((struct held_file){ .fd = -1, .root_fd = -1 })

static void held_file_done(struct held_file *file)
{
	closep(&file->fd);
	closep(&file->root_fd);
	free(file->path);
}

DEFINE_HASH(held_file_hash, struct file_stamp, struct held_file);

/* Never held across a call that can block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_file_hash held_files;
static unsigned n_threads = 1, n_busy;

static void answer(enum message_type type, const void *body, size_t size, int fd)
{
	(void)message_send(OPENER_LOOP_FD,
			   &(struct parcel){ .type = type, .head = body, .head_size = size, .fd = &fd });
}

static int open_counter(struct cursor body, int group_fd)
{
	_cleanup_close_ int cgroup_fd = -1;
	struct counter_request request;
	const char *cgroup;
	long fd;

	cursor_copy(&body, &request, sizeof(request));
	cgroup = cursor_string(&body);
	if (*cgroup) {
		cgroup_fd = open(cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (cgroup_fd < 0)
			return negative_errno();
	}
	fd = syscall(SYS_perf_event_open, &request.attr, cgroup_fd, (int)request.cpu, group_fd,
		     PERF_FLAG_FD_CLOEXEC | (*cgroup ? PERF_FLAG_PID_CGROUP : 0));
	return fd < 0 ? negative_errno() : (int)fd;
}

static void serve_open_counter(const struct message *message)
{
	_cleanup_close_ int fd = open_counter(message_cursor(message), message->fd);
	int32_t error = MIN(fd, 0);

	answer(MESSAGE_OPEN_COUNTER, &error, sizeof(error), fd);
}

static void serve_list_pids(struct cursor body)
{
	_cleanup_(u32_vec_done) struct u32_vec pids = {};
	const char *cgroup = cursor_string(&body);

	/* A process that is missed here is read when it is first sampled. */
	(void)snapshot_list_pids(*cgroup ? cgroup : NULL, &pids);
	answer(MESSAGE_LIST_PIDS, pids.items, pids.n * sizeof(*pids.items), -1);
}

static void serve_read_process(struct cursor body)
{
	_cleanup_(byte_vec_done) struct byte_vec snapshot = {};
	struct process_request request;

	cursor_copy(&body, &request, sizeof(request));
	(void)snapshot_read(request.pid, (enum snapshot_depth)request.depth, &snapshot);
	answer(MESSAGE_READ_PROCESS, snapshot.items, snapshot.n, -1);
}

static void serve_look_up_cgroup(struct cursor body)
{
	struct {
		uint64_t id;
		char path[PATH_MAX];
	} reply = { .id = cursor_u64(&body) };

	(void)cgroup_lookup_path(reply.id, reply.path);
	answer(MESSAGE_LOOK_UP_CGROUP, &reply, sizeof(reply.id) + strlen(reply.path) + 1, -1);
}

/* Takes over `opened` if the file is new. */
static int hold(const struct file_stamp *stamp, struct held_file *opened)
{
	struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_ensure(&held_files, *stamp);
	if (file && file->n_holds == 0)
		*file = TAKE(*opened, HELD_FILE_NONE);
	if (file)
		file->n_holds++;
	pthread_mutex_unlock(&lock);
	return file ? 0 : -ENOMEM;
}

static void serve_open_file(struct cursor body)
{
	_cleanup_(held_file_done) struct held_file opened = HELD_FILE_NONE;
	struct open_request request;
	struct open_reply reply = {};
	const char *path;

	cursor_copy(&body, &request, sizeof(request));
	path = cursor_string(&body);
	for (size_t i = 0;
	     i < REACH_TASKS_MAX && request.reach.tids[i] && request.source == FILE_MAPPED && opened.root_fd < 0; i++)
		opened.root_fd = file_open_root(request.reach.tids[i]);
	opened.fd = file_open(&request, path, &reply);
	opened.path = strdup(path);
	reply.cookie = request.cookie;
	reply.error = opened.fd < 0 ? opened.fd : hold(&reply.stamp, &opened);
	answer(MESSAGE_OPEN_FILE, &reply, sizeof(reply), -1);
}

static void serve_release_file(struct cursor body)
{
	_cleanup_(held_file_done) struct held_file released = HELD_FILE_NONE;
	struct release_request request;
	struct held_file *file;

	cursor_copy(&body, &request, sizeof(request));
	pthread_mutex_lock(&lock);
	file = held_file_hash_get(&held_files, request.stamp);
	if (file && (file->n_holds -= MIN(request.n_holds, file->n_holds)) == 0) {
		released = *file;
		held_file_hash_remove(&held_files, request.stamp);
	}
	pthread_mutex_unlock(&lock);
}

/* A copy, since the loop may give up on a slow job and release its file. */
static struct held_file borrow(const struct file_stamp *stamp)
{
	struct held_file copy = HELD_FILE_NONE;
	const struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_get(&held_files, *stamp);
	if (file)
		copy = (struct held_file){ dup(file->fd), dup(file->root_fd), strdup(file->path ?: ""), 0 };
	pthread_mutex_unlock(&lock);
	return copy;
}

/* The host's debug file serves a container's program too, if it is of the same build. */
static void send_debug_files(const struct job *job, const struct held_file *file)
{
	_cleanup_close_ int own_root_fd = open("/", O_PATH | O_CLOEXEC);
	_cleanup_(debug_files_done) struct debug_files found = {};

	debug_files_find(&found, file->root_fd, &job->clues, file->path ?: "");
	debug_files_find(&found, own_root_fd, &job->clues, file->path ?: "");
	for (size_t i = 0; i < found.n; i++)
		(void)message_send(OPENER_JOBS_FD(JOB_NAME),
				   &(struct parcel){ .type = MESSAGE_DEBUG_FILE, .fd = &found.fds[i] });
}

static void serve_job(struct cursor body)
{
	_cleanup_(held_file_done) struct held_file file = HELD_FILE_NONE;
	struct parcel parcel = { .type = MESSAGE_JOB, .head = body.at, .head_size = body.left, .fd = &file.fd };
	struct job job;

	cursor_copy(&body, &job, sizeof(job));
	file = borrow(&job.stamp);
	if (job.kind == JOB_NAME)
		send_debug_files(&job, &file);
	if (job.kind < N_JOB_KINDS)
		(void)message_send(OPENER_JOBS_FD((int)job.kind), &parcel);
}

static void serve(const struct message *message)
{
	static void (*const servers[])(struct cursor) = {
		[MESSAGE_LIST_PIDS] = serve_list_pids,           [MESSAGE_READ_PROCESS] = serve_read_process,
		[MESSAGE_LOOK_UP_CGROUP] = serve_look_up_cgroup, [MESSAGE_OPEN_FILE] = serve_open_file,
		[MESSAGE_RELEASE_FILE] = serve_release_file,     [MESSAGE_JOB] = serve_job,
	};

	if (message->type == MESSAGE_OPEN_COUNTER)
		serve_open_counter(message);
	else if (message->type < ARRAY_SIZE(servers))
		servers[message->type](message_cursor(message));
}

static void *serve_forever(void *unused);

/* Keeps one thread free to take the next request. */
static void note_busy(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_mutex_lock(&lock);
	if (++n_busy == n_threads && n_threads < THREADS_MAX) {
		pthread_attr_init(&attributes);
		pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
		n_threads += pthread_create(&thread, &attributes, serve_forever, NULL) == 0;
		pthread_attr_destroy(&attributes);
	}
	pthread_mutex_unlock(&lock);
}

static void *serve_forever(void *unused)
{
	struct message message = MESSAGE_EMPTY;
	int r;

	while ((r = message_receive(OPENER_LOOP_FD, &message)) > 0) {
		note_busy();
		serve(&message);
		closep(&message.fd);
		pthread_mutex_lock(&lock);
		n_busy--;
		pthread_mutex_unlock(&lock);
	}
	_exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}

int opener_main(void)
{
	helper_begin(OPENER_ROLE);
	/* The threads hardly allocate, so a heap for each would be waste. */
	mallopt(M_ARENA_MAX, 1);
	serve_forever(NULL);
	return EXIT_FAILURE;
}
