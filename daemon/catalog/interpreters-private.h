/* What interpreters.c, which has their lives and their recipes, shares with interpreter-jobs.c. */
#pragma once

#include "daemon/catalog/interpreters.h"

/* A process can make its memory slow to read, as by mapping a file that its own user serves. So a user gets one part in
 * this many of the reader's time, and at once as much as is due in the longer span. */
#define SHARE 50
#define SAVED_SPAN_NS (100 * NS_PER_S)

#define WARNING_INTERVAL_NS (600 * NS_PER_S)

static inline uint64_t now_of(const struct interpreters *all)
{
	return clock_monotonic_ns(all->context->clock);
}

/* interpreter_new() has made the entry. */
static inline struct interpreter_user *user_of(const struct interpreter *interpreter)
{
	return interpreter_user_hash_get(&interpreter->all->users, interpreter->uid);
}

static inline bool is_over_share(const struct interpreter *interpreter)
{
	return user_of(interpreter)->paid_until_ns > now_of(interpreter->all) + SAVED_SPAN_NS;
}

static inline bool has_walker(const struct interpreter *interpreter)
{
	return interpreter->runtime->interpreter->walker != NULL;
}

static inline bool may_warn(struct interpreters *all)
{
	if (now_of(all) < all->next_warning_ns)
		return false;
	all->next_warning_ns = now_of(all) + WARNING_INTERVAL_NS;
	return true;
}

static inline void enqueue(struct interpreter *interpreter)
{
	if (interpreter->is_queued)
		return;
	interpreter->is_queued = true;
	TAILQ_INSERT_TAIL(&interpreter->all->queue, interpreter, in_queue);
}

static inline void dequeue(struct interpreter *interpreter)
{
	if (!interpreter->is_queued)
		return;
	interpreter->is_queued = false;
	TAILQ_REMOVE(&interpreter->all->queue, interpreter, in_queue);
}

/* Puts the recipe of its facts into the book, for all its processes. */
int interpreter_add_recipe(struct interpreter *interpreter);
