#include "client/connection/private-daemon.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/profile.h"

#define DAEMONS_MAX 2
#define PIPED_SIZE_MAX (1024 * MIB)
#define CONNECT_PAUSE_MS 1

#define READY_WORDS "Query it with"
#define REFUSAL_WORDS "Cannot replay -: "

struct private_daemon {
	pid_t pid;
	FILE *log;
	char socket_path[32]; /* through a descriptor, since the socket has lost its name */
};

static struct private_daemon daemons[DAEMONS_MAX];
static size_t n_daemons;

void private_daemons_stop(void)
{
	for (; n_daemons > 0; n_daemons--) {
		struct private_daemon *daemon = &daemons[n_daemons - 1];

		kill(daemon->pid, SIGKILL);
		waitpid(daemon->pid, NULL, 0);
		fclosep(&daemon->log);
	}
}

/* It is beside profctl once installed, and in a folder of its own in a build. */
static void execute(char **arguments)
{
	_cleanup_free_ char *own = realpath("/proc/self/exe", NULL);
	static const char *const places[] = { "profd", "../daemon/profd" };
	char path[PATH_MAX];

	for (size_t i = 0; own && i < ARRAY_SIZE(places); i++) {
		snprintf(path, sizeof(path), "%.*s%s", (int)(path_name(own) - own), own, places[i]);
		execv(path, arguments);
	}
	execvp(arguments[0], arguments);
}

/* In a session of its own, it gets no signals from the terminal. */
static _Noreturn void run_child(char **arguments, int input_fd, int log_fd, pid_t parent)
{
	sigset_t none;

	sigemptyset(&none);
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent || setsid() < 0 ||
	    dup2(input_fd, STDIN_FILENO) < 0 || dup2(log_fd, STDOUT_FILENO) < 0 || dup2(log_fd, STDERR_FILENO) < 0)
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, &none, NULL);
	unsetenv("NOTIFY_SOCKET");
	execute(arguments);
	log_error_errno(errno, "Cannot run profd, which reads files for profctl: %m. Install it beside profctl.");
	_exit(EXIT_FAILURE);
}

static int spawn(struct private_daemon *daemon, char **arguments, int input_fd)
{
	pid_t parent = getpid();
	int ends[2], r = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return negative_errno();
	daemon->log = fdopen(ends[0], "r");
	daemon->pid = daemon->log ? fork() : -1;
	if (daemon->pid == 0)
		run_child(arguments, input_fd, ends[1], parent);
	if (daemon->pid < 0)
		r = negative_errno();
	else
		n_daemons++;
	close(ends[1]);
	return r;
}

/* Waits until it listens, which is the first thing that it does, or has ended. */
static void hold_socket(struct private_daemon *daemon, const char *path)
{
	struct pollfd log = { .fd = fileno(daemon->log) };

	do {
		_cleanup_close_ int fd = client_connect(&(struct client){ .socket_path = path }, &(struct complaint){});

		if (fd >= 0) {
			snprintf(daemon->socket_path, sizeof(daemon->socket_path), "/proc/self/fd/%d",
				 open(path, O_PATH | O_CLOEXEC));
			return;
		}
	} while (poll(&log, 1, CONNECT_PAUSE_MS) == 0);
}

static void remove_directory(const char *path)
{
	_cleanup_(closedirp) DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));)
		unlinkat(dirfd(directory), entry->d_name, 0);
	rmdir(path);
}

/* Passes on what it logs until it is ready. */
static int await_readiness(struct private_daemon *daemon, const char *name)
{
	_cleanup_free_ char *line = NULL;
	bool has_spoken = false;
	size_t size;

	while (getline(&line, &size, daemon->log) > 0) {
		const char *text = startswith(line, "profd: ") ?: line, *reason = startswith(text, REFUSAL_WORDS);

		line[strcspn(line, "\n")] = '\0';
		if (reason)
			log_error("Cannot read %s: %s", name, reason);
		else if (strstr(line, READY_WORDS))
			return 0;
		else
			log_notice("%s", text);
		has_spoken = true;
	}
	if (!has_spoken)
		log_error("Cannot read %s: profd has ended without a word. Check that there is enough memory.", name);
	return -EIO;
}

/* Nothing is left in the file system, however this process ends later. */
static int start(struct client *client, const char *option, const char *argument, int input_fd, const char *name)
{
	struct private_daemon *daemon = &daemons[n_daemons];
	char directory[] = "/tmp/profctl-XXXXXX", path[sizeof(directory) + sizeof("/socket")];
	char *arguments[] = { "profd", "--socket", path, (char *)option, (char *)argument, NULL };
	sigset_t all, before;
	int r = 0;

	assert(n_daemons < DAEMONS_MAX);

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	if (mkdtemp(directory)) {
		snprintf(path, sizeof(path), "%s/socket", directory);
		r = spawn(daemon, arguments, input_fd);
		if (r == 0)
			hold_socket(daemon, path);
		remove_directory(directory);
	} else {
		r = negative_errno();
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (r < 0)
		return log_error_errno(r, "Cannot start profd with a socket in /tmp: %m.");
	client->socket_path = daemon->socket_path;
	return await_readiness(daemon, name);
}

/* A recording holds stack memory, so no temporary file may have it. */
static int copy_to_memory(int fd)
{
	_cleanup_close_ int copy = memfd_create("profctl-input", MFD_CLOEXEC);
	char piece[64 * KIB];
	size_t total = 0;

	if (copy < 0)
		return negative_errno();
	for (ssize_t size; (size = read(fd, piece, sizeof(piece))) != 0; total += (size_t)size) {
		int r = size < 0 ? negative_errno() : write_all(copy, piece, (size_t)size);

		if (r < 0)
			return r;
		if (total > PIPED_SIZE_MAX)
			return -EFBIG;
	}
	return TAKE_FD(copy);
}

/* The daemon gives up its capabilities before it reads, so the file is opened here. */
int client_open_file(struct client *client, const char *path)
{
	bool is_input = streq(path, "-");
	_cleanup_close_ int fd = is_input ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	const char *name = is_input ? "the standard input" : path;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return log_error_errno(errno, "Cannot read %s: %m.", name);
	if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode))
		return log_error_errno(
			EINVAL, "Cannot read %s: It is %s. Give an export, a pprof file, folded lines or perf.data.",
			name, S_ISDIR(status.st_mode) ? "a directory" : "a device");
	if (!S_ISREG(status.st_mode)) {
		int copy = copy_to_memory(fd);

		if (copy == -EFBIG)
			return log_error_errno(copy,
					       "Cannot read %s: A pipe may bring %zu MiB at most. Save it in a file.",
					       name, PIPED_SIZE_MAX / MIB);
		if (copy < 0)
			return log_error_errno(copy, "Cannot read %s: %m.", name);
		close(fd);
		fd = copy;
	}
	client->file = path;
	client->is_piped = is_input || !S_ISREG(status.st_mode);
	return start(client, "--replay", "-", fd, name);
}

int client_start_sampler(struct client *client)
{
	_cleanup_close_ int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);

	return start(client, "--history-age", "off", nothing, "samples");
}
