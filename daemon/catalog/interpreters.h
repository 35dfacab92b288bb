/* interpreters: the running interpreters whose frames the copier fetches (interpreter-kind.h).
 *
 * An interpreter begins when a sample is first seen in its code. The reader inspects it, and its recipe goes into the
 * copier's book under the pid of each process that has it: a forked child shares its parent's. Nothing waits for any of
 * this. A sample from before has only its native frames.
 *
 * A runtime that has a code walker needs no book. Its samples wait for the inspection, and then for their walks.
 *
 * The reader has one job at a time. The interpreters take turns, and each user has a share of its time. */
#pragma once

#include <sys/queue.h>

#include "common/log.h"
#include "daemon/capture/bpf/book.h"
#include "daemon/catalog/code-walks.h"
#include "daemon/catalog/context.h"
#include "daemon/catalog/function-table.h"

struct interpreter {
	struct interpreters *all;
	const struct runtime *runtime;
	struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX]; /* at their addresses in the file */
	uint64_t load_bias;                                 /* from those to the process's */
	uint32_t uid;                                       /* whose bounds it counts against */
	uint64_t serial;
	unsigned n_refs;
	struct u32_vec pids; /* of the running processes that have it */

	bool is_ready;    /* it has been inspected, and has what it needs */
	int recipe_index; /* in the book, or -1 */
	struct interpreter_facts facts;
	uint64_t address_space;    /* in which they were found */
	uint32_t inherited_serial; /* of the recipe that its process had under another user, or 0 */
	unsigned n_failed_jobs;    /* in a row */
	struct function_table functions;

	/* With a code walker. */
	uint32_t walked_pid; /* a forked child has other memory */
	struct code_walks walks;

	/* Until it is ready. */
	int error; /* of the last inspection */
	unsigned n_inspections;
	uint64_t inspected_ns; /* when the last one that has failed was asked for */
	uint64_t next_inspection_ns;

	uint32_t tid; /* through which it is inspected or walked */

	bool is_queued;
	TAILQ_ENTRY(interpreter) in_all, in_queue;
};

TAILQ_HEAD(interpreter_list, interpreter);

/* What one user's interpreters take. */
struct interpreter_user {
	size_t n_recipes, n_processes;
	size_t n_bytes;         /* as of the last job */
	uint64_t paid_until_ns; /* the reader has worked for them as much as they are due by then */
};

DEFINE_HASH(interpreter_user_hash, uint32_t, struct interpreter_user);

struct interpreters {
	const struct catalog_context *context;
	struct interpreter_list list, queue;
	struct interpreter_user_hash users;

	struct book book;
	bool is_opening_book;
	int copier_error; /* why the book could not be opened, or the copier not be attached */
	uint64_t next_opening_ns;

	struct interpreter *busy; /* whose job the reader has; it holds a reference */
	uint64_t open_serial;     /* the interpreter and the thread whose memory the reader has open, or the tid 0 */
	uint32_t open_tid;
	size_t n_in_job; /* functions or walks */
	uint64_t sent_ns;
	uint64_t last_serial;
	uint64_t next_warning_ns;
	struct frame_cache frame_cache;
};

/* It must not move afterwards. Every interpreter must have been let go before the second call. */
void interpreters_init(struct interpreters *all, const struct catalog_context *context);
void interpreters_done(struct interpreters *all);

/* Gives the reader a job if there is one. It may free images, so no stack may be in the making. */
void interpreters_work(struct interpreters *all);

/* False until the book is open, which this sees to. */
bool interpreters_ensure_book(struct interpreters *all);

/* The interpreters that wait for names. */
size_t interpreters_count_pending(const struct interpreters *all);

/* Logs why the copier does not work, once for each cause. 0 says that it does. */
void interpreters_set_copier_error(struct interpreters *all, int error);

struct walk_request {
	uint32_t pid, tid;
	const struct walk_start *start;
	struct cursor stack;
};

struct interpreter_origin {
	const struct runtime *runtime;
	const struct runtime_symbol *symbols;
	uint64_t load_bias;
	uint32_t uid;
};

/* It has no process yet, and the caller has the one reference. NULL without memory. */
struct interpreter *interpreter_new(struct interpreters *all, const struct interpreter_origin *origin);

/* The same, for a process that has become another user's. It has the other's recipe, and none of its functions. */
struct interpreter *interpreter_new_like(const struct interpreter *other, uint32_t uid);

struct interpreter *interpreter_ref(struct interpreter *interpreter);
void interpreter_unref(struct interpreter *interpreter);

/* For as long as a process runs that has it. */
void interpreter_join(struct interpreter *interpreter, uint32_t pid);
void interpreter_leave(struct interpreter *interpreter, uint32_t pid);

/* For a sample that came without a copy. It has the interpreter inspected through that thread if an attempt is due, or
 * tries again to find the process a place in the book. */
void interpreter_prepare(struct interpreter *interpreter, uint32_t pid, uint32_t tid, uint64_t now_ns);

static inline bool interpreter_walks_code_at(const struct interpreter *interpreter, uint64_t address)
{
	return interpreter->is_ready && address >= interpreter->facts.code_start &&
	       address < interpreter->facts.code_end;
}

/* For a sample in generated code. True if an inspection is on its way that may let the code be walked. */
bool interpreter_await_inspection(struct interpreter *interpreter, uint32_t tid, uint64_t sample_ns);

/* The caller owns the result. NULL if the process's code cannot be walked. */
struct code_walk *interpreter_ask_for_walk(struct interpreter *interpreter, struct walk_request request);

/* Whether the copy was made by its recipe. */
bool interpreter_has_made(const struct interpreter *interpreter, struct cursor copy);

/* The frame is valid until interpreters_work() or a reply. The thread is one of the sampled process's. */
struct frame interpreter_frame(struct interpreter *interpreter, const struct runtime_frame *listed, uint32_t tid,
			       uint64_t now_ns);

/* Why the process's frames are not copied. False if they are, or will be in a moment. */
bool interpreter_word_problem(const struct interpreter *interpreter, uint32_t pid, struct complaint *why);
