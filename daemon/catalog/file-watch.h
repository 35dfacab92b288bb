/* file-watch: spares the opening of a file that many processes map.
 * While a file is held, no other can get its inode number. If nothing has changed it either, a later mapping of that
 * number is of the same bytes. The opener adds files to an inotify instance, which the loop reads. */
#pragma once

#include "common/vec.h"
#include "daemon/roles/protocol.h"

/* In place of a watch: any file may have changed. */
#define WATCH_ALL UINT32_MAX

/* Returns the watch, or 0 where a number may not be unique, a change may go unreported, or it has changed already. */
uint32_t file_watch_add(int notices_fd, int fd, const struct file_stamp *stamp);
void file_watch_remove(int notices_fd, uint32_t watch);

/* Appends the watches that have ended, by a change or a removal. */
int file_watch_read(int notices_fd, struct u32_vec *ended);
