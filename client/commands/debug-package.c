#include "client/commands/debug-package.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "common/io.h"

#define PACKAGE_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789+-."

/* The output begins "package: path", or "package:architecture: path". */
static void ask_dpkg(const char *path, struct byte_vec *out)
{
	/* A package may still list a file under /lib or /bin, which now lead into /usr. */
	const char *old_path = startswith(path, "/usr/") ? path + strlen("/usr") : path;
	char *const arguments[] = { "dpkg-query", "--search", (char *)path, (char *)old_path, NULL };
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ) != 0)
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	(void)read_to_end(ends[0], 4 * KIB, out);
	close(ends[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
}

/* These predate the automatic -dbgsym packages. */
static bool is_older_kind(const char *package)
{
	return streq(package, "libc6") || (startswith(package, "python3.") && !strchr(package, '-'));
}

char *debug_package_of(const char *path)
{
	_cleanup_(byte_vec_done) struct byte_vec output = {};
	const char *suffix = "dbgsym";
	char *package, *name;
	size_t length;

	/* dpkg would take these for a pattern. */
	if (*path != '/' || strpbrk(path, "*?[\\"))
		return NULL;
	ask_dpkg(path, &output);
	if (byte_vec_push(&output, '\0') < 0)
		return NULL;
	package = output.items;
	length = strspn(package, PACKAGE_LETTERS);
	if (package[length] != ':')
		return NULL;
	package[length] = '\0';
	if (startswith(package, "python3.") && endswith(package, "-minimal"))
		package[length - strlen("-minimal")] = '\0';
	/* Java's parts share one. */
	if (startswith(package, "openjdk-"))
		length = strlen("openjdk-") + strspn(package + strlen("openjdk-"), "0123456789");
	if (is_older_kind(package) || startswith(package, "openjdk-"))
		suffix = "dbg";
	if (asprintf(&name, "%.*s-%s", (int)length, package, suffix) < 0)
		return NULL;
	return name;
}
