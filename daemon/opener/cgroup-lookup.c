#include "daemon/opener/cgroup-lookup.h"

#include <fcntl.h>

#include "daemon/capture/cgroup-mount.h"

/* FILEID_KERNFS, which the kernel's headers do not export. */
#define CGROUP_HANDLE_TYPE 0xfe

int cgroup_lookup_path(uint64_t id, char out[PATH_MAX])
{
	union {
		struct file_handle header;
		char bytes[sizeof(struct file_handle) + sizeof(id)];
	} handle = { .header = { .handle_bytes = sizeof(id), .handle_type = CGROUP_HANDLE_TYPE } };
	_cleanup_close_ int mount_fd = -1, fd = -1;
	char mount[PATH_MAX], link[32], full[PATH_MAX] = "";
	const char *path;

	if (!cgroup_find_mount(mount))
		return -ENOENT;
	memcpy(handle.bytes + sizeof(handle.header), &id, sizeof(id));
	mount_fd = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	fd = open_by_handle_at(mount_fd, &handle.header, O_PATH | O_CLOEXEC);
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (fd < 0 || readlink(link, full, sizeof(full) - 1) < 0)
		return negative_errno();
	path = startswith(full, mount);
	if (!path)
		return -EXDEV;
	string_set(out, PATH_MAX, *path ? path : "/");
	return 0;
}
