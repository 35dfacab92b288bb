#include "daemon/catalog/stack-orders.h"

/* A stack is also cut now and then in a program that is starting, or while it grows. */
#define LACKING_SAMPLES_MIN 3

#define NEEDS_MAX (BOOK_ORDERS / 2)
#define USER_NEEDS_MAX (NEEDS_MAX / 4)

/* An order that has helped in too few of the samples that have paid for it rests for longer. */
#define REVIEW_NS (60 * NS_PER_S)
#define PAUSE_NS (600 * NS_PER_S)
#define IN_VAIN_PER_HELPED_MAX 10

/* Above the stack pointer of the outermost frame. */
#define ROOT_FRAME_SIZE 1024

/* In Go's runtime, a "g" is a goroutine or a thread's system stack, and an "m" is a thread. These have not changed
 * since Go 1.4, but that the m's current goroutine has moved down by a word in 1.25. */
#define GO_TLS_G (-8)
#define GO_G_STACK_END 8
#define GO_G_C_GUARD 24 /* all ones, but for a system stack */
#define GO_G_M 48
#define GO_G_SAVED_SP 56
#define GO_M_SYSTEM_STACK 0
#define GO_M_GOROUTINE 192

enum {
	WORD_G = WORD_ORDER_FREE,
	WORD_M,
	WORD_GOROUTINE,
	WORD_SAVED_SP,
	WORD_C_GUARD,
};

#define IF_ON_GOROUTINE .word = WORD_C_GUARD, .mask = UINT32_MAX, .value = UINT32_MAX

/* With this as the second read, a goroutine's sample also gets its thread's system stack, which C runs on. */
static const struct recipe_read callback_read = {
	.from = WORD_G, .offset = GO_G_C_GUARD, .to = WORD_C_GUARD, .size = 8
};

/* The function that switches may have pushed the frame pointer below the saved stack pointer. */
static const struct recipe_read go_reads[] = {
	{ .from = WORD_THREAD_POINTER, .offset = GO_TLS_G, .to = WORD_G, .size = 8 },
	{},
	{ .from = WORD_G, .offset = GO_G_STACK_END, .to = WORD_STACK_END, .size = 8 },
	{ .from = WORD_G, .offset = GO_G_M, .to = WORD_M, .size = 8 },
	{ .from = WORD_M, .offset = GO_M_GOROUTINE, .to = WORD_GOROUTINE, .size = 8 },
	{
		.when = { .word = WORD_GOROUTINE, .mask = UINT32_MAX },
		.from = WORD_M,
		.offset = GO_M_GOROUTINE - 8,
		.to = WORD_GOROUTINE,
		.size = 8,
	},
	{ .when = { IF_ON_GOROUTINE }, .from = WORD_M, .offset = GO_M_SYSTEM_STACK, .to = WORD_GOROUTINE, .size = 8 },
	/* Go only guesses where the stack of a thread that C has started ends. */
	{
		.when = { IF_ON_GOROUTINE, .is_negated = true },
		.from = WORD_GOROUTINE,
		.offset = GO_G_STACK_END,
		.to = WORD_OTHER_END,
		.size = 8,
	},
	{ .from = WORD_GOROUTINE, .offset = GO_G_SAVED_SP, .to = WORD_SAVED_SP, .size = 8 },
	{ .from = WORD_SAVED_SP, .offset = -8, .to = WORD_OTHER_START },
};

void stack_orders_init(struct stack_orders *orders, struct interpreters *interpreters)
{
	*orders = (struct stack_orders){ .interpreters = interpreters };
}

void stack_orders_done(struct stack_orders *orders)
{
	stack_need_hash_done(&orders->by_pid);
	index_hash_done(&orders->n_by_user);
}

static uint64_t tick_ns(const struct stack_orders *orders)
{
	return orders->interpreters->context->tick_ns;
}

/* NULL if there is no room. */
static struct stack_need *ensure_need(struct stack_orders *orders, uint32_t pid, uint32_t uid)
{
	struct stack_need *need = stack_need_hash_get(&orders->by_pid, pid);
	uint32_t *n_users;

	if (need || orders->by_pid.n == NEEDS_MAX)
		return need;
	n_users = index_hash_ensure(&orders->n_by_user, uid);
	if (!n_users || *n_users == USER_NEEDS_MAX)
		return NULL;
	need = stack_need_hash_ensure(&orders->by_pid, pid);
	if (!need)
		return NULL;
	(*n_users)++;
	*need = (struct stack_need){ .uid = uid, .review_ns = tick_ns(orders) + REVIEW_NS };
	return need;
}

static void add_switch_slot(struct stack_need *need, uint64_t slot)
{
	ARRAY_FOREACH(known, need->order->switch_slots)
		if (*known == slot)
			return;
	need->order->switch_slots[need->n_switch_slots++ % ORDER_SLOTS_MAX] = slot;
}

static void place_order(struct stack_orders *orders, uint32_t pid, struct stack_need *need)
{
	if (need->is_paused || need->n_lacking < LACKING_SAMPLES_MIN)
		return;
	orders->awaits_book = !interpreters_ensure_book(orders->interpreters);
	if (!need->order && !orders->awaits_book)
		need->order = book_add_order(&orders->interpreters->book, pid);
	if (!need->order)
		return;
	need->order->is_deep |= need->lack.is_deep;
	if (need->lack.switch_slot != 0)
		add_switch_slot(need, need->lack.switch_slot);
	if (need->lack.is_in_go && need->order->n_reads == 0) {
		memcpy(need->order->reads, go_reads, sizeof(go_reads));
		need->order->n_reads = ARRAY_SIZE(go_reads);
	}
	if (need->lack.is_in_callback)
		need->order->reads[1] = callback_read;
}

void stack_orders_note_lack(struct stack_orders *orders, uint32_t pid, uint32_t uid, struct stack_lack lack)
{
	struct stack_need *need = orders->is_allowed ? ensure_need(orders, pid, uid) : NULL;

	if (!need)
		return;
	need->lack = lack;
	need->n_lacking = MIN(need->n_lacking + 1, LACKING_SAMPLES_MIN);
	place_order(orders, pid, need);
}

void stack_orders_progress(struct stack_orders *orders)
{
	if (!orders->awaits_book || !orders->interpreters->book.shared)
		return;
	orders->awaits_book = false;
	HASH_FOREACH(slot, &orders->by_pid)
		place_order(orders, slot->key, &slot->value);
}

void stack_orders_note_use(struct stack_orders *orders, uint32_t pid, bool is_whole, uint64_t main_root)
{
	struct stack_need *need = stack_need_hash_get(&orders->by_pid, pid);

	if (!need || !need->order)
		return;
	need->n_helped += is_whole;
	need->n_in_vain += !is_whole;
	if (main_root != 0 && need->order->n_reads == 0)
		need->order->main_end = MAX(need->order->main_end, main_root + ROOT_FRAME_SIZE);
}

static void withdraw(struct stack_orders *orders, struct stack_need *need)
{
	if (need->order)
		book_remove_order(&orders->interpreters->book, TAKE_PTR(need->order));
}

void stack_orders_forget(struct stack_orders *orders, uint32_t pid)
{
	struct stack_need *need = stack_need_hash_get(&orders->by_pid, pid);
	uint32_t *n_users;

	if (!need)
		return;
	withdraw(orders, need);
	n_users = index_hash_get(&orders->n_by_user, need->uid);
	if (--*n_users == 0)
		index_hash_remove(&orders->n_by_user, need->uid);
	stack_need_hash_remove(&orders->by_pid, pid);
}

/* False if the process is to be forgotten. */
static bool review(struct stack_orders *orders, struct stack_need *need, uint64_t now_ns)
{
	uint64_t n_helped = TAKE(need->n_helped, 0), n_in_vain = TAKE(need->n_in_vain, 0);

	need->is_paused = n_in_vain > IN_VAIN_PER_HELPED_MAX * n_helped;
	need->review_ns = now_ns + (need->is_paused ? PAUSE_NS : REVIEW_NS);
	if (need->is_paused)
		withdraw(orders, need);
	return n_helped + n_in_vain > 0;
}

void stack_orders_expire(struct stack_orders *orders, uint64_t now_ns)
{
	_cleanup_(u32_vec_done) struct u32_vec idle = {};

	HASH_FOREACH(slot, &orders->by_pid)
		if (now_ns >= slot->value.review_ns && !review(orders, &slot->value, now_ns))
			(void)u32_vec_push(&idle, slot->key);
	VEC_FOREACH(pid, &idle)
		stack_orders_forget(orders, *pid);
}
