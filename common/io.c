#include "common/io.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>

int read_to_end(int fd, size_t limit, struct byte_vec *out)
{
	size_t start = out->n;

	for (;;) {
		ssize_t n_read;

		if (byte_vec_reserve(out, 4 * KIB) < 0)
			return -ENOMEM;
		n_read = TEMP_FAILURE_RETRY(read(fd, out->items + out->n, out->capacity - out->n));
		if (n_read <= 0)
			return n_read < 0 ? negative_errno() : 0;
		out->n += (size_t)n_read;
		if (out->n - start > limit) {
			out->n = start + limit;
			return -EFBIG;
		}
	}
}

int read_file_at(int dir_fd, const char *path, size_t limit, struct byte_vec *out)
{
	_cleanup_close_ int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? negative_errno() : read_to_end(fd, limit, out);
}

int read_line(char *out, size_t size, const char *path_format, ...)
{
	_cleanup_close_ int fd = -1;
	char path[PATH_MAX];
	va_list arguments;
	ssize_t n_read;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);

	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	n_read = read(fd, out, size - 1);
	if (n_read < 0)
		return negative_errno();
	out[n_read] = '\0';
	out[strcspn(out, "\n")] = '\0';
	return 0;
}

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n_written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (n_written < 0)
			return negative_errno();
		done += (size_t)n_written;
	}
	return 0;
}

int make_directories(const char *path, mode_t mode)
{
	_cleanup_free_ char *parent = strdup(path);
	int r;

	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !parent || streq(dirname(parent), path))
		return negative_errno();
	r = make_directories(parent, 0755);
	if (r < 0)
		return r;
	if (mkdir(path, mode) < 0)
		return negative_errno();
	return 0;
}
