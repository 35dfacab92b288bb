/* directory: the state directory, which one daemon holds at a time and only its user may read. */
#pragma once

#include "common/macro.h"

#include "daemon/store/state.h"

/* Creates it if need be. Returns a descriptor that holds the lock. */
int directory_lock(const char *path);

/* Takes all access away from the group and others: to the store's files, those set aside included, and to the directory
 * unless it has something in it that is not profd's. It fails if the store in use stays open to them. If only a copy
 * does, it gives that one's name, and otherwise "". */
int directory_make_private(int directory_fd, char ret_exposed[NAME_MAX + 1]);

/* The size of the store in use. */
uint64_t directory_count_bytes(int directory_fd);
