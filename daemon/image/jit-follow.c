#include "daemon/image/jit-follow.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/profile.h"
#include "daemon/image/file-audience.h"
#include "daemon/image/file-open.h"

/* The loop parses this much without a break. */
#define CHUNK_SIZE (256 * KIB)

/* Of a larger perf map only the end is read, where the newest lines are. */
#define BACKLOG_MAX (256 * MIB)

/* A file that outgrows this allowance is given up on. */
#define ALLOWANCE_MAX (2 * BACKLOG_MAX)
#define ALLOWANCE_PER_S (4 * MIB)

#define LEFTOVERS_MAX 4096
#define PROC_FILE_MAX MIB
#define TAIL_SIZE 256

/* How a perf map once ended. If it still has those bytes there, it has only been appended to. */
struct ending {
	uint64_t modified_wall_ns;
	off_t size;
	struct digest tail;
};

struct file_key {
	uint64_t device, inode;
};

DEFINE_HASH(ending_hash, struct file_key, struct ending);

/* Of the maps that have been met, in case the next program under that pid appends to its predecessor's. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ending_hash endings;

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
	struct ending leftover;

	uint64_t allowance, allowed_ns;
	bool is_abandoned;
};

static char *read_proc_file(uint32_t tid, const char *name, struct byte_vec *bytes)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	(void)read_file_at(AT_FDCWD, path, PROC_FILE_MAX, bytes);
	return byte_vec_push(bytes, '\0') < 0 ? NULL : bytes->items;
}

static void apply_java_options(const char *options, bool *is_set)
{
	for (const char *at = options; (at = strstr(at, "PreserveFramePointer")); at++)
		if (at - options >= 5 && startswith(at - 5, "-XX:"))
			*is_set = at[-1] == '+';
}

static void apply_java_variable(const struct byte_vec *environment, const char *prefix, bool *is_set)
{
	for (size_t at = 0; at < environment->n; at += strlen(environment->items + at) + 1)
		apply_java_options(startswith(environment->items + at, prefix) ?: "", is_set);
}

/* In the order in which Java reads its options, of which the last wins. */
static bool has_java_flag(uint32_t tid)
{
	_cleanup_(byte_vec_done) struct byte_vec environment = {}, arguments = {};
	bool is_set = false;

	if (!read_proc_file(tid, "environ", &environment) || !read_proc_file(tid, "cmdline", &arguments))
		return false;
	apply_java_variable(&environment, "JAVA_TOOL_OPTIONS=", &is_set);
	apply_java_variable(&environment, "JDK_JAVA_OPTIONS=", &is_set);
	for (size_t at = 0; at < arguments.n; at += strlen(arguments.items + at) + 1)
		if (startswith(arguments.items + at, "-XX:"))
			apply_java_options(arguments.items + at, &is_set);
	apply_java_variable(&environment, "_JAVA_OPTIONS=", &is_set);
	return is_set;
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
	*follower =
		(struct jit_follower){ .root_fd = -1, .fd = -1, .own_pid = request->pid, .allowance = ALLOWANCE_MAX };
	if (request->is_for_recording) {
		follower->root_fd = open("/", O_PATH | O_CLOEXEC);
	} else if (read_status(follower, request->tid)) {
		follower->root_fd = file_open_root(request->tid);
		follower->has_frame_pointer_flag = request->is_java && has_java_flag(request->tid);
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

static void note_ending(int fd, const struct stat *status)
{
	struct ending ending = { timespec_to_ns(status->st_mtim), status->st_size, tail_before(fd, status->st_size) };

	pthread_mutex_lock(&lock);
	if (endings.n == LEFTOVERS_MAX)
		ending_hash_done(&endings);
	(void)ending_hash_put(&endings, (struct file_key){ status->st_dev, status->st_ino }, ending);
	pthread_mutex_unlock(&lock);
}

static bool predates_program(uint64_t modified_wall_ns, const struct jit_request *request)
{
	return modified_wall_ns + file_time_lag_ns() < request->began_wall_ns;
}

static struct ending find_leftover(const struct stat *status, const struct jit_request *request)
{
	const struct ending *known;
	struct ending ending = {};

	pthread_mutex_lock(&lock);
	known = ending_hash_get(&endings, (struct file_key){ status->st_dev, status->st_ino });
	if (known && predates_program(known->modified_wall_ns, request))
		ending = *known;
	pthread_mutex_unlock(&lock);
	return ending;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_from_owner(struct jit_follower *follower, const struct jit_request *request, int fd,
			  const struct stat *status)
{
	struct audience audience;

	if (request->is_for_recording || status->st_uid == follower->owner)
		return true;
	/* It may have been root when it made the file. */
	if (status->st_uid == 0 && audience_of(follower->root_fd, fd, &audience) == 0 &&
	    audience_is_everyone(&audience))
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
	if ((status.st_size == 0 && !is_jitdump) || status.st_nlink > 1 ||
	    !is_from_owner(follower, request, fd, &status))
		return false;
	if (predates_program(timespec_to_ns(status.st_mtim), request)) {
		note_ending(fd, &status);
		return false;
	}
	follower->leftover = find_leftover(&status, request);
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
	return status->st_size == follower->seen.st_size ||
	       !still_ends_with(follower->fd, follower->offset, follower->tail);
}

static off_t first_offset(const struct jit_follower *follower, const struct stat *status)
{
	if (follower->is_jitdump)
		return 0;
	return MAX(status->st_size - (off_t)BACKLOG_MAX,
		   still_ends_with(follower->fd, follower->leftover.size, follower->leftover.tail)
			   ? follower->leftover.size
			   : 0);
}

/* A write moves the time first and the size afterwards, which would look like a rewrite. */
static bool may_be_in_a_write(const struct jit_follower *follower, const struct stat *status)
{
	return follower->offset == status->st_size && status->st_size == follower->seen.st_size &&
	       clock_ns(CLOCK_REALTIME) - timespec_to_ns(status->st_mtim) < file_time_lag_ns();
}

static bool can_afford(struct jit_follower *follower, uint64_t n_bytes)
{
	uint64_t now_ns = monotonic_ns(), seconds = (now_ns - follower->allowed_ns) / NS_PER_S;

	follower->allowance = MIN(follower->allowance + seconds * ALLOWANCE_PER_S, ALLOWANCE_MAX);
	follower->allowed_ns += seconds * NS_PER_S;
	return n_bytes <= follower->allowance;
}

void jit_follower_read(struct jit_follower *follower, const struct jit_request *request, const char *dump_path,
		       struct jit_reply *reply, struct byte_vec *out)
{
	struct stat status;
	ssize_t n_read;

	reply->has_frame_pointer_flag = follower->has_frame_pointer_flag;
	if (follower->is_abandoned)
		return;
	choose_file(follower, request, dump_path);
	if (follower->fd < 0 || fstat(follower->fd, &status) < 0 || byte_vec_reserve(out, CHUNK_SIZE) < 0)
		return;
	/* What was written after the program ended is its successor's. */
	reply->modified_wall_ns = timespec_to_ns(status.st_mtim);
	if (reply->modified_wall_ns > request->ended_wall_ns || may_be_in_a_write(follower, &status))
		return;

	reply->is_jitdump = follower->is_jitdump;
	reply->begins_again = was_rewritten(follower, &status);
	if (reply->begins_again) {
		follower->offset = first_offset(follower, &status);
		reply->begins_in_a_line = follower->offset > follower->leftover.size;
	}
	reply->is_abandoned = follower->is_abandoned =
		!can_afford(follower, (uint64_t)(status.st_size - follower->offset));
	if (reply->is_abandoned)
		return;
	follower->seen = status;
	n_read = pread(follower->fd, out->items + out->n, MIN((size_t)(status.st_size - follower->offset), CHUNK_SIZE),
		       follower->offset);
	if (n_read > 0) {
		out->n += (size_t)n_read;
		follower->offset += n_read;
		follower->allowance -= (uint64_t)n_read;
		reply->has_more = follower->offset < status.st_size;
	}
	if (n_read > 0 || reply->begins_again)
		follower->tail = tail_before(follower->fd, follower->offset);
	if (n_read > 0 && !reply->has_more && !follower->is_jitdump)
		note_ending(follower->fd, &status);
}
