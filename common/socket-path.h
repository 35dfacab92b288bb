/* socket-path: where profd and profctl meet. */
#pragma once

#include <sys/un.h>

#include "common/log.h"

#define DEFAULT_SOCKET_PATH "/run/profd/profd.sock"

/* Its members may ask, as root may. */
#define DEFAULT_GROUP "profd"

int socket_address_from_path(const char *path, struct sockaddr_un *ret, struct complaint *why);
