/* child: a process that the loop started: a helper, which is this executable again in another role, or a plain fork.
 * A child dies with the loop. */
#pragma once

#include <event2/event.h>

#include "common/macro.h"

#define CHILD_FDS_MAX 8

struct child;

/* Gets the status as waitpid() gives it. May free the child. */
typedef void (*child_exit_handler)(void *userdata, int wait_status);

/* `role` becomes the helper's argv[0]. It finds the descriptors from HELPER_LOOP_FD on, and they stay the caller's.
 * Both calls report a failure as a trouble. */
int child_spawn(struct event_base *base, const char *role, const int *fds, size_t n_fds, child_exit_handler on_exit,
		void *userdata, struct child **ret);

/* Runs `work` on a copy of our memory, with no descriptor open but the standard ones and `fd`. Its result is the exit
 * status. */
int child_fork(struct event_base *base, int (*work)(void *userdata), int fd, child_exit_handler on_exit, void *userdata,
	       struct child **ret);

/* The exit handler follows once it is dead. */
void child_kill(struct child *child);

/* Both kill it if it still runs, without calling the handler. The first waits briefly for it to die, so it is for when
 * the loop has ended. The second leaves the rest to the loop. */
void child_free(struct child *child);
void child_abandon(struct child *child);

/* As child_free() for the abandoned ones that the loop has not reaped, before their event base goes. */
void child_free_abandoned(void);

/* Lets it go on if a signal has stopped it, and returns whether one had. */
bool child_continue(struct child *child);

pid_t child_pid(const struct child *child);

/* A helper's first call. */
void helper_begin(const char *role);

/* The whole life of a confined worker. `name` is for a message, as in "the reader". It returns only if it cannot begin.
 */
int helper_run_confined(const char *role, const char *name, void (*serve_jobs)(void));
