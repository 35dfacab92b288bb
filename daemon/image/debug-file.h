/* debug-file: where the symbols of a stripped file may be. The opener looks, and the symbol worker judges what it
 * finds. */
#pragma once

#include "daemon/image/protocol.h"

#define DEBUG_FILES_MAX 20

struct debug_files {
	int fds[DEBUG_FILES_MAX];
	size_t n;
};

void debug_files_done(struct debug_files *files);

/* Takes the descriptor, which may be an error. */
void debug_files_add(struct debug_files *files, int fd);

/* In the opener: adds every candidate under one root, by build id and by debug link. `path` is the stripped file's. */
void debug_files_find(struct debug_files *files, int root_fd, const struct job *job, const char *path);

/* The same in a debuginfod client's cache. */
void debug_files_find_fetched(struct debug_files *files, int cache_fd, const struct job *job);
