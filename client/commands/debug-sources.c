#include "client/commands/debug-sources.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/io.h"

#define PACKAGE_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789+-."

/* A linker puts the build id among a file's first bytes. */
#define HEAD_SIZE (64 * KIB)

static const struct distribution {
	const char *id;     /* in os-release */
	const char *origin; /* of its packages in apt, or NULL */
	const char *server;
} distributions[] = {
	{ "debian", "Debian", "https://debuginfod.debian.net" },
	{ "ubuntu", "Ubuntu", "https://debuginfod.ubuntu.com" },
	{ "fedora", NULL, "https://debuginfod.fedoraproject.org" },
	{ "centos", NULL, "https://debuginfod.centos.org" },
	{ "arch", NULL, "https://debuginfod.archlinux.org" },
};

/* What the command prints, which is empty if it cannot be run. Allocated; NULL without memory. */
static char *output_of(char *const *arguments)
{
	_cleanup_(byte_vec_done) struct byte_vec output = {};
	posix_spawn_file_actions_t actions;
	int ends[2];
	pid_t pid = 0;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return strdup("");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(&pid, arguments[0], &actions, NULL, arguments, environ) != 0)
		pid = 0;
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	(void)read_to_end(ends[0], 64 * KIB, &output);
	close(ends[0]);
	if (pid > 0)
		waitpid(pid, NULL, 0);
	return strndup(output.items ?: "", output.n);
}

#define OUTPUT_OF(...) output_of((char *const[]){ __VA_ARGS__, NULL })

/* A container can put anything at that path. */
static int read_head(const char *root, const char *path, struct byte_vec *out)
{
	_cleanup_close_ int fd = -1;
	char whole[PATH_MAX];
	struct stat status;

	snprintf(whole, sizeof(whole), "%s%s", root ?: "", path);
	if (stat(whole, &status) < 0 || !S_ISREG(status.st_mode))
		return -ENOENT;
	fd = open(whole, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return -ENOENT;
	(void)read_to_end(fd, HEAD_SIZE, out);
	return byte_vec_push(out, '\0');
}

static const struct distribution *find_distribution(const char *root)
{
	_cleanup_(byte_vec_done) struct byte_vec text = {};
	char *rest;

	/* The one in /etc is a link to this, and would lead out of a container's root if it were absolute. */
	if (read_head(root, "/usr/lib/os-release", &text) < 0)
		return NULL;
	for (char *line = strtok_r(text.items, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		const char *id = startswith(line, "ID=") ? strtok(line + strlen("ID="), "\"'") : NULL;

		ARRAY_FOREACH(distribution, distributions)
			if (id && streq(id, distribution->id))
				return distribution;
	}
	return NULL;
}

/* An upgrade replaces the file under a process that goes on running. */
static bool is_installed_build(const char *path, const char *build_id)
{
	_cleanup_(byte_vec_done) struct byte_vec head = {};
	char bytes[32];
	size_t n = 0;

	for (; n < sizeof(bytes) && build_id[0] && build_id[1]; build_id += 2)
		bytes[n++] = (char)strtoul((char[]){ build_id[0], build_id[1], '\0' }, NULL, 16);
	return read_head(NULL, path, &head) == 0 && memmem(head.items, head.n, bytes, n);
}

/* dpkg's answer begins "package: path", or "package:architecture: path". Allocated, or NULL. */
static char *package_of(const char *path)
{
	/* A package may still list a file under /lib or /bin, which now lead into /usr. */
	const char *old_path = startswith(path, "/usr/") ? path + strlen("/usr") : path;
	_cleanup_free_ char *answer = NULL;

	/* dpkg would take these for a pattern. */
	if (strpbrk(path, "*?[\\"))
		return NULL;
	answer = OUTPUT_OF("dpkg-query", "--search", (char *)path, (char *)old_path);
	if (!answer || answer[strspn(answer, PACKAGE_LETTERS)] != ':')
		return NULL;
	return strndup(answer, strspn(answer, PACKAGE_LETTERS));
}

/* It came from another archive, or from none. Where apt has no lists, dpkg itself seems to come from none. */
static bool is_foreign(const char *package, const char *origin)
{
	_cleanup_free_ char *pattern = NULL, *answer = NULL;

	if (asprintf(&pattern,
		     "?or(?narrow(?exact-name(%s),?installed,?origin(.),?not(?origin(^%s))),"
		     "?and(?obsolete,?or(?exact-name(%s),?exact-name(dpkg))))",
		     package, origin, package) < 0)
		return false;
	answer = OUTPUT_OF("apt", "list", "--quiet=2", pattern);
	return answer && strchr(answer, '/') && !startswith(answer, "dpkg/") && !strstr(answer, "\ndpkg/");
}

static void name_debug_package(const char *package, char *out, size_t size)
{
	int length = (int)strlen(package);

	/* These predate the automatic -dbgsym packages, and their parts share one. */
	if (startswith(package, "openjdk-"))
		length = (int)(strlen("openjdk-") + strspn(package + strlen("openjdk-"), "0123456789"));
	else if (startswith(package, "python3.") && endswith(package, "-minimal"))
		length -= (int)strlen("-minimal");
	else if (!streq(package, "libc6"))
		length = 0;
	if (length > 0)
		snprintf(out, size, "%.*s-dbg", length, package);
	else
		snprintf(out, size, "%s-dbgsym", package);
}

/* Any other version would upgrade the program, and so name another build. */
static void find_debug_package(const char *package, struct debug_sources *sources)
{
	_cleanup_free_ char *version = OUTPUT_OF("dpkg-query", "--show", "--showformat=${Version}\n", (char *)package);
	_cleanup_free_ char *known = NULL;
	char name[128], column[128];

	if (!version || !*version)
		return;
	version[strcspn(version, "\n")] = '\0';
	name_debug_package(package, name, sizeof(name));
	snprintf(column, sizeof(column), " %.100s |", version);
	known = OUTPUT_OF("apt-cache", "madison", name);
	if (known && strstr(known, column))
		snprintf(sources->package, sizeof(sources->package), "%s=%.100s", name, version);
}

static bool is_in_system_folder(const char *path)
{
	return (startswith(path, "/usr/") && !startswith(path, "/usr/local/")) || startswith(path, "/lib") ||
	       startswith(path, "/bin/") || startswith(path, "/sbin/");
}

struct debug_sources debug_sources_of(const char *path, const char *build_id, const char *root)
{
	const struct distribution *distribution = find_distribution(root);
	_cleanup_free_ char *package = NULL, *library = NULL;
	struct debug_sources sources = {};

	if (!distribution || !*build_id || *path != '/')
		return sources;
	library = OUTPUT_OF("dpkg-query", "--show", "--showformat=${db:Status-Status} ", "libdebuginfod1", "dpkg");
	sources.lacks_library = library && *library && !strstr(library, "installed installed");
	if (root || !distribution->origin) {
		sources.server = is_in_system_folder(path) ? distribution->server : NULL;
		return sources;
	}
	package = package_of(path);
	if (!package)
		return sources;
	if (is_installed_build(path, build_id))
		find_debug_package(package, &sources);
	if (!*sources.package && !is_foreign(package, distribution->origin))
		sources.server = distribution->server;
	return sources;
}
