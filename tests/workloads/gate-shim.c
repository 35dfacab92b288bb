/* Preloaded into profd, it holds things up for as long as a file exists in the directory that GATES names:
 *   query   a query's process, before it does anything
 *   close   the loop's thread, in any close() of a counter */

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_query_next;

static void wait_at(const char *gate)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("GATES"), gate);
	while (access(path, F_OK) == 0)
		usleep(10000);
}

static void after_fork_in_parent(void)
{
	is_query_next = false;
}

static void after_fork_in_child(void)
{
	if (is_query_next)
		wait_at("query");
}

__attribute__((constructor)) static void follow_forks(void)
{
	pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child);
}

int noting_memfd_create(const char *name, unsigned flags) __asm__("memfd_create");

int noting_memfd_create(const char *name, unsigned flags)
{
	is_query_next = strcmp(name, "profd-answer") == 0;
	return (int)syscall(SYS_memfd_create, name, flags);
}

int gated_close(int fd) __asm__("close");

int gated_close(int fd)
{
	char path[32], target[32] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (strcmp(program_invocation_short_name, "profd") == 0 && gettid() == getpid() &&
	    readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "[perf_event]"))
		wait_at("close");
	return (int)syscall(SYS_close, fd);
}
