#include "daemon/image/debug-file.h"

#include <limits.h>

#include "daemon/image/file-open.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

void debug_files_done(struct debug_files *files)
{
	while (files->n > 0)
		close(files->fds[--files->n]);
}

void debug_files_add(struct debug_files *files, int fd)
{
	if (fd >= 0 && files->n < DEBUG_FILES_MAX)
		files->fds[files->n++] = TAKE_FD(fd);
	closep(&fd);
}

void debug_files_find(struct debug_files *files, int root_fd, const struct debug_clues *clues, const char *path)
{
	/* What goes before and after the stripped file's directory. */
	static const char *const link_places[][2] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	int link_length = (int)strnlen(clues->link, sizeof(clues->link));
	struct build_id_text id = build_id_format(&clues->build_id);
	const char *slash = strrchr(path, '/');
	char candidate[2 * PATH_MAX];

	if (clues->build_id.size > 1) {
		snprintf(candidate, sizeof(candidate), DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", id.text,
			 id.text + 2);
		debug_files_add(files, file_open_under_root(root_fd, candidate));
	}
	if (!slash || link_length == 0 || memchr(clues->link, '/', (size_t)link_length))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(link_places); i++) {
		snprintf(candidate, sizeof(candidate), "%s%.*s%s/%.*s", link_places[i][0], (int)(slash - path), path,
			 link_places[i][1], link_length, clues->link);
		debug_files_add(files, file_open_under_root(root_fd, candidate));
	}
}
