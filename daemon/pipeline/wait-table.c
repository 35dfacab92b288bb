#include "daemon/pipeline/wait-table.h"

#define WAITERS_MAX (256 * 1024)
#define ORDERS_MAX 65536

/* Periods that the visitor has slept through count as if it had skipped them, up to this long. Beyond, they are lost.
 */
#define HELD_MAX_NS (3 * NS_PER_S)

/* A copy that lacks something is made again, at once and then ever less often. */
#define COPIES_MAX 8
#define RECOPY_DELAY_NS (200 * NS_PER_MS)

struct uncounted {
	struct wait_period period;
	uint16_t cpu;
	uint8_t state;
};

DEFINE_VEC(uncounted_vec, struct uncounted);

struct stay {
	uint32_t tid;
	struct wait_finding finding;
	bool is_current; /* its waiter owns it. Otherwise it is pending, and goes once it is counted. */

	/* While it is pending. */
	bool is_pending;
	TAILQ_ENTRY(stay) entry;
	uint64_t since_ns;
	struct held_sample *held; /* until it is unwound */
	struct uncounted_vec uncounted;

	/* Once it is unwound. It holds references to what these point to. */
	struct task task;
	struct frame *frames;
	uint32_t depth;
	bool is_truncated, awaits_thread;
	bool lacks_language;  /* it is in an interpreter, whose frames were not copied */
	bool awaits_language; /* the next copy should have them, and would count for this one's periods */
	bool may_improve;
	enum wait_reason reason; /* once it is not pending */

	unsigned n_copies;  /* of the thread in this place, before this one */
	uint64_t recopy_ns; /* or 0 */
};

void wait_table_init(struct wait_table *table, const struct model *model, struct history *history, struct stack *stack,
		     size_t held_bytes_max)
{
	*table = (struct wait_table){ .model = model,
				      .history = history,
				      .stack = stack,
				      .held_bytes_max = held_bytes_max,
				      .own_pid = (uint32_t)getpid() };
	TAILQ_INIT(&table->pending);
}

static void release_copy(struct wait_table *table, struct stay *stay)
{
	if (stay->held)
		table->held_bytes -= stay->held->size;
	held_sample_free(TAKE_PTR(stay->held));
}

static void end_pending(struct wait_table *table, struct stay *stay)
{
	if (!TAKE(stay->is_pending, false))
		return;
	TAILQ_REMOVE(&table->pending, stay, entry);
	table->n_pending--;
	release_copy(table, stay);
	uncounted_vec_done(&stay->uncounted);
}

static void stay_free(struct wait_table *table, struct stay *stay)
{
	end_pending(table, stay);
	for (uint32_t level = 0; level < stay->depth; level++)
		image_unref(stay->frames[level].image);
	identity_unref(stay->task.identity);
	cgroup_unref(stay->task.cgroup);
	free(stay->frames);
	free(stay);
}

/* The thread has run, or gone. */
static void leave(struct wait_table *table, struct stay *stay)
{
	stay->is_current = false;
	if (stay->uncounted.n == 0)
		stay_free(table, stay);
}

static void forget_threads(struct wait_table *table)
{
	HASH_FOREACH(slot, &table->waiters)
		leave(table, slot->value.stay);
	waiter_hash_done(&table->waiters);
	visit_order_vec_done(&table->orders);
	table->until_ns = 0;
	if (table->history)
		table->history->n_waiters = 0;
}

void wait_table_done(struct wait_table *table)
{
	forget_threads(table);
	for (struct stay *stay = TAILQ_FIRST(&table->pending), *next; stay; stay = next) {
		next = TAILQ_NEXT(stay, entry);
		stay_free(table, stay);
	}
	assert(table->held_bytes == 0);
	reason_cache_done(&table->reasons);
}

static void give_order(struct wait_table *table, struct visit_order order)
{
	if (table->orders.n < ORDERS_MAX)
		(void)visit_order_vec_push(&table->orders, order);
}

static void order_copy(struct wait_table *table, uint32_t tid)
{
	give_order(table, (struct visit_order){ .tid = tid });
}

/* Counting */

static struct row_mark add_to_history(struct wait_table *table, const struct stay *stay, struct uncounted visit)
{
	struct stack *stack = table->stack;
	struct task task = stay->task;

	if (stay->depth > 0)
		memcpy(stack->frames, stay->frames, stay->depth * sizeof(*stay->frames));
	stack->depth = stay->depth;
	stack->is_truncated = stay->is_truncated;
	task.wait_reason = (uint8_t)reason_in_state(visit.state, stay->reason);
	return history_add_wait(table->history, visit.period, &task, stack, visit.cpu);
}

static int note_uncounted(struct stay *stay, struct uncounted visit)
{
	struct uncounted *last = stay->uncounted.n > 0 ? &VEC_LAST(&stay->uncounted) : NULL;

	if (!last || last->period.second != visit.period.second || last->state != visit.state)
		return uncounted_vec_push(&stay->uncounted, visit);
	last->period.samples++;
	last->period.weight += visit.period.weight;
	return 0;
}

static void count_waiter(struct wait_table *table, struct waiter *waiter, struct wait_period period, uint64_t now_ns)
{
	struct uncounted visit = { period, waiter->cpu, waiter->state };
	struct stay *stay = waiter->stay;

	/* Most waiters get by without a look at their stay, which is in no cache. */
	if (waiter->needs_care) {
		if (stay->is_pending) {
			table->tally.lost += note_uncounted(stay, visit) < 0;
			return;
		}
		if (stay->recopy_ns != 0 && stay->recopy_ns <= now_ns) {
			order_copy(table, stay->tid);
			stay->recopy_ns = 0;
		}
		waiter->needs_care = stay->recopy_ns != 0;
	}
	if (history_repeat_wait(table->history, period, &waiter->mark))
		return;
	waiter->mark = add_to_history(table, stay, visit);
	table->tally.lost += waiter->mark.segment == 0;
}

static void count_period(struct wait_table *table, const struct thread_visit *visit, uint64_t n_found, uint64_t now_ns)
{
	struct wait_period period = history_wait_period(table->history, visit);

	/* A new visitor begins with a period that the last may have had. */
	period.weight =
		MIN(period.weight, ns_minus(visit->begin_ns + visit->period_ns, MAX(table->since_ns, table->until_ns)));
	if (period.weight == 0)
		return;

	history_tally_waits(table->history, period,
			    (struct tally){ .taken = n_found, .throttled = table->waiters.n - n_found });
	HASH_FOREACH(slot, &table->waiters)
		count_waiter(table, &slot->value, period, now_ns);
	if (table->tally.lost > 0)
		history_tally_waits(table->history, period, TAKE(table->tally, (struct tally){}));
}

/* Returns how many the visit has found. */
static uint64_t forget_absent(struct wait_table *table, const struct thread_visit *visit)
{
	_cleanup_(u32_vec_done) struct u32_vec absent = {};
	uint64_t n_found = 0;

	HASH_FOREACH(slot, &table->waiters) {
		if (slot->value.visit == table->visit)
			n_found++;
		else if (visit_part_has(visit->n_parts, visit->part, slot->key) &&
			 u32_vec_push(&absent, slot->key) == 0)
			leave(table, slot->value.stay);
	}
	VEC_FOREACH(tid, &absent)
		waiter_hash_remove(&table->waiters, *tid);
	return n_found;
}

static void count_missed_periods(struct wait_table *table, struct thread_visit visit, uint64_t now_ns)
{
	uint64_t missed_ns = ns_minus(visit.begin_ns + visit.period_ns / 2, table->until_ns);
	uint64_t n_missed = missed_ns / visit.period_ns;

	if (n_missed * visit.period_ns > HELD_MAX_NS) {
		table->tally.lost += n_missed * table->waiters.n;
		return;
	}
	for (visit.begin_ns -= n_missed * visit.period_ns; n_missed > 0; n_missed--) {
		count_period(table, &visit, 0, now_ns);
		visit.begin_ns += visit.period_ns;
	}
}

/* History has had waits since its last stretch began, and the visitor took a moment to start. The first period counts
 * for as much of it as there has been. */
static void count_first_periods(struct wait_table *table, struct thread_visit visit, uint64_t now_ns)
{
	table->since_ns = MAX(VEC_LAST(&table->history->timebase.stretches).monotonic_begin_ns,
			      ns_minus(visit.begin_ns, HELD_MAX_NS));
	for (uint64_t n = howmany(ns_minus(visit.begin_ns, table->since_ns), visit.period_ns); n > 0; n--) {
		struct thread_visit earlier = visit;

		earlier.begin_ns -= n * visit.period_ns;
		count_period(table, &earlier, table->waiters.n, now_ns);
	}
}

static void take_visit(struct wait_table *table, const struct record *record)
{
	const struct thread_visit *visit = &record->visit;
	uint64_t n_found = forget_absent(table, visit);

	table->history->n_waiters = table->waiters.n;
	if (table->until_ns == 0)
		count_first_periods(table, *visit, record->time_ns);
	else
		count_missed_periods(table, *visit, record->time_ns);
	count_period(table, visit, n_found, record->time_ns);
	table->until_ns = MAX(table->until_ns, visit->begin_ns + visit->period_ns);
	table->last_visit = *visit;
	table->visit++;
}

/* From a copy to a reason */

static bool is_in_runtime(const struct stack *stack, const struct runtime *runtime)
{
	for (size_t level = 0; level < stack->depth; level++)
		if (stack->frames[level].image && (stack->frames[level].image->runtimes & runtime->bit))
			return true;
	return false;
}

static void note_what_is_missing(struct stay *stay, const struct record *record, const struct process *process,
				 const struct stack *stack)
{
	const struct interpreter *interpreter = process ? process->interpreter : NULL;
	uint32_t awaited = record->finding.futex_value;

	stay->may_improve |= !process || (record->finding.flags & COPY_MAY_IMPROVE);
	stay->awaits_thread =
		process && awaited != record->tid && *threads_name_at(&process->threads, awaited, record->time_ns);
	if (!interpreter || interpreter->runtime->interpreter->walker || !is_in_runtime(stack, interpreter->runtime) ||
	    interpreter_has_made(interpreter, record->sample.copy))
		return;
	stay->lacks_language = stay->may_improve = true;
	stay->awaits_language =
		stay->n_copies < 2 && !interpreter_word_problem(interpreter, process->pid, &(struct complaint){});
}

/* False if it must wait. */
static bool unwind_stay(struct wait_table *table, struct stay *stay, const struct record *record, bool can_wait,
			struct unwind_progress *progress)
{
	const struct stack *stack = table->stack;
	struct resolved resolved;

	if (!model_resolve(table->model, record, can_wait, progress, table->stack, &resolved))
		return false;
	stay->task = resolved.task;
	identity_ref(stay->task.identity);
	cgroup_ref(stay->task.cgroup);
	stay->frames = calloc(stack->depth, sizeof(*stay->frames));
	stay->is_truncated = stack->is_truncated || !stay->frames;
	for (; stay->frames && stay->depth < stack->depth; stay->depth++) {
		stay->frames[stay->depth] = stack->frames[stay->depth];
		if (stack->frames[stay->depth].image)
			image_ref(stack->frames[stay->depth].image);
	}
	stay->may_improve = !can_wait;
	note_what_is_missing(stay, record, resolved.process, stack);
	if (stay->awaits_language && stay->is_current)
		order_copy(table, stay->tid);
	return true;
}

static bool awaits_names(const struct wait_table *table, const struct stay *stay)
{
	for (const struct frame *frame = stay->frames; frame < stay->frames + stay->depth; frame++) {
		bool is_language = frame->image && frame->image->kind == IMAGE_LANGUAGE;

		if (is_language ? image_site_is_pending(frame->image, frame->site)
				: catalog_await_name(table->model->catalog, *frame))
			return true;
	}
	return false;
}

static bool has_unnamed_function(const struct stay *stay)
{
	for (const struct frame *frame = stay->frames; frame < stay->frames + stay->depth; frame++)
		if (frame->image && frame->image->kind == IMAGE_LANGUAGE && frame_site(*frame)->name == 0)
			return true;
	return false;
}

/* Our helpers wait for work on a socket, which no rule can tell from waiting for a reply. */
static bool is_idle_helper(const struct wait_table *table, const struct stay *stay)
{
	const struct identity *identity = stay->task.identity;
	bool is_child = identity && identity->ancestors.n > 0 && identity->ancestors.items[0].pid == table->own_pid;

	if (!is_child && stay->task.pid != table->own_pid)
		return false;
	return stay->finding.state == THREAD_ASLEEP && !(stay->finding.files & FILES_INTERNET) &&
	       (stay->reason == WAIT_NETWORK || stay->reason == WAIT_OTHER);
}

static void conclude(struct wait_table *table, struct stay *stay)
{
	bool is_unnamed = has_unnamed_function(stay);
	struct wait_evidence evidence = {
		.frames = stay->frames,
		.depth = stay->depth,
		.is_whole = !stay->is_truncated && !stay->lacks_language && !is_unnamed,
		.awaits_thread = stay->awaits_thread,
		.finding = stay->finding,
	};

	stay->reason = reason_for_sleep(&table->reasons, &evidence);
	if (is_idle_helper(table, stay))
		stay->reason = WAIT_IDLE;
	if ((stay->may_improve || is_unnamed) && stay->n_copies < COPIES_MAX)
		stay->recopy_ns = stay->since_ns + (RECOPY_DELAY_NS << stay->n_copies);
	VEC_FOREACH(visit, &stay->uncounted)
		table->tally.lost += add_to_history(table, stay, *visit).segment == 0;
	end_pending(table, stay);
	if (!stay->is_current)
		stay_free(table, stay);
}

/* It may free the stay. */
static void advance(struct wait_table *table, struct stay *stay, bool can_wait)
{
	struct held_sample *held = stay->held;

	if (held) {
		if (can_wait && !unwind_is_worth_resuming(&held->progress))
			return;
		if (!unwind_stay(table, stay, &held->record, can_wait, &held->progress))
			return;
		release_copy(table, stay);
	}
	if (can_wait && ((stay->awaits_language && stay->is_current) || awaits_names(table, stay)))
		return;
	stay->may_improve |= !can_wait;
	conclude(table, stay);
}

void wait_table_retry(struct wait_table *table, uint64_t give_up_ns)
{
	for (struct stay *stay = TAILQ_FIRST(&table->pending), *next; stay; stay = next) {
		next = TAILQ_NEXT(stay, entry);
		advance(table, stay, stay->since_ns >= give_up_ns);
	}
}

uint64_t wait_table_oldest_pending_ns(const struct wait_table *table)
{
	uint64_t oldest_ns = FOREVER_NS;
	const struct stay *stay;

	TAILQ_FOREACH(stay, &table->pending, entry)
		oldest_ns = MIN(oldest_ns, stay->since_ns);
	return oldest_ns;
}

/* Findings */

static void begin_stay(struct wait_table *table, struct stay *stay, const struct record *record)
{
	struct unwind_progress progress = {};

	if (!unwind_stay(table, stay, record, true, &progress)) {
		if (table->held_bytes < table->held_bytes_max)
			stay->held = held_sample_new(record, &progress);
		if (stay->held) {
			table->held_bytes += stay->held->size;
			return;
		}
		(void)unwind_stay(table, stay, record, false, &progress);
	}
	unwind_progress_done(&progress);
	advance(table, stay, true);
}

/* A second copy of a thread that has not run also tells of the periods that the first has yet to be counted in. */
static void succeed(struct wait_table *table, struct stay *stay, struct stay *earlier)
{
	if (earlier->finding.n_switches == stay->finding.n_switches) {
		stay->n_copies = earlier->n_copies + 1;
		if (earlier->is_pending && (stay->finding.flags & COPY_HAS_REGISTERS)) {
			stay->uncounted = TAKE(earlier->uncounted, (struct uncounted_vec){});
			stay->since_ns = earlier->since_ns;
		}
	}
	leave(table, earlier);
}

static void take_copy(struct wait_table *table, const struct record *record)
{
	struct stay *stay = table->waiters.n < WAITERS_MAX ? malloc(sizeof(*stay)) : NULL;
	struct waiter *waiter = stay ? waiter_hash_ensure(&table->waiters, record->tid) : NULL;

	if (!waiter) {
		free(stay);
		table->tally.lost++;
		return;
	}
	*stay = (struct stay){ .tid = record->tid,
			       .finding = record->finding,
			       .is_current = true,
			       .is_pending = true,
			       .since_ns = record->time_ns };
	TAILQ_INSERT_TAIL(&table->pending, stay, entry);
	table->n_pending++;
	if (waiter->stay)
		succeed(table, stay, waiter->stay);
	*waiter = (struct waiter){ .stay = stay,
				   .visit = table->visit,
				   .cpu = record->finding.cpu,
				   .state = (uint8_t)record->finding.state,
				   .needs_care = true };
	table->history->last_wait_at = timebase_at(&table->history->timebase, record->time_ns);
	begin_stay(table, stay, record);
}

static void take_same(struct wait_table *table, const struct record *record)
{
	struct waiter *waiter = waiter_hash_get(&table->waiters, record->tid);

	/* The visitor goes on reporting a thread until it hears that nobody wants it. */
	if (!waiter && !table->ignores_some) {
		table->tally.lost++;
		order_copy(table, record->tid);
	}
	if (!waiter)
		return;
	waiter->visit = table->visit;
	if (waiter->state == record->finding.state)
		return;
	waiter->state = (uint8_t)record->finding.state;
	waiter->cpu = record->finding.cpu;
	waiter->mark = (struct row_mark){};
}

void wait_table_take(struct wait_table *table, const struct record *record)
{
	if (record->type == RECORD_SAME_WAIT)
		take_same(table, record);
	else if (record->type == RECORD_WAIT)
		take_copy(table, record);
	else
		take_visit(table, record);
}

void wait_table_ignore(struct wait_table *table, const struct record *record)
{
	table->ignores_some = true;
	give_order(table, (struct visit_order){ record->tid, record->finding.identity, true });
}

void wait_table_end_visits(struct wait_table *table, uint64_t now_ns)
{
	struct thread_visit visit = table->last_visit;

	if (table->until_ns != 0 && now_ns > table->until_ns + HELD_MAX_NS) {
		struct tally tally = { .lost = (now_ns - table->until_ns) / visit.period_ns * table->waiters.n };

		visit.begin_ns = now_ns - visit.period_ns;
		history_tally_waits(table->history, history_wait_period(table->history, &visit), tally);
	}
	forget_threads(table);
}
