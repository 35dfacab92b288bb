/* io: whole files and whole buffers. These calls block, so the daemon's loop uses them only while starting, on memfds,
 * and on the few files in /proc that take no lock. */
#pragma once

#include "common/vec.h"

/* Appends until the end of the file. Stops with -EFBIG after `limit` bytes, which it keeps. */
int read_to_end(int fd, size_t limit, struct byte_vec *out);
int read_file_at(int dir_fd, const char *path, size_t limit, struct byte_vec *out);

/* A small file's first line, without the newline. */
int read_line(char *out, size_t size, const char *path_format, ...) _printf_(3, 4);

int write_all(int fd, const void *data, size_t size);

/* Like mkdir -p. The mode is for the last. */
int make_directories(const char *path, mode_t mode);
