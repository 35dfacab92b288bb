/* threads: the threads of one process and their names, through time. A zeroed set is empty. */
#pragma once

#include "common/hash.h"
#include "daemon/capture/proc/snapshot.h"

struct thread_name {
	struct thread_name *earlier;
	uint64_t since_ns;
	char text[TASK_NAME_SIZE];
};

struct thread {
	struct thread_name name; /* the latest; its text is empty if it is not known */
	uint64_t exit_ns;        /* FOREVER_NS while it runs */
	uint64_t root_sp;        /* the stack pointer of its outermost frame, where the unwinder has noted that; or 0 */
};

DEFINE_HASH(thread_hash, uint32_t, struct thread);

struct threads {
	struct thread_hash by_tid;
	size_t n_running;
};

void threads_done(struct threads *threads);

/* The thread runs from this time on, under this name. It may be new, or an old tid in use again. */
int threads_name(struct threads *threads, uint32_t tid, const char *name, uint64_t time_ns);

/* Another thread can still rename one that has exited, which does not bring it back. */
int threads_rename(struct threads *threads, uint32_t tid, const char *name, uint64_t time_ns);

/* For a thread that was found running: adds it, unless records have told of it, and names it if they did not. */
int threads_discover(struct threads *threads, uint32_t tid, const char *name);

int threads_exit(struct threads *threads, uint32_t tid, uint64_t time_ns);

/* "" if it is not known. */
const char *threads_name_at(const struct threads *threads, uint32_t tid, uint64_t time_ns);
bool threads_has_exited(const struct threads *threads, uint32_t tid, uint64_t time_ns);

/* `preferred` if it runs, else any that does, else `preferred`. */
uint32_t threads_pick_running(const struct threads *threads, uint32_t preferred);

/* Drops names and threads that ended before `horizon_ns`, and says whether any ended ones are left. The leader stays,
 * since it names the process. */
bool threads_expire(struct threads *threads, uint32_t leader, uint64_t horizon_ns);
