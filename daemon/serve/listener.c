#include "daemon/serve/listener.h"

#include <fcntl.h>
#include <grp.h>
#include <libgen.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/parse.h"
#include "common/socket-path.h"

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

int listener_open(const char *path)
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
	r = mkdir(dirname(scratch.sun_path), 0755) < 0 && errno == EACCES ? -EACCES : 0;
	old_mask = umask(0177);
	if (r == 0 && (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, SOMAXCONN) < 0))
		r = negative_errno();
	umask(old_mask);
	if (r < 0)
		return log_error_errno(r, "Cannot listen on %s: %m. %s another path with --socket.", path,
				       r == -EACCES ? "Run profd as root, or choose" : "Choose");
	return TAKE_FD(fd);
}

int listener_share(const char *path, const char *group, gid_t *ret)
{
	const struct group *entry = group ? getgrnam(group) : NULL;
	uint64_t id = entry ? entry->gr_gid : NO_GROUP;

	*ret = NO_GROUP;
	/* The default group exists only once the service is installed. */
	if (!group || (!entry && streq(group, DEFAULT_GROUP)))
		return 0;
	if (!entry && (parse_u64(group, &id) < 0 || id >= NO_GROUP))
		return log_error_errno(EINVAL, "There is no group '%s'. Create it, or correct Group= or --group.",
				       group);
	if (lchown(path, (uid_t)-1, (gid_t)id) < 0 || fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW) < 0)
		log_message(LOG_WARNING, errno, "Cannot let the group %s connect to %s: %m. Run profd as root.", group,
			    path);
	else
		*ret = (gid_t)id;
	return 0;
}
