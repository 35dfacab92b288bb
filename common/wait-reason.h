/* wait-reason: why a thread is not on a CPU. docs/waits.md says what each reason covers. */
#pragma once

#include "common/log.h"

/* The event of the time off the CPU, and the name under which a question gets that and CPU time together. */
#define WAIT_EVENT_NAME "wait"
#define WALL_EVENT_NAME "wall"

/* Visits a second: the usual rate of "profctl record", and the highest of any. */
#define SESSION_WAIT_FREQUENCY 99
#define WAIT_FREQUENCY_MAX 1000

/* A wait's innermost frame is this, the reason's name, and "]". */
#define WAIT_FRAME_PREFIX "[wait: "

/* These numbers are in stored history, so a new reason goes at the end. */
enum wait_reason {
	WAIT_NONE, /* the thread runs */
	WAIT_CPU,
	WAIT_THROTTLED,
	WAIT_DISK,
	WAIT_MEMORY,
	WAIT_LOCK,
	WAIT_NETWORK,
	WAIT_PIPE,
	WAIT_CHILD,
	WAIT_SLEEP,
	WAIT_IDLE,
	WAIT_STOPPED,
	WAIT_OTHER,
	N_WAIT_REASONS,
};

/* A set of reasons has a bit for each. */
#define WAIT_BIT(reason) (1U << (reason))
#define WAITS_ALL (WAIT_BIT(N_WAIT_REASONS) - WAIT_BIT(WAIT_CPU))

/* Most threads spend most of their time in these, and nothing holds them up there. */
#define WAITS_BY_CHOICE (WAIT_BIT(WAIT_SLEEP) | WAIT_BIT(WAIT_IDLE))
#define WAITS_HELD_UP (WAITS_ALL & ~WAITS_BY_CHOICE)

/* "running" for WAIT_NONE. */
const char *wait_reason_name(enum wait_reason reason);

/* What follows "2 threads", such as "waiting for a lock". */
const char *wait_reason_words(enum wait_reason reason);

/* WAIT_NONE if no wait has that name. */
enum wait_reason wait_reason_from_name(const char *name);

/* Adds the reasons of a list such as "lock,disk" or "all" to the set. */
int wait_reasons_parse(const char *text, uint32_t *set, struct complaint *why);

struct wait_reasons_text {
	char text[96];
};

struct wait_reasons_text wait_reasons_format(uint32_t set);
