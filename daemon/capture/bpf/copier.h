/* copier: what the BPF program (copier.bpf.c) and the daemon agree on.
 *
 * The program runs in the interrupt that takes a sample. If the process has a recipe (recipe.h), it follows that. It
 * then writes a record into the sample's own ring, which therefore lies directly before the sample. */
#pragma once

#include "daemon/runtime/recipe.h"

/* Powers of two. */
#define BOOK_SLOTS 32768
#define BOOK_RECIPES 4096

/* A process is in one of so many slots. */
#define BOOK_PROBES 8

/* Workers have pids in a row, which would otherwise fill all the slots of some other pid. */
static inline __u32 book_slot(__u32 pid, __u32 probe)
{
	return ((pid * 0x9e3779b1U >> 16) + probe) % BOOK_SLOTS;
}

/* The loop maps this and writes it. That takes no capability, and no call of bpf(), during which samples are lost. */
struct recipe_book {
	__u64 slots[BOOK_SLOTS]; /* a pid in the low half, and its recipe's index in the high one; or 0 */
	struct recipe recipes[BOOK_RECIPES];
};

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
