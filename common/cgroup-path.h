/* cgroup-path: what a cgroup's path, such as /system.slice/nginx.service, says about who runs in it. */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* Empty where the path names none. */
struct cgroup_name {
	char text[NAME_MAX + 1];
};

/* The innermost service or scope, so that a user's service is not hidden behind user@1000.service. */
struct cgroup_name cgroup_path_unit(const char *path);

/* The innermost container's id, or an LXC container's name. */
struct cgroup_name cgroup_path_container(const char *path);

/* At any level, so a slice matches what is in it. As in systemctl, ".service" may be left out. */
bool cgroup_path_is_in_unit(const char *path, const char *unit);

/* `ancestor` may also be written with the usual mount point in front. */
bool cgroup_path_is_under(const char *path, const char *ancestor);
