#include <fcntl.h>
#include <pthread.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "daemon/catalog/file-watch.h"
#include "daemon/opener/debug-file.h"
#include "daemon/opener/file-open.h"
#include "daemon/opener/jit-follow.h"
#include "daemon/opener/opener.h"

struct held_file {
	int fd;
	int root_fd; /* of the process that it was last opened for, where its debug file may be; or -1 */
	char *path;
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

/* NULL while a thread is reading. */
DEFINE_HASH(follower_hash, uint64_t, struct jit_follower *);

/* Never held across a call that can block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_file_hash held_files;
static struct follower_hash followers;

/* The descriptors keep a process's mounts, so the newest take the place of the last, which `opened` is left with. */
static int hold(const struct file_stamp *stamp, struct held_file *opened)
{
	struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_ensure(&held_files, *stamp);
	if (file) {
		opened->n_holds = file->n_holds + 1;
		*file = TAKE(*opened, file->n_holds > 0 ? *file : HELD_FILE_NONE);
	}
	pthread_mutex_unlock(&lock);
	return file ? 0 : -ENOMEM;
}

void opener_open_file(struct cursor body)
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
	opened.fd = opener_enter_device(request.inode) ?: file_open(&request, path, &reply);
	opened.path = strdup(path);
	if (opened.fd >= 0 && request.source == FILE_MAPPED)
		reply.watch = opened.watch = file_watch_add(OPENER_NOTICES_FD, opened.fd, &reply.stamp);
	reply.cookie = request.cookie;
	reply.error = opened.fd < 0 ? opened.fd : hold(&reply.stamp, &opened);
	opener_answer(MESSAGE_OPEN_FILE, &reply, sizeof(reply), -1);
}

void opener_release_file(struct cursor body)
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
	file_watch_remove(OPENER_NOTICES_FD, released.watch);
}

/* A copy, since the loop may give up on a slow job and release its file. */
static struct held_file borrow(const struct file_stamp *stamp)
{
	struct held_file copy = HELD_FILE_NONE;
	const struct held_file *file;

	pthread_mutex_lock(&lock);
	file = held_file_hash_get(&held_files, *stamp);
	if (file)
		copy = (struct held_file){ dup(file->fd), dup(file->root_fd), strdup(file->path ?: ""), 0, 0 };
	pthread_mutex_unlock(&lock);
	return copy;
}

static void send_debug_files(const struct job *job, const struct debug_files *files)
{
	for (size_t i = 0; i < files->n; i++)
		(void)message_send(OPENER_JOBS_FD((int)job->kind),
				   &(struct parcel){ .type = MESSAGE_DEBUG_FILE, .fd = &files->fds[i] });
}

/* The host's debug file serves a container's program too, if it is of the same build. */
static void find_debug_files(struct job *job, const struct held_file *file)
{
	_cleanup_close_ int own_root_fd = open("/", O_PATH | O_CLOEXEC);
	_cleanup_close_ int cache_fd =
		job->may_use_fetched ? open(getenv(FETCH_CACHE_VARIABLE) ?: "", O_PATH | O_CLOEXEC) : -1;
	_cleanup_(debug_files_done) struct debug_files of_process = {}, of_host = {};
	struct debug_trust trust = { .trusts_all = job->is_for_recording, .owner = job->stamp.owner };

	if (!job->is_for_several_devices) {
		(void)audience_of(file->root_fd, file->fd, &trust.audience);
		debug_files_find(&of_process, file->root_fd, &trust, job, file->path ?: "");
	}
	debug_files_find(&of_host, own_root_fd, &trust, job, file->path ?: "");
	debug_files_find_fetched(&of_host, cache_fd, job);
	job->has_local_debug_files = of_host.has_private || debug_files_exceed(&of_process, &of_host);
	send_debug_files(job, &of_process);
	send_debug_files(job, &of_host);
}

void opener_pass_on_job(struct cursor body)
{
	_cleanup_(held_file_done) struct held_file file = HELD_FILE_NONE;
	struct job job;

	cursor_copy(&body, &job, sizeof(job));
	if (job.kind >= N_JOB_KINDS)
		return;
	file = borrow(&job.stamp);
	if (job.kind != JOB_LOAD && opener_enter_device((struct inode_id){ .major = major(job.stamp.device),
									   .minor = minor(job.stamp.device) }) == 0)
		find_debug_files(&job, &file);
	(void)message_send(OPENER_JOBS_FD((int)job.kind),
			   &(struct parcel){ MESSAGE_JOB, &job, body.at, sizeof(job), body.left, &file.fd });
}

/* The follower, which is NULL if it is new or in use. */
static struct jit_follower *take_follower(uint64_t serial, bool is_released)
{
	struct jit_follower **slot, *follower;

	pthread_mutex_lock(&lock);
	slot = follower_hash_ensure(&followers, serial);
	follower = slot ? TAKE_PTR(*slot) : NULL;
	if (is_released)
		follower_hash_remove(&followers, serial);
	pthread_mutex_unlock(&lock);
	return follower;
}

void opener_read_jit(struct cursor body)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct jit_reply reply = { .read_begin_ns = monotonic_ns() };
	struct jit_follower *follower, **slot;
	struct jit_request request;
	bool is_hung;

	cursor_copy(&body, &request, sizeof(request));
	/* The device is not known yet, so a user's dead mount counts against that user. */
	is_hung = opener_enter_device((struct inode_id){ .major = UINT32_MAX, .minor = request.uid }) < 0;
	follower = take_follower(request.serial, false) ?: is_hung ? NULL : jit_follower_new(&request);
	if (follower && !is_hung)
		jit_follower_read(follower, &request, cursor_string(&body), &reply, &bytes);
	reply.serial = request.serial;
	reply.read_end_ns = monotonic_ns();

	pthread_mutex_lock(&lock);
	slot = follower_hash_get(&followers, request.serial);
	if (slot)
		*slot = TAKE_PTR(follower);
	pthread_mutex_unlock(&lock);
	opener_answer_with_bytes(MESSAGE_READ_JIT, &reply, sizeof(reply), &bytes);
	jit_follower_free(follower);
}

void opener_release_jit(struct cursor body)
{
	jit_follower_free(take_follower(cursor_u64(&body), true));
}
