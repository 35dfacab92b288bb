#include "daemon/opener/process-read.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "common/clock.h"
#include "common/io.h"
#include "common/parse.h"

#define STAT_MAX (4 * KIB)
#define STATUS_MAX (64 * KIB) /* the groups come before the capabilities */
#define MAPS_MAX (32 * MIB)

DEFINE_CLEANUP(FTS *, fts_close);

static int list_numbers(int parent_fd, const char *path, struct u32_vec *out)
{
	_cleanup_close_ int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *directory = NULL;
	uint64_t number;

	if (fd < 0)
		return negative_errno();
	directory = fdopendir(fd);
	if (!directory)
		return negative_errno();
	TAKE_FD(fd);
	for (struct dirent *entry; (entry = readdir(directory));)
		if (parse_u64(entry->d_name, &number) == 0 && u32_vec_push(out, (uint32_t)number) < 0)
			return -ENOMEM;
	return 0;
}

static int list_cgroup_members(const char *path, struct u32_vec *out)
{
	_cleanup_(byte_vec_done) struct byte_vec text = {};
	uint64_t pid;

	/* A cgroup may vanish under us, and a threaded one has no such list. */
	if (read_file_at(AT_FDCWD, path, MAPS_MAX, &text) < 0 || byte_vec_push(&text, '\0') < 0)
		return 0;
	for (char *rest = text.items; rest;)
		if (parse_u64(strsep(&rest, "\n"), &pid) == 0 && pid > 0 && u32_vec_push(out, (uint32_t)pid) < 0)
			return -ENOMEM;
	return 0;
}

int snapshot_list_pids(const char *cgroup, struct u32_vec *out)
{
	_cleanup_(fts_closep) FTS *tree = NULL;
	int r = 0;

	if (!cgroup)
		return list_numbers(AT_FDCWD, "/proc", out);
	tree = fts_open((char *[]){ (char *)cgroup, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT,
			NULL);
	if (!tree)
		return negative_errno();
	for (FTSENT *entry; r == 0 && (entry = fts_read(tree));)
		if (streq(entry->fts_name, "cgroup.procs"))
			r = list_cgroup_members(entry->fts_path, out);
	return r;
}

/* Every file gets a terminator, so that the parser can treat it as a string. */
static int append_section(struct byte_vec *out, const void *data, size_t size)
{
	uint32_t length = (uint32_t)size + 1;

	if (byte_vec_reserve(out, sizeof(length) + length) < 0)
		return -ENOMEM;
	byte_vec_append(out, (const char *)&length, sizeof(length));
	byte_vec_append(out, data, size);
	return byte_vec_push(out, '\0');
}

static int append_file(struct byte_vec *out, int dir_fd, const char *name, size_t limit)
{
	_cleanup_(byte_vec_done) struct byte_vec contents = {};
	int r = read_file_at(dir_fd, name, limit, &contents);

	/* A file that we may not read is empty: the process still has a name. */
	if (r < 0 && r != -EFBIG && r != -EACCES && r != -EPERM)
		return r;
	return append_section(out, contents.items, contents.n);
}

/* Once the main thread has exited, only the other threads' directories show the address space. */
static int open_live_task(int process_fd, char executable[PATH_MAX])
{
	_cleanup_(u32_vec_done) struct u32_vec tids = {};

	if (readlinkat(process_fd, "exe", executable, PATH_MAX - 1) < 0 && errno == ENOENT &&
	    list_numbers(process_fd, "task", &tids) == 0)
		VEC_FOREACH(tid, &tids) {
			_cleanup_close_ int fd = -1;
			char path[32];

			snprintf(path, sizeof(path), "task/%u", *tid);
			fd = openat(process_fd, path, O_PATH | O_CLOEXEC);
			if (fd >= 0 && readlinkat(fd, "exe", executable, PATH_MAX - 1) >= 0)
				return TAKE_FD(fd);
		}
	return fcntl(process_fd, F_DUPFD_CLOEXEC, 0);
}

static int append_threads(struct byte_vec *out, int process_fd)
{
	_cleanup_(u32_vec_done) struct u32_vec tids = {};
	_cleanup_(byte_vec_done) struct byte_vec name = {};
	int r = list_numbers(process_fd, "task", &tids);

	if (r < 0)
		return r;
	VEC_FOREACH(tid, &tids) {
		struct snapshot_thread thread = { .tid = *tid };
		char path[32];

		snprintf(path, sizeof(path), "task/%u/comm", *tid);
		name.n = 0;
		if (read_file_at(process_fd, path, STAT_MAX, &name) < 0 || name.n == 0)
			continue;
		/* Only the last newline is the kernel's. */
		VEC_LAST(&name) = '\0';
		STRING_SET(thread.name, name.items);
		if (byte_vec_append(out, (const char *)&thread, sizeof(thread)) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* Whoever makes a user namespace has every capability in it, and in those below it. */
static void read_user_namespace(int task_fd, struct snapshot_header *header)
{
	_cleanup_close_ int users_fd = openat(task_fd, "ns/user", O_RDONLY | O_CLOEXEC);
	struct stat ours, theirs;

	header->users_owner = UINT32_MAX;
	/* Only such a kernel has no file for it. */
	if (stat("/proc/self/ns/user", &ours) < 0 && errno == ENOENT)
		return;
	while (fstat(users_fd, &theirs) == 0) {
		_cleanup_close_ int child = TAKE_FD(users_fd);

		if (theirs.st_ino == ours.st_ino)
			return;
		header->has_own_users = true;
		if (ioctl(child, NS_GET_OWNER_UID, &header->users_owner) == 0)
			users_fd = ioctl(child, NS_GET_PARENT);
	}
	header->has_own_users = true;
	header->users_owner = UINT32_MAX;
}

static int append_files(struct byte_vec *out, struct snapshot_header *header)
{
	_cleanup_close_ int process_fd = -1, task_fd = -1;
	char path[32], executable[PATH_MAX] = "";
	struct stat status;
	int r;

	if (header->depth == SNAPSHOT_COMMAND_LINE) {
		snprintf(path, sizeof(path), "/proc/%u/cmdline", header->pid);
		return append_file(out, AT_FDCWD, path, COMMAND_LINE_MAX);
	}
	snprintf(path, sizeof(path), "/proc/%u", header->pid);
	process_fd = open(path, O_PATH | O_CLOEXEC);
	if (process_fd < 0)
		return negative_errno();
	task_fd = open_live_task(process_fd, executable);
	if (task_fd < 0 || fstatat(task_fd, "status", &status, 0) < 0)
		return negative_errno();
	header->files_uid = status.st_uid;
	if (status.st_uid != 0)
		read_user_namespace(task_fd, header);

	r = append_file(out, process_fd, "stat", STAT_MAX);
	if (r < 0)
		return r;
	r = append_file(out, task_fd, "status", STATUS_MAX);
	if (r < 0)
		return r;
	r = append_section(out, executable, strlen(executable));
	if (r < 0)
		return r;
	r = append_file(out, task_fd, "cmdline", COMMAND_LINE_MAX);
	if (r < 0 || header->depth != SNAPSHOT_FULL)
		return r;
	r = append_file(out, task_fd, "maps", MAPS_MAX);
	if (r < 0)
		return r;
	/* Threads last: reading the maps can take long, and the list of threads ages fastest. */
	return append_threads(out, process_fd);
}

int snapshot_read(uint32_t pid, enum snapshot_depth depth, struct byte_vec *out)
{
	struct snapshot_header header = { .pid = pid, .depth = depth, .read_begin_ns = monotonic_ns() };

	if (byte_vec_append(out, (const char *)&header, sizeof(header)) < 0)
		return -ENOMEM;
	header.error = append_files(out, &header);
	if (header.error == -ENOENT)
		header.error = -ESRCH;
	header.read_end_ns = monotonic_ns();
	header.suspended_ns = clock_ns(CLOCK_BOOTTIME) - header.read_end_ns;
	memcpy(out->items, &header, sizeof(header));
	return 0;
}

int read_task_memory(uint32_t tid, uint64_t address, size_t size, struct byte_vec *out)
{
	ssize_t n_read;

	if (byte_vec_reserve(out, size + 1) < 0)
		return -ENOMEM;
	n_read = process_vm_readv((pid_t)tid, &(struct iovec){ out->items + out->n, size }, 1,
				  &(struct iovec){ (void *)address, size }, 1, 0);
	if (n_read < 0)
		return negative_errno();
	out->n += (size_t)n_read;
	return 0;
}
