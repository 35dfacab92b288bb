#include "client/connection/client.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/socket-path.h"
#include "common/text.h"

static int set_socket(void *target, const char *value, struct complaint *why)
{
	struct sockaddr_un address;

	((struct client *)target)->socket_path = value;
	return socket_address_from_path(value, &address, why);
}

const struct opt client_opts[] = {
	{ "socket", 0, "PATH", "profd's socket (PROFD_SOCKET, or " DEFAULT_SOCKET_PATH ")", set_socket },
	{},
};

struct client client_default(void)
{
	const char *from_environment = getenv("PROFD_SOCKET");

	if (from_environment && *from_environment)
		return (struct client){ .socket_path = from_environment };
	return (struct client){ .socket_path = DEFAULT_SOCKET_PATH };
}

static int explain_connect_failure(int error, const char *path, struct complaint *why)
{
	const char *start = "Start it with that --socket, or check the path.";
	struct stat status;

	if (streq(path, DEFAULT_SOCKET_PATH))
		start = "Start it with: systemctl start profd";
	switch (error) {
	case ENOENT:
		return complain(why, "profd is not running: there is no socket at %s. %s", path, start);
	case ECONNREFUSED:
		if (stat(path, &status) == 0 && !S_ISSOCK(status.st_mode))
			return complain(why, "%s is not a socket. Check the path.", path);
		return complain(why, "profd is not running: nothing listens on the stale socket %s. %s", path, start);
	case EACCES:
		return complain(why,
				"No permission to connect to %s. Check the permissions of it and of its directory, or "
				"use sudo.",
				path);
	default:
		return complain(why, "Cannot connect to %s: %s. Check the path, and 'systemctl status profd'.", path,
				strerror(error));
	}
}

/* Without waiting for room in its queue. */
static bool connects_at_once(int fd, const struct sockaddr_un *address)
{
	bool has_connected = fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
			     connect(fd, (const struct sockaddr *)address, sizeof(*address)) == 0;

	return fcntl(fd, F_SETFL, 0) == 0 && has_connected;
}

int client_connect(const struct client *client, struct complaint *why)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval timeout = { .tv_sec = CLIENT_TIMEOUT_S };
	const char *path = client->socket_path;
	struct sockaddr_un address, reserve;

	if (socket_address_from_path(path, &address, why) < 0)
		return -EINVAL;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) < 0)
		return explain_connect_failure(errno, path, why);

	if (connects_at_once(fd, &address))
		return TAKE_FD(fd);
	/* Other users have filled its queue. The privileged have a second socket, and anybody else waits. */
	if (errno == EAGAIN && socket_address_of_reserve(path, &reserve) == 0 && connects_at_once(fd, &reserve))
		return TAKE_FD(fd);
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return explain_connect_failure(errno, path, why);
	return TAKE_FD(fd);
}

bool client_lacks_service(const struct client *client)
{
	_cleanup_close_ int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = { AF_UNIX, DEFAULT_SOCKET_PATH };

	return streq(client->socket_path, DEFAULT_SOCKET_PATH) &&
	       connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 &&
	       (errno == ENOENT || errno == ECONNREFUSED);
}

char *client_format_options(const struct client *client, const struct filter *filter)
{
	_cleanup_free_ char *options = filter_format_options(filter), *text = NULL;
	size_t size;
	FILE *out = options ? open_memstream(&text, &size) : NULL;

	if (!out)
		return NULL;
	if (client->file)
		print_shell_option("", client->is_piped ? "FILE" : client->file, out);
	fputs(options, out);
	return fclose(out) == 0 ? text_escaped(text) : NULL;
}
