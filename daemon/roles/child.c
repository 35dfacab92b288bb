#include "daemon/roles/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/wait.h>

#include "daemon/roles/confine.h"
#include "daemon/roles/protocol.h"
#include "daemon/roles/trouble.h"

/* A killed child may be stuck in the kernel, on a dead mount for one. */
#define REAP_TIMEOUT_MS 200

struct child {
	pid_t pid; /* 0 once reaped */
	int pidfd;
	struct event *exited;
	child_exit_handler on_exit;
	void *userdata;
	LIST_ENTRY(child) in_abandoned;
};

/* Those that have been killed and have yet to end. The loop may end first. */
static LIST_HEAD(, child) abandoned = LIST_HEAD_INITIALIZER(abandoned);

pid_t child_pid(const struct child *child)
{
	return child->pid;
}

bool child_continue(struct child *child)
{
	siginfo_t stop = {};

	if (child->pid <= 0 || waitid(P_PID, (id_t)child->pid, &stop, WSTOPPED | WNOHANG) < 0 || stop.si_pid == 0)
		return false;
	kill(child->pid, SIGCONT);
	return true;
}

void child_kill(struct child *child)
{
	if (child->pid > 0)
		kill(child->pid, SIGKILL);
}

void child_free(struct child *child)
{
	if (!child)
		return;
	if (child->pid > 0) {
		child_kill(child);
		poll(&(struct pollfd){ .fd = child->pidfd, .events = POLLIN }, 1, REAP_TIMEOUT_MS);
		waitpid(child->pid, NULL, WNOHANG);
	}
	if (child->exited)
		event_free(child->exited);
	closep(&child->pidfd);
	free(child);
}

DEFINE_CLEANUP(struct child *, child_free);

static void free_abandoned(void *userdata, int wait_status)
{
	struct child *child = userdata;

	LIST_REMOVE(child, in_abandoned);
	child_free(child);
}

void child_abandon(struct child *child)
{
	if (!child || child->pid <= 0) {
		child_free(child);
		return;
	}
	child_kill(child);
	child->on_exit = free_abandoned;
	child->userdata = child;
	LIST_INSERT_HEAD(&abandoned, child, in_abandoned);
}

void child_free_abandoned(void)
{
	for (struct child *child = LIST_FIRST(&abandoned), *next; child; child = next) {
		next = LIST_NEXT(child, in_abandoned);
		child_free(child);
	}
	LIST_INIT(&abandoned);
}

static void on_exited(evutil_socket_t pidfd, short what, void *userdata)
{
	struct child *child = userdata;
	int status = 0;

	if (waitpid(child->pid, &status, WNOHANG) == 0)
		return;
	child->pid = 0;
	event_del(child->exited);
	child->on_exit(child->userdata, status);
}

/* Signals from a terminal or a service manager reach the whole group. The loop decides what they mean. */
static void follow_parent(pid_t parent)
{
	static const int ignored[] = { SIGINT, SIGTERM, SIGHUP };

	ARRAY_FOREACH(number, ignored)
		signal(*number, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
}

/* Like fork(): 0 in the child, 1 in the parent. */
static int start(struct event_base *base, child_exit_handler on_exit, void *userdata, struct child **ret)
{
	_cleanup_(child_freep) struct child *child = malloc(sizeof(*child));
	pid_t parent = getpid();
	int r;

	if (!child)
		return -ENOMEM;
	*child = (struct child){ .pidfd = -1, .on_exit = on_exit, .userdata = userdata };
	/* A child without a pidfd would have to be waited for here. */
	r = check_descriptor_room();
	if (r < 0)
		return r;
	child->pid = fork();
	if (child->pid < 0)
		return negative_errno();
	if (child->pid == 0) {
		follow_parent(parent);
		return 0;
	}
	child->pidfd = pidfd_open(child->pid, 0);
	if (child->pidfd < 0)
		return negative_errno();
	child->exited = event_new(base, child->pidfd, EV_READ | EV_PERSIST, on_exited, child);
	if (!child->exited || event_add(child->exited, NULL) < 0)
		return -ENOMEM;
	*ret = TAKE_PTR(child);
	return 1;
}

static bool is_among(int fd, const int *fds, int n_fds)
{
	for (int i = 0; i < n_fds; i++)
		if (fds[i] == fd)
			return true;
	return false;
}

static _Noreturn void become_helper(const char *role, const int *fds, int n_fds)
{
	int moved[CHILD_FDS_MAX];

	assert(n_fds <= CHILD_FDS_MAX);
	/* Out of the way first, since a source may sit where another must go. Each takes the place of a descriptor that
	 * the helper has no use for, as there may be no free one. */
	for (int i = 0, spare = HELPER_LOOP_FD + n_fds; i < n_fds; i++, spare++) {
		while (is_among(spare, fds, n_fds))
			spare++;
		moved[i] = dup2(fds[i], spare);
	}
	for (int i = 0; i < n_fds; i++)
		if (moved[i] < 0 || dup2(moved[i], HELPER_LOOP_FD + i) < 0)
			_exit(EXIT_FAILURE);
	closefrom(HELPER_LOOP_FD + n_fds);
	execl("/proc/self/exe", role, NULL);
	_exit(EXIT_FAILURE);
}

int child_spawn(struct event_base *base, const char *role, const int *fds, size_t n_fds, child_exit_handler on_exit,
		void *userdata, struct child **ret)
{
	int r = start(base, on_exit, userdata, ret);
	char deed[64];

	if (r == 0)
		become_helper(role, fds, (int)n_fds);
	if (r < 0) {
		snprintf(deed, sizeof(deed), "start %s", role);
		trouble_report_errno(r, deed);
	}
	return MIN(r, 0);
}

int child_fork(struct event_base *base, int (*work)(void *userdata), int fd, child_exit_handler on_exit, void *userdata,
	       struct child **ret)
{
	int r = start(base, on_exit, userdata, ret);

	if (r < 0)
		trouble_report_errno(r, "fork for a query");
	if (r != 0)
		return MIN(r, 0);
	close_range(STDERR_FILENO + 1, (unsigned)fd - 1, 0);
	closefrom(fd + 1);
	_exit(work(userdata));
}

void helper_begin(const char *role)
{
	prctl(PR_SET_NAME, role);
	/* An exec that changes capabilities clears this. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int helper_run_confined(const char *role, const char *name, void (*serve_jobs)(void))
{
	int r;

	helper_begin(role);
	r = confine_worker();
	if (r < 0) {
		log_error_errno(r, "Cannot confine %s: %m. profd needs a kernel with CONFIG_SECCOMP_FILTER.", name);
		return EXIT_FAILURE;
	}
	serve_jobs();
	/* The libraries' exit handlers may need system calls that the filter refuses. */
	_exit(EXIT_FAILURE);
}
