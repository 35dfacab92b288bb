/* stack-orders: decides for which processes the copier takes more of the stack than the kernel does (copier.h).
 *
 * The unwinder tells what each truncated sample has lacked. A process gets an order after a few of those, and keeps it
 * while it helps. So only a process that needs it pays, and its first samples stay truncated. */
#pragma once

#include "daemon/catalog/interpreters.h"

/* What a sample would have needed to reach its root. */
struct stack_lack {
	bool is_deep;         /* more of the same stack */
	bool is_in_go;        /* the stack of the goroutine, for whose bounds Go's own structures are read */
	bool is_in_callback;  /* likewise, the stack of the C code that has called a goroutine back */
	uint64_t switch_slot; /* the stack that the word at this address points to, or 0 */
};

struct stack_need {
	uint32_t uid;
	unsigned n_lacking;
	struct stack_lack lack;    /* the last */
	struct stack_order *order; /* in the book, or NULL */
	unsigned n_switch_slots;   /* that it has ever had */
	uint64_t review_ns;
	uint64_t n_helped, n_in_vain; /* samples since the last review */
	bool is_paused;
};

DEFINE_HASH(stack_need_hash, uint32_t, struct stack_need);

struct stack_orders {
	struct interpreters *interpreters; /* which have the book */
	bool is_allowed;
	struct stack_need_hash by_pid;
	struct index_hash n_by_user;
	bool awaits_book;
};

void stack_orders_init(struct stack_orders *orders, struct interpreters *interpreters);
void stack_orders_done(struct stack_orders *orders);

void stack_orders_note_lack(struct stack_orders *orders, uint32_t pid, uint32_t uid, struct stack_lack lack);

/* For a sample that has more than the kernel's copy. `main_root` is the stack pointer in the outermost frame, if the
 * sample is whole and of the main thread, and else 0. */
void stack_orders_note_use(struct stack_orders *orders, uint32_t pid, bool is_whole, uint64_t main_root);

/* Places the orders that have waited for the book to be opened. */
void stack_orders_progress(struct stack_orders *orders);

/* The process has ended. */
void stack_orders_forget(struct stack_orders *orders, uint32_t pid);
void stack_orders_expire(struct stack_orders *orders, uint64_t now_ns);
