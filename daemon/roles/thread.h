/* thread: a thread of the loop's process that lives as long as that does, for calls that the loop cannot make itself.
 */
#pragma once

#include <stdbool.h>

struct thread_settings {
	const char *name;
	bool may_lock_memory; /* it keeps CAP_IPC_LOCK */
};

/* The thread takes no signals. Capabilities are a thread's own, and this one has given up its when the call returns. */
int thread_start(struct thread_settings settings, void (*run)(void *userdata), void *userdata);
