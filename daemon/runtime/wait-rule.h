/* wait-rule: what a frame tells of why its thread waits.
 *
 * A sleeping thread's frames are gone through from the innermost on (daemon/waits/reason.h). The first rule that gives
 * a reason ends that. A rule can also give a clue, which decides what rules apply to the frames that follow. */
#pragma once

#include "common/wait-reason.h"

/* A set of clues has a bit for each. */
enum wait_clue {
	CLUE_FUTEX = 1 << 0,
	CLUE_CONDITION = 1 << 1, /* a condition variable of the C library's, that only a runtime has called so far */
	CLUE_SIGNAL = 1 << 2,    /* any other wait for a word from another thread */
	CLUE_LOCK = 1 << 3,      /* a lock, unless it only guards a queue of work */
	CLUE_QUEUE = 1 << 4,     /* an empty one: of work, or of connections to borrow */
	CLUE_EPOLL = 1 << 5,
	CLUE_POLL = 1 << 6, /* or select() */
	CLUE_RECEIVE = 1 << 7,
};

#define CLUES_OF_FUTEX (CLUE_FUTEX | CLUE_CONDITION | CLUE_SIGNAL | CLUE_LOCK)
#define CLUES_OF_FILES (CLUE_EPOLL | CLUE_POLL | CLUE_RECEIVE)
#define CLUES_ALL (CLUES_OF_FUTEX | CLUES_OF_FILES)

enum rule_scope {
	IN_NATIVE,
	IN_CALLER,   /* only the native frame that has called the C library */
	IN_RUNTIME,  /* a native frame of the runtime that has the rule */
	IN_LANGUAGE, /* one of its language's functions */
};

/* A list ends with a zeroed one. The two patterns are for fnmatch(). */
struct wait_rule {
	enum rule_scope scope;
	uint32_t clues; /* it applies while the clue is one of these */
	const char *function;
	enum wait_reason reason;
	enum wait_clue next_clue; /* unless it has a reason */
	const char *file;         /* a language's source file, or else the image; NULL for any */
};
