/* cgroup-path: what a cgroup's path, such as /system.slice/nginx.service, says about who runs in it.
 * A container can run a systemd of its own, whose units have the same names as the host's. Such a unit is written
 * CONTAINER/UNIT, with the container's short name. */
#pragma once

#include <limits.h>

#include "common/macro.h"

/* Empty where the path names none. */
struct cgroup_name {
	char text[2 * (NAME_MAX + 1)];
};

/* The innermost unit but a slice, so that a user's service is not hidden behind user@1000.service. It is spelled as
 * systemctl shows it. */
struct cgroup_name cgroup_path_unit(const char *path);

/* The innermost container's id or name. */
struct cgroup_name cgroup_path_container(const char *path);

/* At any level, so a slice matches what is in it. `unit` is a list of names and globs. As in systemctl,
 * ".service" may be left out, and a template's name stands for all its instances. */
bool cgroup_path_is_in_unit(const char *path, const char *unit);

/* Whether a container at any level has an id or name with this beginning. Unless `unit` is empty, the path must be in
 * that unit too, and a container's unit then matches by its own name as well. */
bool cgroup_path_is_in_container(const char *path, const char *beginning, const char *unit);

/* `ancestor` may also be written with the usual mount point in front. */
bool cgroup_path_is_under(const char *path, const char *ancestor);

/* An id's first 12 digits, as container runtimes show it. A name stays whole. */
struct cgroup_name container_short_name(const char *container);

/* Undoes the \xNN in the first `length` bytes of a unit's name, apart from those for '/' and NUL. */
struct cgroup_name unit_name_unescape(const char *text, size_t length);
