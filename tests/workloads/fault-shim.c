/* Preloaded, it makes profd's helpers fail while a file of the right name is in the directory FAULT_DIRECTORY. */

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_wanted(const char *fault)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAULT_DIRECTORY") ?: "", fault);
	return access(path, F_OK) == 0;
}

__attribute__((constructor)) static void begin(int argc, char **argv)
{
	if (strcmp(argv[0], "profd-renamer") == 0) {
		setenv("IS_UNDER_RENAMER", "1", true);
		if (is_wanted("renamer-stops"))
			raise(SIGSTOP);
	} else if (getenv("IS_UNDER_RENAMER") && is_wanted("renamers-worker-dies")) {
		_exit(EXIT_FAILURE);
	}
}

pid_t fork(void)
{
	if (!is_wanted("fork-fails"))
		return ((pid_t(*)(void))dlsym(RTLD_NEXT, "fork"))();
	errno = EAGAIN;
	return -1;
}
