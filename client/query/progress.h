/* progress: a line on the last row of stderr's terminal. The rows above it scroll as usual, so that a command's output
 * and the line leave each other alone. Zeroed to begin with. */
#pragma once

#include "common/macro.h"

struct progress {
	unsigned n_rows; /* of the terminal, while the line is shown */
	pid_t guard;     /* gives the row back if we are killed */
};

bool progress_is_possible(void);
void progress_show(struct progress *progress, const char *format, ...) _printf_(2, 3);
void progress_hide(struct progress *progress);
