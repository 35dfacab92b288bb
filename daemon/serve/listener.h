/* listener: the daemon's Unix socket in the file system. */
#pragma once

/* Replaces a socket that a dead daemon left, but never a live one's or a file of another kind. Logs its failures. */
int listener_open(const char *path);
