#include "daemon/opener/cgroup-lookup.h"

#include <fcntl.h>
#include <mntent.h>

/* FILEID_KERNFS, which the kernel's headers do not export. */
#define CGROUP_HANDLE_TYPE 0xfe

/* `option` may be NULL. */
static bool find_mount(const char *type, const char *option, char out[PATH_MAX])
{
	_cleanup_(fclosep) FILE *mounts = fopen("/proc/self/mounts", "re");
	char strings[2 * PATH_MAX];
	struct mntent mount;

	while (mounts && getmntent_r(mounts, &mount, strings, sizeof(strings)))
		if (streq(mount.mnt_type, type) && (!option || hasmntopt(&mount, option))) {
			string_set(out, PATH_MAX, mount.mnt_dir);
			return true;
		}
	return false;
}

bool cgroup_ids_are_usable(void)
{
	char directory[PATH_MAX];

	return find_mount("cgroup2", NULL, directory) && !find_mount("cgroup", "perf_event", directory);
}

int cgroup_lookup_path(uint64_t id, char out[PATH_MAX])
{
	union {
		struct file_handle header;
		char bytes[sizeof(struct file_handle) + sizeof(id)];
	} handle = { .header = { .handle_bytes = sizeof(id), .handle_type = CGROUP_HANDLE_TYPE } };
	_cleanup_close_ int mount_fd = -1, fd = -1;
	char mount[PATH_MAX], link[32], full[PATH_MAX] = "";
	const char *path;

	if (!find_mount("cgroup2", NULL, mount))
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
