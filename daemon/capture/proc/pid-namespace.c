#include "daemon/capture/proc/pid-namespace.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/io.h"
#include "common/log.h"
#include "common/profile.h"

/* PROC_PID_INIT_INO in the kernel. */
#define MACHINE_NAMESPACE_INODE 0xeffffffcU

#define STATUS_MAX MIB

/* The line has our pid in each namespace from that of /proc down to our own. */
static bool is_of_outer_namespace(const char *status)
{
	const char *line = strstr(status, "\nNSpid:\t"), *pids = line ? line + strlen("\nNSpid:\t") : "";

	return pids[strcspn(pids, "\t\n")] == '\t';
}

int pid_namespace_check(void)
{
	_cleanup_(byte_vec_done) struct byte_vec status = {};
	int r = read_file_at(AT_FDCWD, "/proc/self/status", STATUS_MAX, &status);
	struct stat namespace;

	if (r == 0)
		r = byte_vec_push(&status, '\0');

	if (r < 0)
		return log_error_errno(r, "Cannot read /proc/self/status: %m. Mount proc on /proc, from profd's own "
					  "pid namespace.");
	if (is_of_outer_namespace(status.items))
		return log_error_errno(EXDEV,
				       "/proc is of another pid namespace than profd, so samples would get other "
				       "processes' names. Mount a new /proc, as 'unshare --mount-proc' does, or run "
				       "profd in the machine's pid namespace.");
	if (stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino != MACHINE_NAMESPACE_INODE)
		log_notice("profd is in a pid namespace, so the processes outside it are all shown as " OUTSIDE_NAME
			   ". To name them, run it in the machine's, as 'docker run --pid=host' does.");
	return 0;
}
