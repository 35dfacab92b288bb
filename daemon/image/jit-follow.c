#include "daemon/image/jit-follow.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/profile.h"
#include "daemon/image/file-open.h"

/* The loop parses this much without a break. */
#define CHUNK_SIZE (256 * KIB)

/* Of a larger perf map only the end is read, where the newest lines are. */
#define BACKLOG_MAX (256 * MIB)

#define PROC_FILE_MAX MIB
#define TAIL_SIZE 256

struct jit_follower {
	int root_fd, tmp_fd;
	uint32_t own_pid; /* as the process sees it */
	uid_t owner;
	bool has_frame_pointer_flag;

	int fd;
	bool is_jitdump;
	struct stat seen;
	off_t offset;
	struct digest tail; /* of the bytes before `offset`, which tell a rewritten file from one that grew */
	off_t leftover_size;
	struct digest leftover_tail; /* of a perf map that was there before the program */
};

static char *read_proc_file(uint32_t tid, const char *name, struct byte_vec *bytes)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	(void)read_file_at(AT_FDCWD, path, PROC_FILE_MAX, bytes);
	return byte_vec_push(bytes, '\0') < 0 ? NULL : bytes->items;
}

static bool mentions_flag(uint32_t tid, const char *name)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};

	return read_proc_file(tid, name, &bytes) &&
	       memmem(bytes.items, bytes.n, JAVA_FRAME_POINTER_FLAG, strlen(JAVA_FRAME_POINTER_FLAG));
}

/* The last number on a line of /proc/PID/status: the innermost pid, or the user that files are made as. */
static bool last_number(const char *status, const char *key, uint32_t *ret)
{
	const char *line = status ? strstr(status, key) : NULL, *end = line ? strchr(line + 1, '\n') : NULL;
	const char *tab = end ? memrchr(line, '\t', (size_t)(end - line)) : NULL;

	if (tab)
		*ret = (uint32_t)strtoul(tab + 1, NULL, 10);
	return tab;
}

static bool read_status(struct jit_follower *follower, uint32_t tid)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	const char *status = read_proc_file(tid, "status", &bytes);

	(void)last_number(status, "\nNStgid:", &follower->own_pid);
	return last_number(status, "\nUid:", &follower->owner);
}

struct jit_follower *jit_follower_new(const struct jit_request *request)
{
	struct jit_follower *follower = malloc(sizeof(*follower));

	if (!follower)
		return NULL;
	*follower = (struct jit_follower){ .root_fd = -1, .fd = -1, .own_pid = request->pid };
	if (request->is_for_recording) {
		follower->root_fd = open("/", O_PATH | O_CLOEXEC);
	} else if (read_status(follower, request->tid)) {
		follower->root_fd = file_open_root(request->tid);
		follower->has_frame_pointer_flag = request->is_java && (mentions_flag(request->tid, "cmdline") ||
									mentions_flag(request->tid, "environ"));
	}
	follower->tmp_fd = file_find_under_root(follower->root_fd, "/tmp");
	return follower;
}

void jit_follower_free(struct jit_follower *follower)
{
	if (!follower)
		return;
	closep(&follower->root_fd);
	closep(&follower->tmp_fd);
	closep(&follower->fd);
	free(follower);
}

static struct digest tail_before(int fd, off_t offset)
{
	char tail[TAIL_SIZE];
	off_t start = MAX(offset - TAIL_SIZE, 0);
	ssize_t n_read = pread(fd, tail, (size_t)(offset - start), start);

	return digest_of(tail, (size_t)MAX(n_read, 0));
}

static bool still_ends_with(int fd, off_t offset, struct digest tail)
{
	struct digest now = tail_before(fd, offset);

	return now.low == tail.low && now.high == tail.high;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_from_owner(struct jit_follower *follower, const struct jit_request *request, const struct stat *status)
{
	if (request->is_for_recording || status->st_uid == 0 || status->st_uid == follower->owner)
		return true;
	return request->ended_wall_ns == FOREVER_NS && read_status(follower, request->tid) &&
	       status->st_uid == follower->owner;
}

/* Takes the descriptor, which may be an error, and says whether it is now the file to follow. */
static bool consider(struct jit_follower *follower, const struct jit_request *request, int opened, bool is_jitdump)
{
	_cleanup_close_ int fd = opened;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return false;
	if (follower->fd >= 0 && is_same_file(&status, &follower->seen))
		return true;
	if (status.st_size == 0 || status.st_nlink > 1 || !is_from_owner(follower, request, &status))
		return false;
	if (timespec_to_ns(status.st_mtim) + file_time_lag_ns() < request->began_wall_ns) {
		if (!is_jitdump) {
			follower->leftover_size = status.st_size;
			follower->leftover_tail = tail_before(fd, status.st_size);
		}
		return false;
	}
	closep(&follower->fd);
	follower->fd = TAKE_FD(fd);
	follower->is_jitdump = is_jitdump;
	follower->seen = status;
	follower->offset = -1;
	return true;
}

/* A runtime that writes both flushes its perf map sooner. A file that has been deleted is still followed. */
static void choose_file(struct jit_follower *follower, const struct jit_request *request, const char *dump_path)
{
	char map_name[32], dump_name[32];

	snprintf(map_name, sizeof(map_name), "perf-%u.map", follower->own_pid);
	snprintf(dump_name, sizeof(dump_name), "jit-%u.dump", follower->own_pid);
	if (!consider(follower, request, file_open_in_directory(follower->tmp_fd, map_name), false) &&
	    follower->fd < 0 && streq(path_name(dump_path), dump_name))
		consider(follower, request, file_open_under_root(follower->root_fd, dump_path), true);
}

static bool was_rewritten(const struct jit_follower *follower, const struct stat *status)
{
	if (follower->offset < 0 || status->st_size < follower->offset)
		return true;
	if (timespec_to_ns(status->st_mtim) == timespec_to_ns(follower->seen.st_mtim))
		return false;
	return !still_ends_with(follower->fd, follower->offset, follower->tail);
}

static off_t first_offset(const struct jit_follower *follower, const struct stat *status)
{
	if (follower->is_jitdump)
		return 0;
	return MAX(status->st_size - (off_t)BACKLOG_MAX,
		   still_ends_with(follower->fd, follower->leftover_size, follower->leftover_tail)
			   ? follower->leftover_size
			   : 0);
}

void jit_follower_read(struct jit_follower *follower, const struct jit_request *request, const char *dump_path,
		       struct jit_reply *reply, struct byte_vec *out)
{
	struct stat status;
	ssize_t n_read;

	reply->has_frame_pointer_flag = follower->has_frame_pointer_flag;
	choose_file(follower, request, dump_path);
	if (follower->fd < 0 || fstat(follower->fd, &status) < 0 || byte_vec_reserve(out, CHUNK_SIZE) < 0)
		return;
	/* What was written after the program ended is its successor's. */
	reply->modified_wall_ns = timespec_to_ns(status.st_mtim);
	if (reply->modified_wall_ns > request->ended_wall_ns)
		return;

	reply->is_jitdump = follower->is_jitdump;
	reply->begins_again = was_rewritten(follower, &status);
	if (reply->begins_again) {
		follower->offset = first_offset(follower, &status);
		reply->begins_in_a_line = follower->offset > follower->leftover_size;
	}
	follower->seen = status;
	n_read = pread(follower->fd, out->items + out->n, MIN((size_t)(status.st_size - follower->offset), CHUNK_SIZE),
		       follower->offset);
	if (n_read > 0) {
		out->n += (size_t)n_read;
		follower->offset += n_read;
		reply->has_more = follower->offset < status.st_size;
	}
	if (n_read > 0 || reply->begins_again)
		follower->tail = tail_before(follower->fd, follower->offset);
}
