#include <fcntl.h>
#include <pthread.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "daemon/image/debug-file.h"
#include "daemon/image/file-open.h"
#include "daemon/image/jit-follow.h"
#include "daemon/opener/opener.h"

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

/* NULL while a thread is reading. */
DEFINE_HASH(follower_hash, uint64_t, struct jit_follower *);

/* Never held across a call that can block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct held_file_hash held_files;
static struct follower_hash followers;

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
	_cleanup_close_ int cache_fd = open(getenv(FETCH_CACHE_VARIABLE) ?: "", O_PATH | O_CLOEXEC);
	_cleanup_(debug_files_done) struct debug_files found = {};

	debug_files_find(&found, file->root_fd, job, file->path ?: "");
	debug_files_find(&found, own_root_fd, job, file->path ?: "");
	debug_files_find_fetched(&found, cache_fd, job);
	for (size_t i = 0; i < found.n; i++)
		(void)message_send(OPENER_JOBS_FD((int)job->kind),
				   &(struct parcel){ .type = MESSAGE_DEBUG_FILE, .fd = &found.fds[i] });
}

void opener_pass_on_job(struct cursor body)
{
	_cleanup_(held_file_done) struct held_file file = HELD_FILE_NONE;
	struct parcel parcel = { .type = MESSAGE_JOB, .head = body.at, .head_size = body.left, .fd = &file.fd };
	struct job job;

	cursor_copy(&body, &job, sizeof(job));
	if (job.kind >= N_JOB_KINDS)
		return;
	file = borrow(&job.stamp);
	if (job.kind != JOB_LOAD && opener_enter_device((struct inode_id){ .major = major(job.stamp.device),
									   .minor = minor(job.stamp.device) }) == 0)
		send_debug_files(&job, &file);
	(void)message_send(OPENER_JOBS_FD((int)job.kind), &parcel);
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
