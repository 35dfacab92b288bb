#include "daemon/opener/file-watch.h"

#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/clock.h"

#define CHANGES (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_ONESHOT)

/* Not btrfs, whose snapshots share numbers; nor overlayfs, whose layers may; nor what another machine can write. */
static bool is_on_plain_filesystem(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 &&
	       (filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
		filesystem.f_type == TMPFS_MAGIC);
}

uint32_t file_watch_add(int notices_fd, int fd, const struct file_stamp *stamp)
{
	struct stat status;
	char path[32];
	int watch;

	if (!is_on_plain_filesystem(fd))
		return 0;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	watch = inotify_add_watch(notices_fd, path, CHANGES);
	if (watch < 0)
		return 0;
	/* One without a name may be a JIT's memory, which is written without notice. */
	if (fstat(fd, &status) == 0 && status.st_nlink > 0 && timespec_to_ns(status.st_ctim) == stamp->changed_wall_ns)
		return (uint32_t)watch;
	inotify_rm_watch(notices_fd, watch);
	return 0;
}

void file_watch_remove(int notices_fd, uint32_t watch)
{
	if (watch != 0)
		inotify_rm_watch(notices_fd, (int)watch);
}
