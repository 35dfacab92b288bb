/* requests: what the loop has asked of its helper processes, and has yet to hear about.
 *
 * Every request has an id and a deadline, and gets exactly one reply: the helper's answer, or a failure if the helper
 * dies, takes too long or cannot be reached. A reply never comes from within requests_send(), and its handler may
 * itself send and cancel requests. An owner that goes away cancels what it has asked.
 *
 * This module has no socket, process or clock. A transport carries the messages, and reports what comes back, which
 * helper has died and how much time has passed. helpers.h has the real transport, and a test can be its own.
 * protocol.h has the messages and the deadlines. */
#pragma once

#include "daemon/roles/message.h"
#include "daemon/roles/protocol.h"
#include "daemon/roles/usage.h"

/* It is valid during the call that it is passed to. */
struct reply {
	uint64_t id, tag;
	enum message_type type;
	/* 0 if the helper has answered, though its answer may report an error of its own. Otherwise:
	 *   -EPIPE      the helper has died or been killed
	 *   -ETIMEDOUT  the deadline has passed. The opener's thread is then still stuck, so do not ask again at once.
	 *   -ECANCELED  should_yield() or requests_stop_helper() has given the request up
	 *   -EMFILE     a job lacked a file descriptor, which says nothing about its file
	 *   -ENOMEM and others: the opener could not carry the request out
	 * or, if `is_unsent`, the reason why the request could not be sent. */
	int error;
	bool is_unsent;
	const char *fate;   /* of a failure, as the end of a sentence about the helper: "ran out of time" */
	struct cursor body; /* empty after a failure */
	int fd;             /* or -1. The handler may take it. */
};

/* For an answer that is a 32-bit error and a descriptor. 0 if the reply has the descriptor. */
int reply_descriptor_error(struct reply *reply);

typedef void (*reply_handler)(void *owner, struct reply *reply);

struct request {
	enum message_type type;
	/* The body is `head` and then either `tail` or `path`. Each may be NULL, and stays the caller's. */
	const void *head, *tail;
	size_t head_size, tail_size;
	const char *path;

	reply_handler on_reply;
	void *owner;
	uint64_t tag; /* the owner's, for telling its requests apart */

	/* For the descriptor in the answer to a cancelled request, if close() could wait. May be NULL. */
	void (*close_fd)(int fd);

	/* Only for a job, and may be NULL. It is asked about twice a second whether a job that has held up its worker
	 * for so long should make way for others, which costs the worker its life. It must not send or cancel. */
	bool (*should_yield)(void *owner, uint64_t tag, uint64_t delay_ns);
};

/* For what a helper does without being asked. Either call may be NULL. */
struct helper_listener {
	void (*on_notice)(void *owner, enum message_type type, struct cursor body);
	/* It comes before the failures of the requests that were under way. The next request starts a successor, except
	 * for the opener. */
	void (*on_death)(void *owner, const char *fate);
	void *owner;
};

/* None of these may block, or call anything in this module but requests_count(). */
struct transport {
	/* Starts the helper if need be. The parcel stays the caller's, and its id is 0 if no answer is expected. After
	 * a failure, the transport soon calls requests_advance() for that helper, which delivers the reply. */
	int (*send)(void *userdata, enum helper helper, const struct parcel *parcel);
	/* Kills the helper if it runs. The transport does not report that death. */
	void (*stop)(void *userdata, enum helper helper);
	/* As requests_read_changes(). Only a transport whose open_reply has watches needs it. */
	int (*read_changes)(void *userdata, struct u32_vec *ended);
	/* As the two calls of those names below. */
	struct usage_totals (*read_usage)(void *userdata);
	uint64_t (*running_cpu_ns)(void *userdata);
	void *userdata;
};

struct requests;

int requests_new(struct transport transport, struct requests **ret);

/* What is still under way gets no reply. Accepts NULL. */
void requests_free(struct requests *requests);

/* For a forked copy, which cannot reach the helpers: nothing is sent from now on. */
void requests_freeze(struct requests *requests);

/* `observe` is called after each reply's handler, so that whoever waits for its effects can look again. */
void requests_set_observer(struct requests *requests, void (*observe)(void *userdata, enum message_type type),
			   void *userdata);

/* A helper has at most one listener. A zeroed one removes it. */
void requests_set_listener(struct requests *requests, enum helper helper, struct helper_listener listener);

/* For those who ask */

/* It fails only if the request cannot even be noted, and then there is no reply. `ret_id` may be NULL. No id is 0, and
 * none is used twice. */
int requests_send(struct requests *requests, const struct request *request, uint64_t *ret_id);

/* For the messages that have no answer: the releases. One that cannot be sent is lost. */
void requests_notify(struct requests *requests, enum message_type type, const void *body, size_t size);

/* The request gets no reply, though the helper goes on with it. A file that it opens is released, and a descriptor
 * in its answer is closed. An id that is 0 or done with is ignored. */
void requests_cancel(struct requests *requests, uint64_t id);
void requests_cancel_all(struct requests *requests, const void *owner);

/* Kills a helper other than the opener. Its requests fail with -ECANCELED, from within this call. */
void requests_stop_helper(struct requests *requests, enum helper helper);

/* Kills the symbol workers that have no job. Their caches go with them. */
void requests_stop_idle_workers(struct requests *requests);

/* Appends the watches of held files (see struct open_reply) that have ended since the last call, by a change or a
 * release. WATCH_ALL may be among them. */
int requests_read_changes(struct requests *requests, struct u32_vec *ended);

/* How many of the helper's requests are open, the cancelled ones included. */
size_t requests_count(const struct requests *requests, enum helper helper);

/* Of the loop, the opener, the workers and the writer. The CPU time includes that of all children that have ended. */
struct usage_totals requests_read_usage(const struct requests *requests);

/* Only of the opener, the workers and the writer that are running now. */
uint64_t requests_running_cpu_ns(const struct requests *requests);

/* For the transport */

/* An answer has the type and the id of its request, and a notice has the id 0. Its descriptor may be taken. */
void requests_take_answer(struct requests *requests, enum helper helper, struct delivery *answer);

/* The helper has ended by itself. `fate` is as in struct reply. */
void requests_take_death(struct requests *requests, enum helper helper, const char *fate);

/* Fails the helper's requests that could not be sent, and brings the deadlines of the others nearer by `elapsed_ns`.
 * Time is given in steps rather than read from a clock, so that a transport can leave out a time in which the helper or
 * all of profd stood still. `blocked_ns` is for how long a symbol worker has used no CPU time. */
void requests_advance(struct requests *requests, enum helper helper, uint64_t elapsed_ns, uint64_t blocked_ns);
