#include "daemon/opener/held-files.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "daemon/files/debug-file.h"
#include "daemon/opener/file-open.h"
#include "daemon/opener/file-watch.h"
#include "daemon/roles/protocol.h"

struct held_file {
	int fd;
	int root_fd; /* of the process that it was last opened for, where its debug file may be; or negative */
	char *path;  /* NULL if there was no memory for it */
	uint64_t n_holds;
	uint32_t watch;
};

#define HELD_FILE_NONE ((struct held_file){ .fd = -1, .root_fd = -1 })

static void held_file_done(struct held_file *file)
{
	closep(&file->fd);
	closep(&file->root_fd);
	free(file->path);
}

DEFINE_HASH(held_file_hash, struct file_stamp, struct held_file);

/* It is never held across a call that can block, as close() can. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_file_hash held_files;

/* Descriptors keep a process's mounts alive, so the newest take the place of the ones before. `opened` is left with
 * those, for the caller to close. */
static int hold(const struct file_stamp *stamp, struct held_file *opened)
{
	struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_ensure(&held_files, *stamp);
	if (file) {
		struct held_file before = file->n_holds > 0 ? *file : HELD_FILE_NONE;

		*file = *opened;
		file->n_holds = before.n_holds + 1;
		*opened = before;
	}
	pthread_mutex_unlock(&lock);
	return file ? 0 : -ENOMEM;
}

/* The root of the first of the tasks that is still there. */
static int open_root(const struct reach *reach)
{
	ARRAY_FOREACH(tid, reach->tids) {
		int fd;

		if (*tid == 0)
			break;
		fd = file_open_root(*tid);
		if (fd >= 0)
			return fd;
	}
	return -ESRCH;
}

/* 0 if it is not known. */
static uint64_t mount_id_at(int fd, const char *path)
{
	struct statx status;

	if (statx(fd, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &status) < 0)
		return 0;
	return status.stx_mask & STATX_MNT_ID ? status.stx_mnt_id : 0;
}

/* The opener keeps its own root mounted anyway. That of PID 1 is another under systemd, and may be hidden from it. */
static bool is_on_root_mount(const struct held_file *file)
{
	uint64_t id = mount_id_at(file->fd, "");

	if (id == 0 || id != mount_id_at(file->root_fd, ""))
		return false;
	return id == mount_id_at(AT_FDCWD, "/") || id == mount_id_at(AT_FDCWD, "/proc/1/root/");
}

static int open_and_hold(struct call *call, struct held_file *opened, struct open_reply *reply)
{
	struct open_request request;
	const char *path;
	int r;

	cursor_copy(&call->body, &request, sizeof(request));
	path = cursor_string(&call->body);
	if (request.source == FILE_MAPPED)
		opened->root_fd = open_root(&request.reach);
	r = call_enter_device(call, request.inode);
	if (r < 0)
		return r;
	opened->fd = file_open(&request, path, reply);
	if (opened->fd < 0)
		return opened->fd;

	opened->path = strdup(path);
	if (request.source == FILE_MAPPED)
		opened->watch = file_watch_add(OPENER_NOTICES_FD, opened->fd, &reply->stamp);
	reply->watch = opened->watch;
	reply->is_on_root_mount = opened->watch != 0 && is_on_root_mount(opened);
	return hold(&reply->stamp, opened);
}

int held_files_serve_open(struct call *call)
{
	/* What is left in it is closed only after the answer. */
	_cleanup_(held_file_done) struct held_file opened = HELD_FILE_NONE;
	struct open_reply reply = {};

	reply.error = open_and_hold(call, &opened, &reply);
	return call_answer_with(call, &reply, sizeof(reply));
}

int held_files_serve_release(struct call *call)
{
	_cleanup_(held_file_done) struct held_file released = HELD_FILE_NONE;
	struct release_request request;
	struct held_file *file;

	cursor_copy(&call->body, &request, sizeof(request));
	pthread_mutex_lock(&lock);
	file = held_file_hash_get(&held_files, request.stamp);
	if (file && file->n_holds > request.n_holds) {
		file->n_holds -= request.n_holds;
	} else if (file) {
		released = *file;
		held_file_hash_remove(&held_files, request.stamp);
	}
	pthread_mutex_unlock(&lock);
	file_watch_remove(OPENER_NOTICES_FD, released.watch);
	return 0;
}

/* A copy, since the loop may give up on a slow job and release its file. */
static struct held_file borrow(const struct file_stamp *stamp)
{
	struct held_file copy = HELD_FILE_NONE;
	const struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_get(&held_files, *stamp);
	if (file) {
		copy.fd = dup(file->fd);
		copy.root_fd = dup(file->root_fd);
		copy.path = strdup(file->path ?: "");
	}
	pthread_mutex_unlock(&lock);
	return copy;
}

static void send_debug_files(const struct job *job, const struct debug_files *files)
{
	for (size_t i = 0; i < files->n; i++) {
		struct parcel parcel = { .type = MESSAGE_DEBUG_FILE, .fd = &files->fds[i] };

		(void)message_send(OPENER_JOBS_FD((int)job->kind), &parcel);
	}
}

/* The host's debug file serves a container's program too, if it is of the same build. */
static void find_debug_files(struct job *job, const struct held_file *file)
{
	_cleanup_close_ int own_root_fd = open("/", O_PATH | O_CLOEXEC);
	_cleanup_close_ int cache_fd = -1;
	_cleanup_(debug_files_done) struct debug_files of_process = {}, of_host = {};
	struct debug_trust trust = { .trusts_all = job->is_for_recording, .owner = job->stamp.owner };
	const char *path = file->path ?: "";

	if (job->may_use_fetched)
		cache_fd = open(getenv(FETCH_CACHE_VARIABLE) ?: "", O_PATH | O_CLOEXEC);
	if (!job->is_for_several_devices) {
		(void)audience_of(file->root_fd, file->fd, &trust.audience);
		debug_files_find(&of_process, file->root_fd, &trust, job, path);
	}
	debug_files_find(&of_host, own_root_fd, &trust, job, path);
	debug_files_find_fetched(&of_host, cache_fd, job);
	job->has_local_debug_files = of_host.has_private || debug_files_exceed(&of_process, &of_host);
	send_debug_files(job, &of_process);
	send_debug_files(job, &of_host);
}

int held_files_serve_job(struct call *call)
{
	_cleanup_(held_file_done) struct held_file file = HELD_FILE_NONE;
	struct inode_id device;
	struct parcel parcel;
	struct job job;
	int r;

	cursor_copy(&call->body, &job, sizeof(job));
	if (job.kind >= N_JOB_KINDS)
		return -EINVAL;
	file = borrow(&job.stamp);
	device = (struct inode_id){ .major = major(job.stamp.device), .minor = minor(job.stamp.device) };
	if (job.kind != JOB_LOAD && call_enter_device(call, device) == 0)
		find_debug_files(&job, &file);

	parcel = (struct parcel){
		.type = MESSAGE_JOB,
		.id = call->id,
		.head = &job,
		.head_size = sizeof(job),
		.tail = call->body.at,
		.tail_size = call->body.left,
		.fd = &file.fd,
	};
	r = message_send(OPENER_JOBS_FD((int)job.kind), &parcel);
	call->is_answered = r == 0;
	return r;
}
