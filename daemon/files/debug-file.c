#include "daemon/files/debug-file.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "common/profile.h"
#include "daemon/files/regular-file.h"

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

struct search {
	struct debug_files *files;
	int root_fd;
	const struct debug_trust *trust;
};

/* Takes the descriptor, which may be an error. */
static void consider(const struct search *search, int opened)
{
	const struct debug_trust *trust = search->trust;
	_cleanup_close_ int fd = opened;
	struct audience audience = {};
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return;
	if (!trust->trusts_all) {
		if ((status.st_uid != 0 && status.st_uid != trust->owner) || status.st_mode & S_IWOTH)
			return;
		if (audience_of(search->root_fd, fd, &audience) < 0 || !audience_includes(&audience, &trust->audience))
			return;
	}
	search->files->has_private |= !audience_is_everyone(&audience);
	debug_files_add(search->files, TAKE_FD(fd));
}

static void add_by_format(const struct search *search, const char *format, ...) _printf_(2, 3);

static void add_by_format(const struct search *search, const char *format, ...)
{
	_cleanup_free_ char *path = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&path, format, arguments) >= 0)
		consider(search, file_open_under_root(search->root_fd, path));
	va_end(arguments);
}

static void add_by_build_id(const struct search *search, const struct build_id *id)
{
	struct build_id_text hex = build_id_format(id);

	if (id->size > 1)
		add_by_format(search, DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
}

static void add_by_link(const struct search *search, const char *path, const char *link, int link_length)
{
	/* What goes before and after the stripped file's directory. */
	static const char *const places[][2] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; slash && link_length > 0 && i < ARRAY_SIZE(places); i++)
		add_by_format(search, "%s%.*s%s/%.*s", places[i][0], (int)(slash - path), path, places[i][1],
			      link_length, link);
}

static void add_shared(const struct search *search, const struct shared_clues *clues, const char *path)
{
	int length = (int)strnlen(clues->path, sizeof(clues->path));

	add_by_build_id(search, &clues->build_id);
	if (*clues->path == '/')
		add_by_format(search, "%.*s", length, clues->path);
	else
		add_by_link(search, path, clues->path, length);
}

/* Each file is where the compiler wrote it, or has been moved along with the program. A package has them all. */
static void add_split(const struct search *search, const struct split_clues *clues, const char *path)
{
	struct cursor paths = cursor_over(clues->paths, sizeof(clues->paths));
	int directory_length = (int)(path_name(path) - path);

	add_by_format(search, "%s.dwp", path);
	add_by_format(search, DEBUG_DIRECTORY "%s.dwp", path);
	for (int i = 0; i < SPLIT_PATHS_MAX; i++) {
		const char *split = cursor_string(&paths);

		if (!*split)
			break;
		add_by_format(search, "%.*s%s", *split == '/' ? 0 : directory_length, path, split);
		add_by_format(search, "%.*s%s", directory_length, path, path_name(split));
	}
}

void debug_files_find(struct debug_files *files, int root_fd, const struct debug_trust *trust, const struct job *job,
		      const char *path)
{
	const struct search *search = &(struct search){ files, root_fd, trust };
	size_t link_length = strnlen(job->clues.link, sizeof(job->clues.link));

	add_by_build_id(search, &job->clues.build_id);
	if (!memchr(job->clues.link, '/', link_length))
		add_by_link(search, path, job->clues.link, (int)link_length);
	if (job->kind == JOB_LOCATE)
		add_shared(search, &job->shared_clues, path);
	if (job->split_clues.n_addresses > 0)
		add_split(search, &job->split_clues, path);
}

void debug_files_find_fetched(struct debug_files *files, int cache_fd, const struct job *job)
{
	const struct search *search = &(struct search){ files, cache_fd, &(struct debug_trust){ .trusts_all = true } };

	if (job->clues.build_id.size > 0)
		add_by_format(search, "%s/debuginfo", build_id_format(&job->clues.build_id).text);
	if (job->kind == JOB_LOCATE && job->shared_clues.build_id.size > 0)
		add_by_format(search, "%s/debuginfo", build_id_format(&job->shared_clues.build_id).text);
}

static bool are_one_file(int a, int b)
{
	struct stat of_a, of_b;

	return fstat(a, &of_a) == 0 && fstat(b, &of_b) == 0 && of_a.st_dev == of_b.st_dev && of_a.st_ino == of_b.st_ino;
}

bool debug_files_exceed(const struct debug_files *files, const struct debug_files *others)
{
	for (size_t i = 0; i < files->n; i++) {
		bool is_among = false;

		for (size_t j = 0; j < others->n && !is_among; j++)
			is_among = are_one_file(files->fds[i], others->fds[j]);
		if (!is_among)
			return true;
	}
	return false;
}
