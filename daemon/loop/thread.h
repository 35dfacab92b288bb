/* thread: a thread of the loop's process, for calls that the loop cannot make itself. Nothing joins it. */
#pragma once

#include <stdbool.h>

struct thread_settings {
	const char *name;
	bool may_lock_memory; /* it keeps CAP_IPC_LOCK */
};

/* The thread takes no signals. Capabilities are a thread's own, and this one has given up its when the call returns. */
int thread_start(struct thread_settings settings, void (*run)(void *userdata), void *userdata);
