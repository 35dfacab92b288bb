/* recipe: tells the copier, which is a BPF program, what to read from a process at the moment of a sample.
 *
 * An interpreter keeps its frames in a list on the heap, and that list is another by the time that the daemon sees the
 * sample. So the copier walks it in the kernel. It knows no language: it has an array of 64-bit words, and each read
 * takes its address from one word and puts what it finds into others. The first reads lead from a register or a
 * variable to the innermost frame. The others are repeated for each frame, and some of their words are kept. What is
 * kept is called the copy. A read that fails leaves zeroes.
 *
 * The BPF program includes this header too, so it needs nothing but the kernel's types. */
#pragma once

#include <linux/types.h>

#define RECIPE_FIRST_READS_MAX 6
#define RECIPE_FRAME_READS_MAX 30
#define RECIPE_KEPT_MAX 12
#define RECIPE_FRAMES_MAX 384

/* The words below RECIPE_FRAME_WORDS go into the copy's header. The rest are cleared before each frame. */
enum {
	WORD_ZERO,
	WORD_THREAD_POINTER,
	WORD_USER_FP, /* the thread's registers, or 0 where profd cannot find them */
	WORD_USER_PC,
	WORD_USER_SP,
	WORD_USER_R14,
	WORD_USER_R15,
	WORD_FRAME, /* the address of the frame that is being read. It begins as the recipe's `start`. */
	WORD_FIRST_FREE,
	RECIPE_FRAME_WORDS = 13,
	RECIPE_WORDS = 64,
};

/* The most bytes of one read. A digest of more covers their number, and the last so many. */
#define RECIPE_READ_SIZE_MAX 128
#define RECIPE_DIGEST_SIZE_MAX 256

/* It holds if (word >> shift & mask) == value. A zeroed one always does. */
struct recipe_condition {
	__u32 mask, value;
	__u8 word, shift;
	__u8 is_negated;
};

/* Its address is (words[from] & ~tag_mask) + offset + 8 * words[index]. It is skipped if words[from] is 0. */
struct recipe_read {
	struct recipe_condition when;
	__s32 offset;
	__u8 from, tag_mask, index;
	__u8 to;
	__u8 size; /* in bytes. With 0, the address itself goes into the word. */

	/* Unless it is 0, the read mixes items of so many bytes into words[to]. Their number is in words[size], in the
	 * `count_bits` from `count_shift` on. */
	__u8 digest_unit;
	__u8 count_shift, count_bits;
};

struct recipe {
	__u64 start;
	__u32 serial; /* comes back with each copy */
	__u8 n_first_reads, n_frame_reads, n_kept;
	__u8 link;                /* the word that has the address of the next frame, or 0 at the end */
	__u8 end;                 /* the word that has the address at which an array of frames ends */
	__u8 needs_frame_pointer; /* if the register is in other use, WORD_USER_FP is searched for on the stack */
	__u8 kept[RECIPE_KEPT_MAX];
	struct recipe_read first_reads[RECIPE_FIRST_READS_MAX];
	struct recipe_read frame_reads[RECIPE_FRAME_READS_MAX];
};

/* The kept words of each frame follow, innermost first. */
struct copy_header {
	__u32 serial; /* of the recipe */
	__u16 n_frames;
	__u16 is_cut; /* the list goes on beyond them */
	__u64 words[RECIPE_FRAME_WORDS];
};

static inline __u64 recipe_digest_size(const struct recipe_read *read, __u64 word)
{
	return (word >> read->count_shift % 64 & ((1ULL << read->count_bits % 64) - 1)) * read->digest_unit;
}

/* A digest tells a string from the one that has its address later. It begins with the size, and then takes the bytes a
 * word at a time, padded with zeroes. It need not withstand forgery, since only one user's processes share functions.
 */
static inline __u64 recipe_digest_step(__u64 digest, __u64 word)
{
	digest = (digest ^ word) * 0x9e3779b97f4a7c15ULL;
	return digest ^ digest >> 29;
}
