#include "daemon/serve/listener.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/socket-path.h"

/* Root may have to wait behind all of them. */
#define BACKLOG 64

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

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

int listener_open(struct listener *listener, const char *path, mode_t mode)
{
	_cleanup_close_ int fd = new_socket();
	struct sockaddr_un address, scratch;
	struct complaint why;
	mode_t old_mask;
	int r;

	if (socket_address_from_path(path, &address, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	r = remove_if_stale(&address);
	if (r < 0)
		return r;

	/* Without systemd, nobody has made /run/profd. */
	scratch = address;
	old_mask = umask(0);
	r = mkdir(dirname(scratch.sun_path), 0755) < 0 && errno == EACCES ? -EACCES : 0;
	umask(~mode & 0777);
	if (r == 0 && (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0))
		r = negative_errno();
	umask(old_mask);
	if (r < 0)
		return log_error_errno(r, "Cannot listen on %s: %m. %s another path with --socket.", path,
				       r == -EACCES ? "Run profd as root, or choose" : "Choose");
	*listener = (struct listener){ TAKE_FD(fd), strdup(path) };
	return listener->path ? 0 : log_oom();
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
	if (listener->path)
		(void)fchmodat(AT_FDCWD, listener->path,
			       group != NO_GROUP && lchown(listener->path, (uid_t)-1, group) == 0 ? 0660 : 0600,
			       AT_SYMLINK_NOFOLLOW);
}

bool socket_is_bound_to(int fd, const char *path)
{
	struct sockaddr_un address = {};
	struct stat bound, wanted;

	return getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) - 1 }) == 0 &&
	       stat(address.sun_path, &bound) == 0 && stat(path, &wanted) == 0 && bound.st_dev == wanted.st_dev &&
	       bound.st_ino == wanted.st_ino;
}
