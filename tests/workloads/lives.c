/* Processes and threads that begin, change and end in awkward ways. */

#include <fcntl.h>
#include <link.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "workload.h"

#define MS 150

DEFINE_CHAIN(first);
DEFINE_CHAIN(second);

static pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) != 0)
		errx(EXIT_FAILURE, "Cannot start a thread.");
	return thread;
}

static void *exec_arguments(void *argument)
{
	char **arguments = argument;

	first_outer(MS);
	execv(arguments[0], arguments);
	err(EXIT_FAILURE, "%s", arguments[0]);
}

static void *do_nothing(void *unused)
{
	return NULL;
}

SCENARIO(thread_churn)
{
	for (int i = 0; i < 8000; i++)
		pthread_join(start_thread(do_nothing, NULL), NULL);
}

SCENARIO(exec_from_thread)
{
	pthread_join(start_thread(exec_arguments, arguments), NULL);
}

SCENARIO(failed_exec)
{
	first_outer(MS);
	execl("/dev/null", "null", NULL);
	second_outer(MS);
	NO_TAIL_CALL();
}

/* The parent exits at once. The first worker loads the library, and the last forks again. Each prints its pid. */
SCENARIO(workers)
{
	for (int i = 0; i < 4; i++) {
		if (fork() != 0)
			continue;
		if (i == 3 && fork() != 0)
			_exit(EXIT_SUCCESS);
		dprintf(STDOUT_FILENO, "%d %d\n", i, getpid());
		first_outer(MS);
		if (i == 0)
			run_library(arguments[0], MS);
		_exit(EXIT_SUCCESS);
	}
}

static void move_to(const char *cpu)
{
	cpu_set_t set = {};

	CPU_SET(strtoul(cpu, NULL, 10), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

/* Usage: migrate ROUNDS CPU CPU PROGRAM LIBRARY, where PROGRAM is another build of this file. */
SCENARIO(migrate)
{
	rendezvous(0);
	for (long round = strtol(arguments[0], NULL, 10); round > 0; round--) {
		const char *home = arguments[1 + round % 2], *away = arguments[2 - round % 2];

		move_to(home);
		if (fork() == 0) {
			move_to(away);
			execl(arguments[3], arguments[3], "migrated", home, arguments[4], NULL);
			err(EXIT_FAILURE, "%s", arguments[3]);
		}
		wait(NULL);
	}
}

SCENARIO(migrated)
{
	move_to(arguments[0]);
	run_library(arguments[1], 1);
	NO_TAIL_CALL();
}

static pthread_barrier_t barrier;

static void *spin_twice(void *new_name)
{
	pthread_barrier_wait(&barrier);
	first_outer(MS);
	pthread_barrier_wait(&barrier);
	if (new_name)
		prctl(PR_SET_NAME, new_name);
	pthread_barrier_wait(&barrier);
	second_outer(MS);
	return NULL;
}

/* Two threads start before the rendezvous and one after. All run the first chain, are renamed or not, and run the
 * second. */
SCENARIO(renames)
{
	pthread_t threads[3];

	pthread_barrier_init(&barrier, NULL, 4);
	threads[0] = start_thread(spin_twice, NULL);
	threads[1] = start_thread(spin_twice, "by-itself");
	rendezvous(0);
	threads[2] = start_thread(spin_twice, NULL);
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	pthread_setname_np(threads[2], "by-sibling");
	pthread_barrier_wait(&barrier);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	prctl(PR_SET_NAME, "new-main");
	second_outer(MS);
	NO_TAIL_CALL();
}

SCENARIO(named)
{
	prctl(PR_SET_NAME, arguments[0]);
	first_outer(MS);
	NO_TAIL_CALL();
}

static ElfW(Addr) base_of(void *library)
{
	struct link_map *map;

	dlinfo(library, RTLD_DI_LINKMAP, &map);
	return map->l_addr;
}

FRAME static ElfW(Addr) even_turn(const char *path, long ms)
{
	void *library = run_library(path, ms);
	ElfW(Addr) base = base_of(library);

	dlclose(library);
	return base;
}

FRAME static ElfW(Addr) odd_turn(const char *path, long ms)
{
	ElfW(Addr) base = even_turn(path, ms);

	NO_TAIL_CALL();
	return base;
}

/* Usage: take_turns TURNS MS LIBRARY LIBRARY. Fails unless they do land on one address. */
SCENARIO(take_turns)
{
	long ms = strtol(arguments[1], NULL, 10);
	ElfW(Addr) base = even_turn(arguments[2], ms);

	for (long turn = 1; turn < strtol(arguments[0], NULL, 10); turn++)
		if ((turn % 2 ? odd_turn(arguments[3], ms) : even_turn(arguments[2], ms)) != base)
			errx(EXIT_FAILURE, "The libraries have different addresses.");
}

/* The library is a padded chain: its entry in the PLT is below the padding, and its functions are above. */
SCENARIO(map_over)
{
	void *library = run_library(arguments[0], 1);
	char *middle = (char *)base_of(library) + 2 * 1024 * 1024;

	if (mmap(middle, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
	run_library(arguments[0], MS);
	NO_TAIL_CALL();
}

static void run_as(pid_t *pid, char *program)
{
	struct clone_args request = { .exit_signal = SIGCHLD,
				      .set_tid = *pid ? (unsigned long)pid : 0,
				      .set_tid_size = *pid != 0 };
	long child = syscall(SYS_clone3, &request, sizeof(request));

	if (child == 0)
		execl(program, program, "150", NULL);
	if (child <= 0)
		err(EXIT_FAILURE, "%s", program);
	*pid = (pid_t)child;
	wait(NULL);
}

SCENARIO(reuse_pid)
{
	pid_t pid = 0;

	run_as(&pid, arguments[0]);
	rendezvous(pid);
	run_as(&pid, arguments[1]);
}

static pthread_t main_thread;

static void *outlive_main(void *library)
{
	pthread_join(main_thread, NULL);
	rendezvous(0);
	first_outer(MS);
	run_library(library, MS);
	rendezvous(0);
	return NULL;
}

SCENARIO(main_exits)
{
	main_thread = pthread_self();
	start_thread(outlive_main, arguments[0]);
	pthread_exit(NULL);
}

SCENARIO(load_on_cue)
{
	rendezvous(0);
	run_library(arguments[0], 1);
	rendezvous(0);
	run_library(arguments[0], MS);
	rendezvous(0);
}

/* Fills the side-band ring of every CPU. */
SCENARIO(flood)
{
	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		char number[24];

		snprintf(number, sizeof(number), "%ld", cpu);
		move_to(number);
		for (int i = 0; i < 5000; i++)
			prctl(PR_SET_NAME, "flood");
	}
}

/* Usage: repeat N PROGRAM [ARGUMENT]... */
SCENARIO(repeat)
{
	for (long n = strtol(arguments[0], NULL, 10); n > 0; n--) {
		if (fork() == 0) {
			execvp(arguments[1], arguments + 1);
			err(EXIT_FAILURE, "%s", arguments[1]);
		}
		wait(NULL);
	}
}

DEFINE_MAIN(ENTRY(exec_from_thread), ENTRY(thread_churn), ENTRY(failed_exec), ENTRY(workers), ENTRY(migrate),
	    ENTRY(migrated), ENTRY(renames), ENTRY(named), ENTRY(take_turns), ENTRY(map_over), ENTRY(reuse_pid),
	    ENTRY(main_exits), ENTRY(load_on_cue), ENTRY(flood), ENTRY(repeat));
