/* recipe-steps: the steps of following a recipe (recipe.h), for the two BPF programs that do.
 * Each program has its own loops around these, since one must suit old verifiers and the other holds a task. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "daemon/capture/bpf/copier.h"

/* A frame pointer is believed if so many frames follow from it. */
#define CHECKED_FRAMES 4
#define FRAME_SIZE_MAX (256 * 1024)

/* The kernel lends the helpers that read memory only to a program whose licence suits its own. */
const char profd_license[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct recipe_book));
} profd_recipes SEC(".maps");

/* The program defines these two. `task` is its own affair. A read that fails leaves zeroes, and is negative. */
static long read_user(void *task, void *out, __u32 size, __u64 address);
static long run_digest(void *task, struct recipe_scratch *scratch, __u32 to, __u64 address, __u64 size);

/* Keeps the compiler from dropping a bound that it can prove, and the verifier cannot. */
#define OPAQUE(value)                                                                                                  \
	({                                                                                                             \
		__u64 opaque_ = (value);                                                                               \
		__asm__ volatile("" : "+r"(opaque_));                                                                  \
		opaque_;                                                                                               \
	})

static __always_inline void *only_value(void *map)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(map, &key);
}

static __always_inline const struct recipe *recipe_at(__u32 index)
{
	const struct recipe_book *book = only_value(&profd_recipes);

	return book ? &book->recipes[OPAQUE(index) % BOOK_RECIPES] : NULL;
}

/* Returns the index, or -1. */
static __always_inline int look_up_recipe(__u32 pid)
{
	const struct recipe_book *book = only_value(&profd_recipes);

	for (__u32 i = 0; book && i < BOOK_PROBES; i++) {
		__u64 slot = book->slots[OPAQUE(book_slot(pid, i)) % BOOK_SLOTS];

		if ((__u32)slot == pid)
			return (int)(slot >> 32) & (BOOK_RECIPES - 1);
	}
	return -1;
}

static __always_inline __u64 *word(struct recipe_scratch *scratch, __u8 index)
{
	return &scratch->words[index % RECIPE_WORDS];
}

static __always_inline int holds(struct recipe_scratch *scratch, const struct recipe_condition *condition)
{
	__u32 field = (__u32)(*word(scratch, condition->word) >> condition->shift % 64) & condition->mask;

	return (field == condition->value) != condition->is_negated;
}

static __always_inline void digest_bytes(void *task, struct recipe_scratch *scratch, __u32 to, __u64 address,
					 __u64 size)
{
	__u64 digest = recipe_digest_step(*word(scratch, to), size);

	if (size > RECIPE_DIGEST_SIZE_MAX) {
		address += size - RECIPE_DIGEST_SIZE_MAX;
		size = RECIPE_DIGEST_SIZE_MAX;
	}
	size = OPAQUE(size);
	if (size > RECIPE_DIGEST_SIZE_MAX)
		return;
	scratch->digested[size / 8] = 0;
	read_user(task, scratch->digested, size, address);
	for (__u64 i = 0; i < RECIPE_DIGEST_SIZE_MAX / 8 && 8 * i < size; i++)
		digest = recipe_digest_step(digest, scratch->digested[i]);
	*word(scratch, to) = digest;
}

/* Negative if it has failed. */
static __always_inline long run_read(void *task, struct recipe_scratch *scratch, const struct recipe_read *read)
{
	__u64 address = *word(scratch, read->from), size = OPAQUE(read->size);

	if (address == 0 || !holds(scratch, &read->when))
		return 0;
	address = (address & ~(__u64)read->tag_mask) + read->offset + 8 * *word(scratch, read->index);
	if (read->digest_unit != 0)
		return run_digest(task, scratch, read->to, address,
				  recipe_digest_size(read, *word(scratch, read->size)));
	if (size == 0)
		*word(scratch, read->to) = address;
	if (size == 0 || size > RECIPE_READ_SIZE_MAX)
		return 0;
	return read_user(task, word(scratch, read->to), size, address);
}

static __always_inline void clear_frame_words(struct recipe_scratch *scratch)
{
	__builtin_memset(&scratch->words[RECIPE_FRAME_WORDS], 0, 8 * (RECIPE_WORDS - RECIPE_FRAME_WORDS));
}

/* After a frame's reads. It keeps words from `start` on, for which there is room, and returns how many. */
static __always_inline int keep_frame(struct recipe_scratch *scratch, const struct recipe *recipe, __u64 start)
{
	int n_kept;

	for (n_kept = 0; n_kept < RECIPE_KEPT_MAX && n_kept < recipe->n_kept; n_kept++)
		scratch->kept[start + n_kept] = *word(scratch, recipe->kept[n_kept]);
	scratch->words[WORD_FRAME] = *word(scratch, recipe->link);
	if (scratch->words[WORD_FRAME] == *word(scratch, recipe->end))
		scratch->words[WORD_FRAME] = 0;
	return n_kept;
}

static __always_inline void finish_copy(struct recipe_scratch *scratch, const struct recipe *recipe, __u32 n_frames)
{
	scratch->header.serial = recipe->serial;
	scratch->header.n_frames = n_frames;
	scratch->header.is_cut = scratch->words[WORD_FRAME] != 0;
}

/* Each frame points to one further up, and has beside that an address that is not on the stack. */
static __always_inline int is_chain_of_frames(void *task, __u64 address)
{
	for (int i = 0; i < CHECKED_FRAMES; i++) {
		__u64 frame[2] = {};

		read_user(task, frame, sizeof(frame), address);
		if (frame[0] - address - sizeof(frame) > FRAME_SIZE_MAX || frame[0] % 8 != 0)
			return 0;
		if (frame[1] < FRAME_SIZE_MAX || frame[1] - address + FRAME_SIZE_MAX < 2 * FRAME_SIZE_MAX)
			return 0;
		address = frame[0];
	}
	return 1;
}

/* Whether a word of the stack, which lies at `slot`, could be a lower frame pointer than the best so far. */
static __always_inline int may_be_frame_pointer(const struct recipe_scratch *scratch, __u64 found, __u64 slot)
{
	return found - slot < FRAME_SIZE_MAX && found % 8 == 0 && found < scratch->words[WORD_USER_FP];
}
