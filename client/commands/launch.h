/* launch: a command whose pid is known before it runs. */
#pragma once

#include <signal.h>

#include "common/macro.h"

struct launch {
	pid_t pid;
	int gate_fd, error_fd;
};

#define LAUNCH_NONE ((struct launch){ .gate_fd = -1, .error_fd = -1 })

/* Before profctl changes any, so that the command inherits them as they were. */
void launch_note_ignored_signals(void);

/* The child waits, and ends unless it is released. It runs the command with the signals in `mask` blocked. */
int launch_prepare(struct launch *launch, char **command, const sigset_t *mask);

/* Returns the error of the exec. */
int launch_release(struct launch *launch);
void launch_done(struct launch *launch);

/* The status that a shell would report, or -1 while it runs. */
int launch_exit_status(struct launch *launch);
