/* file-open: finds the file behind a mapping, in the opener. It blocks.
 * A path alone proves nothing: it may now name another file, the host's instead of a container's, or a FIFO. So
 * whatever is found is first opened without access, and checked against the record's inode and the time of the mapping.
 */
#pragma once

#include "daemon/roles/protocol.h"

/* A descriptor for reading, and the rest of the reply. */
int file_open(const struct open_request *request, const char *path, struct open_reply *reply);

int file_stamp_of(int fd, struct file_stamp *ret);

/* A task's root directory, for file_open_under_root(); negative if the task has gone. */
int file_open_root(uint32_t tid);

/* A regular file, for reading. No symbolic link leads out of the root. */
int file_open_under_root(int root_fd, const char *path);

/* The same without access, and for any kind of file. */
int file_find_under_root(int root_fd, const char *path);

/* A regular file, for reading, and not through a symbolic link. */
int file_open_in_directory(int directory_fd, const char *name);

/* In a worker: -ESTALE if the file has been written to since the opener checked it. */
int job_check_file(const struct job *job, int fd);
