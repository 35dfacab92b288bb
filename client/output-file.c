#include "client/output-file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/log.h"

/* Takes the descriptor. */
static int write_to_fd(int fd, const struct profile *profile, int (*format)(const struct profile *, FILE *))
{
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
	int r;

	if (!out)
		return negative_errno();
	r = format(profile, out);
	if (r == 0 && ferror(out))
		r = negative_errno();
	return fclose(out) != 0 ? r ?: negative_errno() : r;
}

static int replace(const char *path, mode_t mode, const struct profile *profile,
		   int (*format)(const struct profile *, FILE *))
{
	_cleanup_free_ char *temporary = NULL;
	int fd, r;

	if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
		return -ENOMEM;
	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	fchmod(fd, mode);
	r = write_to_fd(fd, profile, format);
	if (r == 0 && rename(temporary, path) < 0)
		r = negative_errno();
	if (r < 0)
		unlink(temporary);
	return r;
}

int write_profile_to_file(const char *path, const struct profile *profile,
			  int (*format)(const struct profile *, FILE *))
{
	mode_t mask = umask(0);
	struct stat existing;
	int r;

	umask(mask);
	if (lstat(path, &existing) < 0)
		r = replace(path, 0666 & ~mask, profile, format);
	else if (S_ISREG(existing.st_mode))
		r = replace(path, existing.st_mode & 0777, profile, format);
	else /* a pipe, a device, or a link such as /dev/stdout */
		r = write_to_fd(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), profile, format);
	return r < 0 ? log_error_errno(r, "Cannot write %s: %m. Choose another place with -o.", path) : 0;
}
