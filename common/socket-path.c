#include "common/socket-path.h"

#include <sys/socket.h>

int socket_address_from_path(const char *path, struct sockaddr_un *ret, struct complaint *why)
{
	if (!*path || strlen(path) >= sizeof(ret->sun_path))
		return complain(why, "A socket's path must have 1 to %zu bytes, and '%s' has %zu. Choose another.",
				sizeof(ret->sun_path) - 1, path, strlen(path));
	ret->sun_family = AF_UNIX;
	STRING_SET(ret->sun_path, path);
	return 0;
}

int socket_address_of_reserve(const char *path, struct sockaddr_un *ret)
{
	*ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (snprintf(ret->sun_path, sizeof(ret->sun_path), "%s.reserve", path) >= (int)sizeof(ret->sun_path))
		return -ENAMETOOLONG;
	return 0;
}
