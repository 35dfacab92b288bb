/* Processes that change who may debug them. */

#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define MS 400

DEFINE_CHAIN(before);
DEFINE_CHAIN(after);

SCENARIO(secretive)
{
	prctl(PR_SET_DUMPABLE, 0);
	after_outer(MS);
	NO_TAIL_CALL();
}

SCENARIO(secretive_on_cue)
{
	before_outer(MS);
	rendezvous(0);
	prctl(PR_SET_DUMPABLE, 0);
	after_outer(MS);
	rendezvous(0);
}

/* Usage: become UID DUMPABLE, as a server does once it has its port. */
SCENARIO(become)
{
	unsigned id = (unsigned)strtoul(arguments[0], NULL, 10);

	before_outer(MS);
	if (setgroups(0, NULL) < 0 || setgid(id) < 0 || setuid(id) < 0)
		err(EXIT_FAILURE, "Cannot become %u", id);
	prctl(PR_SET_DUMPABLE, strtol(arguments[1], NULL, 10));
	after_outer(MS);
	NO_TAIL_CALL();
}

/* Usage: secretive_at_last MS. Forbids debuggers for that long before it ends. */
SCENARIO(secretive_at_last)
{
	before_outer(MS);
	prctl(PR_SET_DUMPABLE, 0);
	after_outer(strtol(arguments[0], NULL, 10));
	NO_TAIL_CALL();
}

/* Usage: brief_children DUMPABLE. Each works for 3 ms. Those that stay dumpable then wait for the test. */
SCENARIO(brief_children)
{
	long is_dumpable = strtol(arguments[0], NULL, 10);

	before_outer(MS);
	for (int i = 0; i < 100; i++) {
		if (fork() == 0) {
			prctl(PR_SET_DUMPABLE, is_dumpable);
			after_outer(3);
			if (is_dumpable)
				(void)raise(SIGSTOP);
			_exit(EXIT_SUCCESS);
		}
		waitpid(-1, NULL, WUNTRACED);
	}
	rendezvous(0);
}

DEFINE_MAIN(ENTRY(secretive), ENTRY(secretive_on_cue), ENTRY(secretive_at_last), ENTRY(become), ENTRY(brief_children));
