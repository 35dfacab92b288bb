#include "daemon/store/writer/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/io.h"
#include "daemon/store/database/database.h"

/* The writer of a daemon that has just been killed may still be dying. */
#define LOCK_ATTEMPTS 50
#define LOCK_PAUSE_US 10000

#define SHARED_BITS (S_IRWXG | S_IRWXO)

static const char *const names_in_use[] = { STORE_FILE_NAME, STORE_FILE_NAME "-wal", STORE_FILE_NAME "-shm" };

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

int directory_make_private(int directory_fd, char ret_exposed[NAME_MAX + 1])
{
	_cleanup_close_ int fd = openat(directory_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	bool is_shared = false;
	struct stat status;

	if (!listing)
		return negative_errno();
	TAKE_FD(fd);
	ARRAY_FOREACH(name, names_in_use) {
		int r = make_file_private(directory_fd, *name);

		if (r < 0)
			return r;
	}
	*ret_exposed = '\0';
	for (struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
		if (!startswith(entry->d_name, STORE_FILE_NAME))
			is_shared |= !is_expected(entry->d_name);
		else if (make_file_private(directory_fd, entry->d_name) < 0)
			string_set(ret_exposed, NAME_MAX + 1, entry->d_name);
	}

	/* Closing a directory such as /tmp or a home would break others, and the files are private by themselves. */
	if (fstat(directory_fd, &status) < 0)
		return negative_errno();
	if (is_shared || (status.st_mode & S_ISVTX) || status.st_uid != geteuid() || !(status.st_mode & SHARED_BITS))
		return 0;
	return fchmod(directory_fd, status.st_mode & S_IRWXU) < 0 ? negative_errno() : 0;
}

uint64_t directory_count_bytes(int directory_fd)
{
	struct stat status;
	uint64_t n_bytes = 0;

	ARRAY_FOREACH(name, names_in_use)
		if (fstatat(directory_fd, *name, &status, 0) == 0)
			n_bytes += (uint64_t)status.st_size;
	return n_bytes;
}
