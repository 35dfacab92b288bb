/* maps-line: one line of /proc/PID/maps -> a map record.
 * The loop reads other processes' lines with it. The opener, which has capabilities, reads only its own. */
#pragma once

#include "daemon/capture/record.h"

/* 1 if the mapping is executable, 0 if not, -EBADMSG if it is no such line. The path points into the line. */
int maps_parse_line(char *line, struct map_record *ret);
