/* listener: the daemon's Unix socket in the file system. */
#pragma once

#include <sys/types.h>

#define NO_GROUP ((gid_t)-1)

/* Replaces a socket that a dead daemon left, but never a live one's or a file of another kind. Logs its failures. */
int listener_open(const char *path);

/* Lets a group connect, by name or number. With NULL, nobody else may. Logs its failures. */
int listener_share(const char *path, const char *group, gid_t *ret);
