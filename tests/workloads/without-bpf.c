/* Usage: without-bpf COMMAND... Runs it as on a kernel that has no bpf(). */

#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	if (argc < 2 || seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(bpf), 0) < 0 ||
	    seccomp_load(filter) < 0)
		errx(EXIT_FAILURE, "Cannot install the filter.");
	execvp(argv[1], argv + 1);
	err(EXIT_FAILURE, "%s", argv[1]);
}
