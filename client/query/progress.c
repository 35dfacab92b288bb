#include "client/query/progress.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define MAKE_ROOM "\033D\033[A" /* down, which scrolls at the bottom, and up again */
#define SCROLL_ROWS "\033[1;%ur"
#define SCROLL_ALL "\033[r"
#define CLEAR_ROW "\033[%u;1H\033[0m\033[2K"
#define CLEAR_BELOW "\033[J"
#define GIVE_BACK SAVE_CURSOR SCROLL_ALL RESTORE_CURSOR CLEAR_BELOW

bool progress_is_possible(void)
{
	return isatty(STDERR_FILENO) && !streq(getenv("TERM") ?: "dumb", "dumb");
}

/* A job in the background has no claim to the terminal. */
static bool is_in_foreground(void)
{
	return tcgetpgrp(STDERR_FILENO) == getpgrp();
}

static pid_t start_guard(void)
{
	pid_t parent = getpid(), pid = fork();
	sigset_t all;

	if (pid != 0)
		return pid;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	closefrom(STDERR_FILENO + 1);
	prctl(PR_SET_PDEATHSIG, SIGUSR1);
	while (getppid() == parent)
		sigwaitinfo(&all, NULL);
	dprintf(STDERR_FILENO, GIVE_BACK);
	_exit(EXIT_SUCCESS);
}

void progress_show(struct progress *progress, const char *format, ...)
{
	struct winsize size = {};
	va_list arguments;
	char text[160];

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 || size.ws_row < 3 || size.ws_col < 2 || !is_in_foreground())
		return;
	if (progress->n_rows != size.ws_row) {
		progress_hide(progress);
		progress->n_rows = size.ws_row;
		progress->guard = start_guard();
		dprintf(STDERR_FILENO, MAKE_ROOM SAVE_CURSOR SCROLL_ROWS RESTORE_CURSOR, progress->n_rows - 1);
	}
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, SAVE_CURSOR CLEAR_ROW "%.*s" RESTORE_CURSOR, progress->n_rows, size.ws_col - 1, text);
}

void progress_hide(struct progress *progress)
{
	if (progress->n_rows == 0)
		return;
	progress->n_rows = 0;
	dprintf(STDERR_FILENO, GIVE_BACK);
	if (progress->guard > 0 && kill(progress->guard, SIGKILL) == 0)
		waitpid(progress->guard, NULL, 0);
}
