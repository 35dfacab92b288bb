/* file-watch: adds held files to the loop's inotify instance, which spares the opening of a file that many processes
 * map. struct open_reply says why. */
#pragma once

#include "daemon/roles/protocol.h"

/* Returns the watch, or 0 where a number may not be unique, a change may go unreported, or it has changed already. */
uint32_t file_watch_add(int notices_fd, int fd, const struct file_stamp *stamp);
void file_watch_remove(int notices_fd, uint32_t watch);
