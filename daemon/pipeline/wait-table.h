/* wait-table: the threads that are off the CPU, as the visits last found them. It counts each in every period.
 *
 * A stay is a thread's time in one place, from one copy of its stack until it runs. It is unwound and given its reason
 * once. After that, a period only lengthens its row in history. Until then it is pending, since the reason needs the
 * frames' names, and it notes the periods that it will be counted in.
 *
 * A period in which a thread is not visited, for the budget's sake, counts it as it was last found. The moments of
 * visits do not depend on what threads do, so the shares stay true. */
#pragma once

#include "daemon/history/history.h"
#include "daemon/pipeline/model.h"
#include "daemon/waits/reason.h"

struct stay;
TAILQ_HEAD(stay_list, stay);

struct waiter {
	struct stay *stay;
	struct row_mark mark; /* nowhere if the next period needs a new row */
	uint32_t visit;       /* the last that has found it */
	uint16_t cpu;
	uint8_t state;
	bool needs_care; /* its stay is pending, or may be copied again */
};

DEFINE_HASH(waiter_hash, uint32_t, struct waiter);
DEFINE_VEC(visit_order_vec, struct visit_order);

/* A zeroed one may be done with too. */
struct wait_table {
	const struct model *model;
	struct history *history;
	struct stack *stack; /* scratch space */
	uint32_t own_pid;

	struct waiter_hash waiters; /* by tid */
	struct stay_list pending;   /* in order of arrival */
	size_t n_pending, held_bytes, held_bytes_max;
	struct reason_cache reasons;

	uint32_t visit;
	uint64_t since_ns; /* nothing is counted for earlier times */
	uint64_t until_ns; /* the end of the last period that was counted, or 0 */
	struct thread_visit last_visit;
	bool ignores_some;
	struct tally tally; /* of the visit that is coming in */

	struct visit_order_vec orders; /* for the source to pass on to the visitor */
};

/* It must not move afterwards, and borrows all three. */
void wait_table_init(struct wait_table *table, const struct model *model, struct history *history, struct stack *stack,
		     size_t held_bytes_max);
void wait_table_done(struct wait_table *table);

/* For RECORD_WAIT, RECORD_SAME_WAIT and RECORD_VISIT. */
void wait_table_take(struct wait_table *table, const struct record *record);

/* In the place of a RECORD_WAIT that nobody wants. */
void wait_table_ignore(struct wait_table *table, const struct record *record);

/* No more visits are to come. Pending stays are still counted. */
void wait_table_end_visits(struct wait_table *table, uint64_t now_ns);

/* Counts the pending stays that are ready now, and those from before `give_up_ns` whether they are or not. */
void wait_table_retry(struct wait_table *table, uint64_t give_up_ns);

/* The time of the oldest pending stay, or FOREVER_NS. */
uint64_t wait_table_oldest_pending_ns(const struct wait_table *table);
