#include "daemon/catalog/file-watch.h"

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

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	watch = is_on_plain_filesystem(fd) ? inotify_add_watch(notices_fd, path, CHANGES) : -1;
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

/* A notice of a file has no name after it, and that of an overflow has the watch -1. */
int file_watch_read(int notices_fd, struct u32_vec *ended)
{
	char bytes[256 * sizeof(struct inotify_event)];
	ssize_t n_read;

	while ((n_read = read(notices_fd, bytes, sizeof(bytes))) > 0)
		for (struct cursor notices = cursor_over(bytes, (size_t)n_read); notices.left > 0;) {
			struct cursor notice = cursor_take(&notices, sizeof(struct inotify_event));

			if (u32_vec_push(ended, cursor_u32(&notice)) < 0)
				return -ENOMEM;
		}
	return errno == EAGAIN ? 0 : negative_errno();
}
