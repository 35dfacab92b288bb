#include "daemon/serve/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/socket-path.h"

/* It is short, since root may have to wait behind every connection in the queue. */
#define BACKLOG 64

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* A socket is stale if nothing listens on it. */
static int remove_if_stale(const struct sockaddr_un *address)
{
	const char *path = address->sun_path;
	_cleanup_close_ int probe = new_socket();
	struct stat status;

	if (lstat(path, &status) < 0)
		return 0;
	if (!S_ISSOCK(status.st_mode))
		return log_error_errno(
			EEXIST, "%s exists and is not a socket. Remove it, or choose another path with --socket.",
			path);
	if (connect(probe, (const struct sockaddr *)address, sizeof(*address)) == 0 || errno == EAGAIN)
		return log_error_errno(EADDRINUSE,
				       "Another profd is already running on %s. Query it with profctl, stop it, or "
				       "choose another path with --socket.",
				       path);
	if (errno != ECONNREFUSED || unlink(path) < 0)
		return log_error_errno(
			errno,
			"Cannot replace the socket %s: %m. Run profd as root, or choose another path with --socket.",
			path);
	log_info("Replacing the stale socket %s.", path);
	return 0;
}

/* Without systemd, nobody has made /run/profd. Other failures than a lack of permission are left for bind() to tell. */
static int make_directory_for(struct sockaddr_un address)
{
	mode_t old_mask = umask(0);
	int r = 0;

	if (mkdir(dirname(address.sun_path), 0755) < 0 && errno == EACCES)
		r = -EACCES;
	umask(old_mask);
	return r;
}

static int bind_and_listen(int fd, const struct sockaddr_un *address, mode_t mode)
{
	mode_t old_mask;
	int r;

	r = make_directory_for(*address);
	if (r < 0)
		return r;

	/* A chmod() afterwards would leave a moment in which others could connect. umask() keeps errno. */
	old_mask = umask(~mode & 0777);
	r = bind(fd, (const struct sockaddr *)address, sizeof(*address));
	umask(old_mask);
	if (r < 0)
		return negative_errno();
	if (listen(fd, BACKLOG) < 0)
		return negative_errno();
	return 0;
}

int listener_open(struct listener *listener, const char *path, mode_t mode)
{
	_cleanup_close_ int fd = new_socket();
	struct sockaddr_un address;
	struct complaint why;
	int r;

	assert(!listener->path);

	if (socket_address_from_path(path, &address, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	r = remove_if_stale(&address);
	if (r < 0)
		return r;
	r = bind_and_listen(fd, &address, mode);
	if (r < 0)
		return log_error_errno(r, "Cannot listen on %s: %m. %s another path with --socket.", path,
				       r == -EACCES ? "Run profd as root, or choose" : "Choose");

	listener->fd = TAKE_FD(fd);
	listener->path = strdup(path);
	if (!listener->path)
		return log_oom();
	return 0;
}

void listener_done(struct listener *listener)
{
	if (listener->path)
		unlink(listener->path);
	free(listener->path);
	closep(&listener->fd);
}

void listener_share(const struct listener *listener, gid_t group)
{
	mode_t mode = 0600;

	if (!listener->path)
		return;
	if (group != NO_GROUP && lchown(listener->path, (uid_t)-1, group) == 0)
		mode = 0660;
	(void)fchmodat(AT_FDCWD, listener->path, mode, AT_SYMLINK_NOFOLLOW);
}

bool socket_is_bound_to(int fd, const char *path)
{
	struct sockaddr_un address = {};
	socklen_t size = sizeof(address) - 1; /* so that the path ends in a NUL */
	struct stat bound, wanted;

	if (getsockname(fd, (struct sockaddr *)&address, &size) < 0)
		return false;
	if (stat(address.sun_path, &bound) < 0)
		return false;
	if (stat(path, &wanted) < 0)
		return false;
	return bound.st_dev == wanted.st_dev && bound.st_ino == wanted.st_ino;
}
