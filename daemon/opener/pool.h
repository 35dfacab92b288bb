/* pool: the opener's threads, which take requests from the loop's socket and send the answers.
 *
 * Any request can block for as long as another user likes, on a dead mount or a busy address space, and must then hold
 * up no other. But nearly all take microseconds, and waking a thread costs more than that. So one thread serves all the
 * requests of a bundle (see bundle.h) in turn, and answers them in one bundle. Only if that takes more than 2 ms do the
 * answers leave as they come, and the remaining requests get a thread each.
 *
 * A process has one pool. The functions that take a call are for the thread that serves it. */
#pragma once

#include "daemon/capture/record.h"
#include "daemon/roles/message.h"

/* A request that is being served. */
struct call {
	uint32_t type;
	uint64_t id;
	struct cursor body;
	bool is_answered; /* or passed on to one who will answer it */
};

/* If it returns without having answered a request that has an id, the pool sends MESSAGE_FAILURE with its error. */
typedef int (*call_server)(struct call *call);

/* Makes the calling thread the pool's first, and ends the process when the loop has gone. It returns only if it cannot
 * begin. The socket must block. */
int pool_run(int socket, call_server serve);

/* It fills in the type and the id. What follows in the server cannot hold the answer up. */
int call_answer(struct call *call, struct parcel answer);

static inline int call_answer_with(struct call *call, const void *body, size_t size)
{
	return call_answer(call, (struct parcel){ .head = body, .head_size = size });
}

/* Notes that the call needs a file's device, whose inode number does not matter. -ETIMEDOUT if several other calls are
 * already stuck there, so that one dead mount cannot take all the threads. */
int call_enter_device(struct call *call, struct inode_id inode);

/* For a thread outside the pool, with a stack as small as theirs. Nothing joins it. */
int pool_start_thread(void *(*run)(void *userdata), void *userdata);
