/* reason: why a thread waits, from its state, the names of its frames and the files that it polls.
 * A reason is given only where those tell. Otherwise it is WAIT_OTHER. */
#pragma once

#include "common/hash.h"
#include "common/wait-reason.h"
#include "daemon/capture/record.h"
#include "daemon/code/image.h"

struct wait_evidence {
	const struct frame *frames; /* innermost first, with their names */
	size_t depth;
	bool is_whole;      /* it reaches its root, and has the frames of its language if it has one */
	bool awaits_thread; /* its futex holds the id of another thread of the process */
	struct wait_finding finding;
};

/* Matching a stack against the rules takes a thousand times as long as finding it here. A zeroed cache is empty. */
DEFINE_HASH(reason_cache, struct digest, uint8_t);

/* Takes the thread for asleep, even if it has been woken since. */
enum wait_reason reason_for_sleep(struct reason_cache *cache, const struct wait_evidence *evidence);

/* A thread that does not run can still be woken, throttled or frozen. */
static inline enum wait_reason reason_in_state(enum thread_state state, enum wait_reason for_sleep)
{
	if (state == THREAD_RUNNABLE)
		return WAIT_CPU;
	if (state == THREAD_THROTTLED)
		return WAIT_THROTTLED;
	return state == THREAD_STOPPED ? WAIT_STOPPED : for_sleep;
}
