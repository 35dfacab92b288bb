/* copier: what the BPF program (copier.bpf.c) and the daemon agree on.
 *
 * The program runs in the interrupt that takes a sample. If the process has a recipe (recipe.h), it follows that. It
 * then writes a record into the sample's own ring, which therefore lies directly before the sample. If the process has
 * a stack order, the pieces of its stacks that the kernel's copy will lack come before that record. */
#pragma once

#include "daemon/runtime/recipe.h"

/* Powers of two. */
#define BOOK_SLOTS 32768
#define BOOK_RECIPES 4096
#define BOOK_ORDERS 512

/* A process is in one of so many slots. */
#define BOOK_PROBES 8

/* Workers have pids in a row, which would otherwise fill all the slots of some other pid. */
static inline __u32 book_slot(__u32 pid, __u32 probe)
{
	return ((pid * 0x9e3779b1U >> 16) + probe) % BOOK_SLOTS;
}

/* The kernel copies at least so much of a stack when it is asked for the most, unless a page is missing. */
#define KERNEL_COPY_MIN (56 * 1024)

/* From the stack pointer, and from the start of the other stack. */
#define ORDER_DEPTH_MAX (512 * 1024)
#define OTHER_DEPTH_MAX (64 * 1024)

#define STACK_PAGE_SIZE 4096
#define ORDER_SLOTS_MAX 8
#define ORDER_READS_MAX 16 /* older verifiers bound a remainder only for a power of two */

/* What an order's reads may find. They begin with WORD_THREAD_POINTER. */
enum {
	WORD_STACK_END = RECIPE_FRAME_WORDS,
	WORD_OTHER_START,
	WORD_OTHER_END,
	WORD_HAS_MET_HOLE, /* the copier's own */
	WORD_ORDER_FREE,
};

/* Asks for more of a process's stacks. Each piece comes with its address, so a wrong order can only waste time. */
struct stack_order {
	__u32 pid; /* 0 in a free slot */
	__u16 is_deep, n_reads;
	__u64 main_end; /* of the main thread's stack, or 0. Any other thread's ends at its thread pointer. */

	/* Addresses on stacks that a signal's handler runs on, at which the kernel leaves the old stack pointer. */
	__u64 switch_slots[ORDER_SLOTS_MAX];
	struct recipe_read reads[ORDER_READS_MAX];
};

#define STACK_PIECE_MARK (~0ULL)

/* Its bytes follow. The mark stands where a copier_record has its count. */
struct stack_piece {
	__u64 mark;
	__u64 start; /* of the stack that it is in: the stack pointer, or where the other stack's frames begin */
	__u32 offset;
	__u16 size, is_of_other;
};

/* The loop maps this and writes it. That takes no capability, and no call of bpf(), during which samples are lost. */
struct recipe_book {
	__u64 slots[BOOK_SLOTS]; /* a pid in the low half, and its recipe's index in the high one; or 0 */
	struct recipe recipes[BOOK_RECIPES];
	__u32 n_orders;
	__u32 depth_max; /* that the rings have room for */
	struct stack_order orders[BOOK_ORDERS];
};

_Static_assert(sizeof(struct recipe_book) <= 4 * 1024 * 1024, "Linux 5.10 allows a map's value no more");

/* A copy follows, if the process has a recipe. */
struct copier_record {
	__u64 count;  /* of the event that has fired, in all */
	__u64 period; /* by how much that should have grown since its last sample */
};

/* A value for each CPU can have 32 KiB. */
#define KEPT_WORDS_MAX 3900

/* Where a recipe is followed. */
struct recipe_scratch {
	__u64 words[RECIPE_WORDS + RECIPE_READ_SIZE_MAX / 8];
	__u64 digested[RECIPE_DIGEST_SIZE_MAX / 8 + 1];

	/* From here on it is the record. */
	struct copier_record record;
	struct copy_header header;
	__u64 kept[KEPT_WORDS_MAX];
};

struct copier_settings {
	__u64 own_thread_pointer;    /* for find_thread_pointer() to look for */
	__u64 thread_pointer_offset; /* in the kernel's task */

	__u64 own_system_call;                /* the number of bpf(), for find_user_registers() */
	__u64 stack_offset, registers_offset; /* in the task, and in its kernel stack; or zeroes */

	/* profd's pid namespace, or zeroes for the first one. */
	__u64 namespace_device, namespace_inode;
};
