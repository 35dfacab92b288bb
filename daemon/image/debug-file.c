#include "daemon/image/debug-file.h"

#include <stdarg.h>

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

static void add_by_format(struct debug_files *files, int root_fd, const char *format, ...) _printf_(3, 4);

static void add_by_format(struct debug_files *files, int root_fd, const char *format, ...)
{
	_cleanup_free_ char *path = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&path, format, arguments) >= 0)
		debug_files_add(files, file_open_under_root(root_fd, path));
	va_end(arguments);
}

static void add_by_build_id(struct debug_files *files, int root_fd, const struct build_id *id)
{
	struct build_id_text hex = build_id_format(id);

	if (id->size > 1)
		add_by_format(files, root_fd, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
}

static void add_by_link(struct debug_files *files, int root_fd, const char *path, const char *link, int link_length)
{
	/* What goes before and after the stripped file's directory. */
	static const char *const places[][2] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; slash && link_length > 0 && i < ARRAY_SIZE(places); i++)
		add_by_format(files, root_fd, "%s%.*s%s/%.*s", places[i][0], (int)(slash - path), path, places[i][1],
			      link_length, link);
}

static void add_shared(struct debug_files *files, int root_fd, const struct shared_clues *clues, const char *path)
{
	int length = (int)strnlen(clues->path, sizeof(clues->path));

	add_by_build_id(files, root_fd, &clues->build_id);
	if (*clues->path == '/')
		add_by_format(files, root_fd, "%.*s", length, clues->path);
	else
		add_by_link(files, root_fd, path, clues->path, length);
}

void debug_files_find(struct debug_files *files, int root_fd, const struct job *job, const char *path)
{
	size_t link_length = strnlen(job->clues.link, sizeof(job->clues.link));

	add_by_build_id(files, root_fd, &job->clues.build_id);
	if (!memchr(job->clues.link, '/', link_length))
		add_by_link(files, root_fd, path, job->clues.link, (int)link_length);
	if (job->kind == JOB_LOCATE)
		add_shared(files, root_fd, &job->shared_clues, path);
}

void debug_files_find_fetched(struct debug_files *files, int cache_fd, const struct job *job)
{
	if (job->clues.build_id.size > 0)
		add_by_format(files, cache_fd, "%s/debuginfo", build_id_format(&job->clues.build_id).text);
	if (job->kind == JOB_LOCATE && job->shared_clues.build_id.size > 0)
		add_by_format(files, cache_fd, "%s/debuginfo", build_id_format(&job->shared_clues.build_id).text);
}
