/* file-open: finds the file behind a mapping. It blocks.
 * A path alone proves nothing: it may now name another file, or the host's instead of a container's. So whatever is
 * found is checked against the record's inode and the time of the mapping. */
#pragma once

#include "daemon/files/regular-file.h"

/* A descriptor for reading, and the rest of the reply. */
int file_open(const struct open_request *request, const char *path, struct open_reply *reply);

/* A task's root directory, for file_open_under_root(); negative if the task has gone. */
int file_open_root(uint32_t tid);
