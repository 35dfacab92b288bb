/* socket-path: where profd and profctl meet. */
#pragma once

#include <sys/un.h>

#include "common/log.h"

#define DEFAULT_SOCKET_PATH "/run/profd/profd.sock"

/* Its members see everything, as root does. */
#define DEFAULT_GROUP "profd"
#define NO_GROUP ((gid_t)-1)

int socket_address_from_path(const char *path, struct sockaddr_un *ret, struct complaint *why);

/* Beside each socket is one that only the privileged can reach, for when other users have filled its queue. */
int socket_address_of_reserve(const char *path, struct sockaddr_un *ret);
