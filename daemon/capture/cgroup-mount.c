#include "daemon/capture/cgroup-mount.h"

#include <mntent.h>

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

bool cgroup_find_mount(char out[PATH_MAX])
{
	return find_mount("cgroup2", NULL, out);
}

bool cgroup_ids_are_usable(void)
{
	char directory[PATH_MAX];

	return cgroup_find_mount(directory) && !find_mount("cgroup", "perf_event", directory);
}
