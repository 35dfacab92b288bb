/* debug-file: where the symbols of a stripped file may be. The opener looks, and the symbol worker judges what it
 * finds. */
#pragma once

#include "daemon/files/file-audience.h"
#include "daemon/roles/protocol.h"

#define DEBUG_FILES_MAX (24 + 4 * SPLIT_PATHS_MAX)

struct debug_files {
	int fds[DEBUG_FILES_MAX];
	size_t n;
	bool has_private; /* one that not everyone may read */
};

void debug_files_done(struct debug_files *files);

/* Takes the descriptor, which may be an error. */
void debug_files_add(struct debug_files *files, int fd);

/* Anyone can forge a build id. So a debug file counts only if root or the stripped file's owner has written it, and if
 * all who can run the stripped file may read it. Zeroed, it is for root's files that everyone may read. */
struct debug_trust {
	bool trusts_all;
	uid_t owner;
	struct audience audience;
};

/* Adds every candidate under one root, by build id and by debug link. `path` is the stripped file's. */
void debug_files_find(struct debug_files *files, int root_fd, const struct debug_trust *trust, const struct job *job,
		      const char *path);

/* The same in a debuginfod client's cache. */
void debug_files_find_fetched(struct debug_files *files, int cache_fd, const struct job *job);

/* Whether any of `files` is not among `others`. */
bool debug_files_exceed(const struct debug_files *files, const struct debug_files *others);
