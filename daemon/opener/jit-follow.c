#include "daemon/opener/jit-follow.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/profile.h"
#include "daemon/files/file-audience.h"
#include "daemon/opener/file-birth.h"
#include "daemon/opener/file-open.h"
#include "daemon/runtime/jit-files.h"
#include "daemon/runtime/runtime.h"

/* The loop parses this much without a break. */
#define CHUNK_SIZE (256 * KIB)

/* Of a larger perf map only the end is read, where the newest lines are. */
#define BACKLOG_MAX (256 * MIB)

/* A file that outgrows this allowance is given up on. Searches have as much again, and wait for it. */
#define ALLOWANCE_MAX (2 * BACKLOG_MAX)
#define ALLOWANCE_PER_S (4 * MIB)

#define DUMP_LAG_MAX_NS (10 * NS_PER_MS)

#define PROC_FILE_MAX MIB
#define TAIL_SIZE 256

/* The field of /proc/PID/stat, counted from the state, that has the start in clock ticks since the boot. */
#define STAT_START_FIELD 19

/* How a perf map ended when its lines may all have been an earlier program's under the same pid. If it still has those
 * bytes there, it has only been appended to. Zeroed, there are no such lines. */
struct leftover {
	dev_t device;
	ino_t inode;
	off_t size;
	struct digest tail;
};

struct allowance {
	uint64_t n_spent, granted_ns;
};

struct jit_follower {
	int root_fd, tmp_fd;
	uint32_t own_pid; /* as the process sees it */
	uid_t owner;
	uint32_t told_to_keep_frame_pointers;

	int fd;
	bool is_jitdump;
	struct stat seen;
	off_t first_offset, offset;
	off_t search_offset; /* -1 unless a search is under way */
	struct digest tail;  /* of the bytes before `offset`, which tell a rewritten file from one that grew */
	struct leftover leftover;
	bool has_lacked_map;  /* so one that turns up is the program's own */
	bool skips_old_lines; /* the reading began after the leftover */

	struct allowance for_reading, for_searching;
	bool is_abandoned;
};

static char *read_proc_file(uint32_t tid, const char *name, struct byte_vec *bytes)
{
	char path[48];

	snprintf(path, sizeof(path), "/proc/%u/%s", tid, name);
	(void)read_file_at(AT_FDCWD, path, PROC_FILE_MAX, bytes);
	return byte_vec_push(bytes, '\0') < 0 ? NULL : bytes->items;
}

static uint32_t read_frame_pointer_options(uint32_t tid)
{
	_cleanup_(byte_vec_done) struct byte_vec environment = {}, arguments = {};

	if (!read_proc_file(tid, "environ", &environment) || !read_proc_file(tid, "cmdline", &arguments))
		return 0;
	return runtimes_told_to_keep_frame_pointers(cursor_over(arguments.items, arguments.n),
						    cursor_over(environment.items, environment.n));
}

/* The last number on a line of /proc/PID/status: the innermost pid, or the user that files are made as. */
static bool last_number(const char *status, const char *key, uint32_t *ret)
{
	const char *line = strstr(status, key), *end, *tab;

	if (!line)
		return false;
	end = strchr(line + 1, '\n');
	if (!end)
		return false;
	tab = memrchr(line, '\t', (size_t)(end - line));
	if (!tab)
		return false;
	*ret = (uint32_t)strtoul(tab + 1, NULL, 10);
	return true;
}

static bool read_status(struct jit_follower *follower, uint32_t tid)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	const char *status = read_proc_file(tid, "status", &bytes);

	if (!status)
		return false;
	(void)last_number(status, "\nNStgid:", &follower->own_pid);
	return last_number(status, "\nUid:", &follower->owner);
}

static bool has_run_since(uint32_t pid, uint64_t wall_ns)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	const char *field = read_proc_file(pid, "stat", &bytes);
	uint64_t started_ns, age_ns;

	if (field)
		field = strrchr(field, ')');
	for (int i = 0; field && i <= STAT_START_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return false;
	started_ns = strtoull(field, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
	age_ns = ns_minus(clock_ns(CLOCK_BOOTTIME), started_ns);
	return ns_minus(clock_ns(CLOCK_REALTIME), age_ns) < wall_ns;
}

/* The options are read while the process is still there, which is before its runtimes are known. */
struct jit_follower *jit_follower_new(const struct jit_request *request)
{
	struct jit_follower *follower = malloc(sizeof(*follower));

	if (!follower)
		return NULL;
	*follower = (struct jit_follower){ .root_fd = -1, .fd = -1, .own_pid = request->pid, .search_offset = -1 };
	if (request->is_for_recording) {
		follower->root_fd = open("/", O_PATH | O_CLOEXEC);
		if (has_run_since(request->pid, request->recorded_wall_ns))
			follower->told_to_keep_frame_pointers = read_frame_pointer_options(request->pid);
	} else if (read_status(follower, request->tid)) {
		follower->root_fd = file_open_root(request->tid);
		follower->told_to_keep_frame_pointers = read_frame_pointer_options(request->tid);
	}
	follower->tmp_fd = file_find_under_root(follower->root_fd, JIT_MAP_DIRECTORY);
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

static bool predates_program(uint64_t file_wall_ns, const struct jit_request *request)
{
	return file_wall_ns + file_time_lag_ns() < request->began_wall_ns;
}

/* A file's times lag, so a map from just before the exec may be either program's. It counts as this one's, unless the
 * other's lines would fit this one's code. A recording's clock does not tell when the exec was at all. */
static bool was_made_by_program(int fd, const struct jit_request *request)
{
	uint64_t birth_ns = file_birth_wall_ns(fd);

	if (request->reuses_addresses)
		return !request->is_for_recording && birth_ns >= request->began_wall_ns;
	return !predates_program(birth_ns, request);
}

/* What was written after the program ended is its successor's. But a file that is new since a recording is what its
 * user has brought along, as from a container. */
static bool is_successors(int fd, const struct jit_request *request, uint64_t modified_wall_ns)
{
	if (modified_wall_ns <= request->ended_wall_ns)
		return false;
	return !request->is_for_recording || file_birth_wall_ns(fd) <= request->ended_wall_ns;
}

static void note_leftover(struct jit_follower *follower, int fd, const struct stat *status)
{
	follower->leftover =
		(struct leftover){ status->st_dev, status->st_ino, status->st_size, tail_before(fd, status->st_size) };
}

/* For a map that has been written to since the program began. Unless it was seen before that, nothing tells where an
 * earlier program's lines end, so all that it has so far may be those. */
static void settle_leftover(struct jit_follower *follower, const struct jit_request *request, int fd,
			    const struct stat *status)
{
	if (follower->has_lacked_map || was_made_by_program(fd, request))
		follower->leftover = (struct leftover){};
	else if (follower->leftover.device != status->st_dev || follower->leftover.inode != status->st_ino)
		note_leftover(follower, fd, status);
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
	if (status.st_size == 0 && !is_jitdump) {
		follower->has_lacked_map = true;
		return false;
	}
	if (status.st_nlink > 1 || !is_from_owner(follower, request, fd, &status))
		return false;
	if (predates_program(timespec_to_ns(status.st_mtim), request)) {
		note_leftover(follower, fd, &status);
		return false;
	}
	if (!is_jitdump)
		settle_leftover(follower, request, fd, &status);
	closep(&follower->fd);
	follower->fd = TAKE_FD(fd);
	follower->is_jitdump = is_jitdump;
	follower->seen = status;
	follower->offset = -1;
	return true;
}

static int open_dump(const struct jit_follower *follower, const char *path)
{
	if (!streq(path_name(path), jit_dump_name(follower->own_pid).text))
		return -ENOENT;
	return file_open_under_root(follower->root_fd, path);
}

/* A jitdump has the code as well as the names. .NET gives up writing it at code that it cannot read. */
static bool dump_keeps_up(int dump_fd, int map_fd)
{
	struct stat dump, map;

	return fstat(dump_fd, &dump) == 0 && fstat(map_fd, &map) == 0 && dump.st_size > map.st_size &&
	       timespec_to_ns(dump.st_mtim) + DUMP_LAG_MAX_NS >= timespec_to_ns(map.st_mtim);
}

/* Most runtimes that write both flush their perf map sooner. A file that has been deleted is still followed. */
static void choose_file(struct jit_follower *follower, const struct jit_request *request, const char *dump_path)
{
	_cleanup_close_ int map_fd = file_open_in_directory(follower->tmp_fd, jit_map_name(follower->own_pid).text);
	_cleanup_close_ int dump_fd = request->prefers_dump ? open_dump(follower, dump_path) : -1;

	if (map_fd == -ENOENT)
		follower->has_lacked_map = true;
	if (dump_keeps_up(dump_fd, map_fd) && consider(follower, request, TAKE_FD(dump_fd), true))
		return;
	if (!consider(follower, request, TAKE_FD(map_fd), false) && follower->fd < 0)
		consider(follower, request, open_dump(follower, dump_path), true);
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

static bool begins_a_line(int fd, off_t offset)
{
	char before;

	return offset == 0 || (pread(fd, &before, 1, offset - 1) == 1 && before == '\n');
}

static void begin_again(struct jit_follower *follower, const struct jit_request *request, const struct stat *status,
			struct jit_reply *reply)
{
	const struct leftover *leftover = &follower->leftover;

	follower->offset = follower->first_offset = 0;
	follower->skips_old_lines = false;
	if (follower->is_jitdump)
		return;
	if (leftover->size > 0 && !request->truncates_map &&
	    still_ends_with(follower->fd, leftover->size, leftover->tail)) {
		follower->offset = leftover->size;
		follower->skips_old_lines = reply->skips_old_lines = true;
	}
	reply->skips_backlog = status->st_size - follower->offset > (off_t)BACKLOG_MAX;
	if (reply->skips_backlog)
		follower->offset = status->st_size - (off_t)BACKLOG_MAX;
	follower->first_offset = follower->offset;
	reply->begins_in_a_line = !begins_a_line(follower->fd, follower->offset);
}

/* A write moves the time first and the size afterwards, which would look like a rewrite. */
static bool may_be_in_a_write(const struct jit_follower *follower, const struct stat *status)
{
	return follower->offset == status->st_size && status->st_size == follower->seen.st_size &&
	       clock_ns(CLOCK_REALTIME) - timespec_to_ns(status->st_mtim) < file_time_lag_ns();
}

static bool can_afford(struct allowance *allowance, off_t n_bytes)
{
	uint64_t seconds = (monotonic_ns() - allowance->granted_ns) / NS_PER_S;

	allowance->n_spent -= MIN(allowance->n_spent, seconds * ALLOWANCE_PER_S);
	allowance->granted_ns += seconds * NS_PER_S;
	return (uint64_t)n_bytes <= ALLOWANCE_MAX - MIN(allowance->n_spent, ALLOWANCE_MAX);
}

/* `out` has room for a chunk. False if nothing was read. */
static bool read_chunk(int fd, off_t *offset, off_t end, struct allowance *allowance, struct byte_vec *out)
{
	ssize_t n_read = pread(fd, out->items + out->n, MIN((size_t)(end - *offset), CHUNK_SIZE), *offset);

	if (n_read <= 0)
		return false;
	out->n += (size_t)n_read;
	*offset += n_read;
	allowance->n_spent += (uint64_t)n_read;
	return true;
}

/* A search goes through what has been read, so it is given up if the file no longer has that. */
static void search(struct jit_follower *follower, struct jit_reply *reply, struct byte_vec *out)
{
	off_t offset = follower->search_offset;
	struct stat status;

	follower->search_offset = -1;
	if (follower->fd < 0 || follower->offset < 0)
		return;
	reply->is_jitdump = follower->is_jitdump;
	if (offset < 0) {
		offset = follower->first_offset;
		if (!follower->is_jitdump)
			offset = MAX(offset, follower->offset - (off_t)BACKLOG_MAX);
		reply->begins_again = true;
		reply->begins_in_a_line = !begins_a_line(follower->fd, offset);
		reply->is_search_put_off = !can_afford(&follower->for_searching, follower->offset - offset);
	}
	if (reply->is_search_put_off || offset >= follower->offset || byte_vec_reserve(out, CHUNK_SIZE) < 0)
		return;
	if (!read_chunk(follower->fd, &offset, follower->offset, &follower->for_searching, out))
		return;
	if (fstat(follower->fd, &status) < 0 || was_rewritten(follower, &status))
		return;
	reply->has_more = offset < follower->offset;
	reply->is_search_complete = !reply->has_more;
	if (reply->has_more)
		follower->search_offset = offset;
}

void jit_follower_read(struct jit_follower *follower, const struct jit_request *request, const char *dump_path,
		       struct jit_reply *reply, struct byte_vec *out)
{
	struct stat status;
	bool has_read;

	reply->told_to_keep_frame_pointers = follower->told_to_keep_frame_pointers;
	if (follower->is_abandoned)
		return;
	if (request->is_search) {
		search(follower, reply, out);
		return;
	}
	follower->search_offset = -1;
	choose_file(follower, request, dump_path);
	if (follower->fd < 0 || fstat(follower->fd, &status) < 0 || byte_vec_reserve(out, CHUNK_SIZE) < 0)
		return;
	reply->modified_wall_ns = timespec_to_ns(status.st_mtim);
	reply->is_successors = is_successors(follower->fd, request, reply->modified_wall_ns);
	if (reply->is_successors || may_be_in_a_write(follower, &status))
		return;

	reply->is_jitdump = follower->is_jitdump;
	reply->begins_again = was_rewritten(follower, &status) || (follower->skips_old_lines && request->truncates_map);
	if (reply->begins_again)
		begin_again(follower, request, &status, reply);
	reply->is_abandoned = follower->is_abandoned =
		!can_afford(&follower->for_reading, status.st_size - follower->offset);
	if (reply->is_abandoned)
		return;
	follower->seen = status;
	has_read = read_chunk(follower->fd, &follower->offset, status.st_size, &follower->for_reading, out);
	reply->has_more = has_read && follower->offset < status.st_size;
	if (has_read || reply->begins_again)
		follower->tail = tail_before(follower->fd, follower->offset);
}
