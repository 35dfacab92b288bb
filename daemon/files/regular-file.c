#include "daemon/files/regular-file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/clock.h"

static struct file_stamp stamp_from_stat(const struct stat *status)
{
	return (struct file_stamp){
		.device = status->st_dev,
		.inode = status->st_ino,
		.size = (uint64_t)status->st_size,
		.modified_wall_ns = timespec_to_ns(status->st_mtim),
		.changed_wall_ns = timespec_to_ns(status->st_ctim),
		.owner = status->st_uid,
	};
}

int file_stamp_of(int fd, struct file_stamp *ret)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	if (!S_ISREG(status.st_mode))
		return -ENODEV;
	*ret = stamp_from_stat(&status);
	return 0;
}

int file_reopen_if_regular(int found, struct file_stamp *ret_stamp)
{
	_cleanup_close_ int path_fd = found;
	char path[32];
	int fd, r;

	if (path_fd < 0)
		return -ENOENT;
	r = file_stamp_of(path_fd, ret_stamp);
	if (r < 0)
		return r;
	/* O_NONBLOCK, or the owner could stall us with a lease. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? negative_errno() : fd;
}

int file_find_under_root(int root_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

int file_open_under_root(int root_fd, const char *path)
{
	return file_reopen_if_regular(file_find_under_root(root_fd, path), &(struct file_stamp){});
}

int file_open_in_directory(int directory_fd, const char *name)
{
	int found = openat(directory_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

	if (found < 0)
		return negative_errno();
	return file_reopen_if_regular(found, &(struct file_stamp){});
}

int job_check_file(const struct job *job, int fd)
{
	struct file_stamp now = {};
	int r = file_stamp_of(fd, &now);

	if (r < 0)
		return r;
	return now.size == job->stamp.size && now.modified_wall_ns == job->stamp.modified_wall_ns ? 0 : -ESTALE;
}
