#include "client/commands/launch.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "common/io.h"

#define EXIT_SIGNALLED 128

static struct {
	int number;
	struct sigaction action;
} inherited[] = { { .number = SIGPIPE }, { .number = SIGXFSZ }, { .number = SIGCHLD } };

void launch_note_ignored_signals(void)
{
	ARRAY_FOREACH(entry, inherited)
		sigaction(entry->number, NULL, &entry->action);
}

static _Noreturn void run_child(char **command, const sigset_t *mask, int gate_fd, int error_fd)
{
	char go;

	ARRAY_FOREACH(entry, inherited)
		sigaction(entry->number, &entry->action, NULL);
	sigprocmask(SIG_SETMASK, mask, NULL);
	if (read(gate_fd, &go, 1) == 1) {
		execvp(command[0], command);
		(void)write_all(error_fd, &(int){ errno }, sizeof(int));
	}
	_exit(EXIT_FAILURE);
}

int launch_prepare(struct launch *launch, char **command, const sigset_t *mask)
{
	int gate[2], errors[2] = { -1, -1 }, r;

	if (pipe2(gate, O_CLOEXEC) < 0)
		return negative_errno();
	/* If it were ignored, there would be no status to wait for. */
	signal(SIGCHLD, SIG_DFL);
	launch->gate_fd = gate[1];
	launch->pid = pipe2(errors, O_CLOEXEC) < 0 ? -1 : fork();
	if (launch->pid == 0) {
		close(gate[1]);
		run_child(command, mask, gate[0], errors[1]);
	}
	r = launch->pid < 0 ? negative_errno() : 0;
	launch->error_fd = errors[0];
	close(gate[0]);
	closep(&errors[1]);
	return r;
}

int launch_release(struct launch *launch)
{
	int error = 0, r = write_all(launch->gate_fd, "", 1);

	if (r < 0)
		return r;
	/* A successful exec closes the pipe unwritten. */
	if (read(launch->error_fd, &error, sizeof(error)) > 0)
		return -error;
	return 0;
}

void launch_done(struct launch *launch)
{
	closep(&launch->gate_fd);
	closep(&launch->error_fd);
}

int launch_exit_status(struct launch *launch)
{
	int status;

	if (waitpid(launch->pid, &status, WNOHANG) != launch->pid)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
}
