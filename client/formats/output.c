#include "client/formats/output.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/profile.h"

static int set_format(void *target, const char *value, struct complaint *why)
{
	struct output *output = target;

	for (const struct format *format = format_table; format->name; format++)
		if (streq(value, format->name)) {
			output->format = format;
			return 0;
		}
	return complain(why, "Unknown format '%s'. Use " FORMAT_NAMES ".", value);
}

static int set_path(void *target, const char *value, struct complaint *why)
{
	((struct output *)target)->path = streq(value, "-") ? NULL : value;
	return *value ? 0 : complain(why, "The value is empty. Give a file name.");
}

const struct opt output_opts[] = {
	{ "format", 'f', "FORMAT", FORMAT_NAMES, set_format },
	{ "output", 'o', "FILE", "Write here; " FORMAT_EXTENSIONS " picks the format", set_path },
	{},
};

const struct opt output_opts_without_pprof[] = {
	{ "format", 'f', "FORMAT", "text, folded, json or html", set_format },
	{ "output", 'o', "FILE", "Write here; .txt, .folded, .json or .html picks the format", set_path },
	{},
};

static bool has_extension(const char *path, const char *extension)
{
	size_t length = strlen(path);

	return length >= strlen(extension) && strcasecmp(path + length - strlen(extension), extension) == 0;
}

static const struct format *format_of(const char *path)
{
	static const char *const misleading[] = { ".gz", ".pb", ".prof", ".png", ".pdf" };

	for (const struct format *format = format_table; format->name; format++)
		for (const char *const *extension = format->extensions; *extension; extension++)
			if (has_extension(path, *extension))
				return format;
	ARRAY_FOREACH(ending, misleading)
		if (endswith(path, *ending))
			log_notice("%s gets plain text. For another format, end the name in " FORMAT_EXTENSIONS ".",
				   path);
	return &format_table[0];
}

int output_choose_format(struct output *output)
{
	const char *path = output->path ?: "";

	if (!output->format && endswith(path, ".svg"))
		return log_error_errno(EINVAL,
				       "profctl cannot write .svg files. For a flame graph, end the name in .html.");
	if (!output->format && endswith(path, ".profd"))
		return log_error_errno(EINVAL,
				       "A .profd file is a part of history, which 'profctl export' writes. Here, end "
				       "the name in " FORMAT_EXTENSIONS ".");
	if (!output->format)
		output->format = format_of(path);
	if (output->format->is_binary && !output->path && isatty(STDOUT_FILENO))
		return log_error_errno(EINVAL, "%s is not for a terminal. Add -o profile%s, or redirect it.",
				       output->format->name, output->format->extensions[0]);
	return 0;
}

/* Takes the descriptor. */
static int write_to_fd(int fd, const void *what, int (*write)(const void *, FILE *))
{
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
	int r;

	if (!out)
		return negative_errno();
	r = write(what, out);
	/* A pipe or a device has nothing to sync. */
	if (r == 0 && (fflush(out) != 0 || ferror(out) || (fsync(fd) < 0 && errno != EINVAL)))
		r = negative_errno();
	if (fclose(out) != 0 && r == 0)
		r = negative_errno();
	return r;
}

struct target {
	char *path; /* of the file to replace, or NULL if it is written in place */
	mode_t mode;
};

static void target_done(struct target *target)
{
	free(target->path);
}

static int find_target(const char *path, struct target *ret)
{
	struct stat existing, resolved;
	mode_t mask = umask(0);

	umask(mask);
	if (lstat(path, &existing) < 0) {
		*ret = (struct target){ strdup(path), 0666 & ~mask };
		return ret->path ? 0 : -ENOMEM;
	}
	/* What /dev/stdout leads to may be open for appending. */
	if (S_ISLNK(existing.st_mode) &&
	    (startswith(path, "/dev/std") || startswith(path, "/dev/fd/") || startswith(path, "/proc/")))
		return 0;
	/* Unlike realpath(), stat() is refused another user's link in /tmp. */
	if (stat(path, &existing) < 0)
		return errno == ENOENT ? 0 : negative_errno();
	if (!S_ISREG(existing.st_mode))
		return S_ISDIR(existing.st_mode) ? -EISDIR : 0;
	*ret = (struct target){ realpath(path, NULL), existing.st_mode & 0777 };
	if (!ret->path || lstat(ret->path, &resolved) < 0)
		return negative_errno();
	return resolved.st_dev == existing.st_dev && resolved.st_ino == existing.st_ino ? 0 : -ESTALE;
}

/* Without `write`, it only tries to create the temporary file. */
static int replace(const struct target *target, const void *what, int (*write)(const void *, FILE *))
{
	_cleanup_free_ char *temporary = NULL;
	int fd, r;

	if (asprintf(&temporary, "%.*s.profctl-XXXXXX", (int)(path_name(target->path) - target->path), target->path) <
	    0)
		return -ENOMEM;
	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	fchmod(fd, target->mode);
	r = write ? write_to_fd(fd, what, write) : close(fd);
	if (r == 0 && write && rename(temporary, target->path) < 0)
		r = negative_errno();
	if (r < 0 || !write)
		unlink(temporary);
	return r;
}

static int write_to_file(const char *path, const void *what, int (*write)(const void *, FILE *))
{
	_cleanup_(target_done) struct target target = {};
	int r = find_target(path, &target);
	sigset_t all, before;

	if (r == 0 && target.path) {
		/* So that Ctrl-C leaves no temporary file. */
		sigfillset(&all);
		sigprocmask(SIG_BLOCK, &all, &before);
		r = replace(&target, what, write);
		sigprocmask(SIG_SETMASK, &before, NULL);
	} else if (r == 0 && write) {
		r = write_to_fd(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), what, write);
	}
	return r < 0 ? log_error_errno(r, "Cannot write %s: %m. Choose another place.", path) : 0;
}

int output_try(const struct output *output)
{
	return output->path ? write_to_file(output->path, NULL, NULL) : 0;
}

int output_write(const struct output *output, int (*write)(const void *what, FILE *out), const void *what)
{
	static char buffer[256 * KIB];

	if (output->path)
		return write_to_file(output->path, what, write);
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	return write(what, stdout) < 0 ? log_oom() : 0;
}
