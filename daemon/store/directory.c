#include "daemon/store/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/io.h"
#include "daemon/store/database.h"

/* The keeper of a daemon that has just been killed may still be dying. */
#define LOCK_ATTEMPTS 50
#define LOCK_PAUSE_US 10000

#define SHARED_BITS (S_IRWXG | S_IRWXO)

int directory_lock(const char *path)
{
	_cleanup_close_ int fd = -1;
	int r = make_directories(path, STORE_DIRECTORY_MODE);

	if (r < 0)
		return r;
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	for (int i = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; i++) {
		if (errno != EWOULDBLOCK)
			return negative_errno();
		if (i == LOCK_ATTEMPTS)
			return -STORE_IN_USE;
		usleep(LOCK_PAUSE_US);
	}
	return TAKE_FD(fd);
}

/* With an access control list the group's bits are its mask, so this ends what the list grants too. */
static int make_file_private(int directory_fd, const char *name)
{
	struct stat status;

	if (fstatat(directory_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT ? 0 : negative_errno();
	if (!S_ISREG(status.st_mode) || !(status.st_mode & SHARED_BITS))
		return 0;
	if (fchmodat(directory_fd, name, status.st_mode & S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
		return negative_errno();
	return 0;
}

static bool is_expected(const char *name)
{
	static const char *const names[] = { ".", "..", "debuginfod", "lost+found" };

	ARRAY_FOREACH(expected, names)
		if (streq(name, *expected))
			return true;
	return false;
}

int directory_make_private(int directory_fd)
{
	_cleanup_close_ int fd = openat(directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	bool is_shared = false;
	struct dirent *entry;
	struct stat status;
	int first_error = 0;

	if (!listing)
		return negative_errno();
	TAKE_FD(fd);
	while ((entry = readdir(listing))) {
		int r = 0;

		if (startswith(entry->d_name, STORE_FILE_NAME))
			r = make_file_private(directory_fd, entry->d_name);
		else if (!is_expected(entry->d_name))
			is_shared = true;
		if (first_error == 0)
			first_error = r;
	}

	/* Closing a directory such as /tmp or a home would break others, and the files are private by themselves. */
	if (fstat(directory_fd, &status) < 0)
		return negative_errno();
	if (!is_shared && !(status.st_mode & S_ISVTX) && status.st_uid == geteuid() && (status.st_mode & SHARED_BITS) &&
	    fchmod(directory_fd, status.st_mode & ~(S_IFMT | SHARED_BITS)) < 0)
		return negative_errno();
	return first_error;
}

uint64_t directory_count_bytes(int directory_fd)
{
	static const char *const names[] = { STORE_FILE_NAME, STORE_FILE_NAME "-wal", STORE_FILE_NAME "-shm" };
	struct stat status;
	uint64_t n_bytes = 0;

	ARRAY_FOREACH(name, names)
		if (fstatat(directory_fd, *name, &status, 0) == 0)
			n_bytes += (uint64_t)status.st_size;
	return n_bytes;
}
