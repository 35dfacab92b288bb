/* What the workloads share. They are built at -O2, so each function that must show in a stack says so. */
#pragma once

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define INLINE static inline __attribute__((always_inline))

/* After a call, this keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("")

INLINE long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Repeats a statement for so much CPU time, so that results do not depend on what else the machine is doing. */
#define FOR_CPU_MS(ms) for (long end_us = cpu_us() + (ms)*1000L; cpu_us() < end_us;)

INLINE void spin(long ms)
{
	FOR_CPU_MS(ms)
		for (int i = 0; i < 200000; i++)
			__asm__ volatile("");
}

/* NAME_outer calls NAME_inner, which spins. */
#define DEFINE_CHAIN(name) DEFINE_CHAIN_(name)
#define DEFINE_CHAIN_(name)                                                                                            \
	FRAME static void name##_inner(long ms)                                                                        \
	{                                                                                                              \
		spin(ms);                                                                                              \
	}                                                                                                              \
	FRAME static void name##_outer(long ms)                                                                        \
	{                                                                                                              \
		name##_inner(ms);                                                                                      \
		NO_TAIL_CALL();                                                                                        \
	}                                                                                                              \
	struct timespec

#define OUTER(name) OUTER_(name)
#define OUTER_(name) name##_outer

/* Tells the test that a point has been reached, and waits for its word to go on. */
INLINE void rendezvous(long value)
{
	char byte;

	dprintf(STDOUT_FILENO, "%ld\n", value);
	if (read(STDIN_FILENO, &byte, 1) != 1)
		exit(EXIT_FAILURE);
}

/* Runs the chain in a library built from chain.c. */
INLINE void *run_library(const char *path, long ms)
{
	void *library = dlopen(path, RTLD_NOW);

	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	((void (*)(long))dlsym(library, "enter"))(ms);
	return library;
}

struct scenario {
	const char *name;
	void (*run)(char **arguments);
};

#define SCENARIO(name) FRAME static void name(char **arguments)

/* The first argument picks the scenario. */
#define DEFINE_MAIN(...)                                                                                               \
	int main(int argc, char **argv)                                                                                \
	{                                                                                                              \
		const struct scenario scenarios[] = { __VA_ARGS__, {} };                                               \
		for (const struct scenario *scenario = scenarios; argc > 1 && scenario->name; scenario++)              \
			if (strcmp(scenario->name, argv[1]) == 0) {                                                    \
				scenario->run(argv + 2);                                                               \
				return EXIT_SUCCESS;                                                                   \
			}                                                                                              \
		errx(EXIT_FAILURE, "Unknown scenario.");                                                               \
	}                                                                                                              \
	struct scenario

#define ENTRY(name)                                                                                                    \
	{                                                                                                              \
#name, name                                                                                            \
	}
