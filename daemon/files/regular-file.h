/* regular-file: opens a file whose path another user controls. It blocks.
 * A path may name a FIFO or a device, where even opening has effects, or lead out of a container. So whatever is found
 * is first opened without access, and looked at. All of this folder runs in the opener, with its capabilities, as well
 * as in the renamer and the symbol workers. */
#pragma once

#include "daemon/roles/protocol.h"

/* -ENODEV unless it is a regular file. */
int file_stamp_of(int fd, struct file_stamp *ret);

/* Takes an O_PATH descriptor, which may be an error, and returns one for reading. */
int file_reopen_if_regular(int found, struct file_stamp *ret_stamp);

/* Any kind of file, without access. No symbolic link leads out of the root. */
int file_find_under_root(int root_fd, const char *path);

/* The same for a regular file, for reading. */
int file_open_under_root(int root_fd, const char *path);

/* A regular file, for reading, and not through a symbolic link. */
int file_open_in_directory(int directory_fd, const char *name);

/* For a worker: -ESTALE if the file has been written to since the opener checked it. */
int job_check_file(const struct job *job, int fd);
