#include "client/output.h"

#include <fcntl.h>
#include <sys/stat.h>

static const struct {
	const char *name, *extension;
} formats[] = { [FORMAT_TEXT] = { "text", ".txt" }, [FORMAT_FOLDED] = { "folded", ".folded" } };

static int set_format(void *target, const char *value, struct complaint *why)
{
	for (enum output_format format = FORMAT_TEXT; format < ARRAY_SIZE(formats); format++)
		if (streq(value, formats[format].name)) {
			((struct output *)target)->format = format;
			return 0;
		}
	return complain(why, "Unknown format '%s'. Use text or folded.", value);
}

static int set_path(void *target, const char *value, struct complaint *why)
{
	((struct output *)target)->path = streq(value, "-") ? NULL : value;
	return *value ? 0 : complain(why, "The value is empty. Give a file name.");
}

const struct opt output_opts[] = {
	{ "format", 'f', "FORMAT", "text, or folded lines for flame graph tools", set_format },
	{ "output", 'o', "FILE", "Write here; .txt or .folded picks the format", set_path },
	{},
};

int output_choose_format(struct output *output)
{
	static const char *const foreign_extensions[] = { ".json", ".pb.gz", ".html", ".svg" };

	if (output->format != FORMAT_UNSET)
		return 0;
	output->format = FORMAT_TEXT;
	if (!output->path)
		return 0;
	for (enum output_format format = FORMAT_TEXT; format < ARRAY_SIZE(formats); format++)
		if (endswith(output->path, formats[format].extension))
			output->format = format;
	ARRAY_FOREACH(extension, foreign_extensions)
		if (endswith(output->path, *extension))
			return log_error_errno(
				EINVAL, "profctl cannot write %s files. End the name in .txt or .folded.", *extension);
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
	if (r == 0 && ferror(out))
		r = negative_errno();
	return fclose(out) != 0 ? r ?: negative_errno() : r;
}

static int replace(const char *path, mode_t mode, const void *what, int (*write)(const void *, FILE *))
{
	_cleanup_free_ char *temporary = NULL;
	int fd, r;

	if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
		return -ENOMEM;
	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	fchmod(fd, mode);
	r = write_to_fd(fd, what, write);
	if (r == 0 && rename(temporary, path) < 0)
		r = negative_errno();
	if (r < 0)
		unlink(temporary);
	return r;
}

static int write_to_file(const char *path, const void *what, int (*write)(const void *, FILE *))
{
	mode_t mask = umask(0);
	struct stat existing;
	int r;

	umask(mask);
	if (lstat(path, &existing) < 0)
		r = replace(path, 0666 & ~mask, what, write);
	else if (S_ISREG(existing.st_mode))
		r = replace(path, existing.st_mode & 0777, what, write);
	else /* a pipe, a device, or a link such as /dev/stdout */
		r = write_to_fd(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), what, write);
	return r < 0 ? log_error_errno(r, "Cannot write %s: %m. Choose another place with -o.", path) : 0;
}

int output_write(const struct output *output, int (*write)(const void *what, FILE *out), const void *what)
{
	static char buffer[256 * KIB];

	if (output->path)
		return write_to_file(output->path, what, write);
	setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
	return write(what, stdout) < 0 ? log_oom() : 0;
}
