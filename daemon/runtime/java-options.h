/* java-options: whether a JVM has been told to keep frame pointers, with -XX:+PreserveFramePointer. */
#pragma once

#include "common/cursor.h"

/* Each is strings that end in '\0', as in /proc/PID/cmdline and /proc/PID/environ. */
bool java_options_keep_frame_pointers(struct cursor arguments, struct cursor environment);
