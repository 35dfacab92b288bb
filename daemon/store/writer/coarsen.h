/* coarsen: which tasks old history no longer tells apart: the threads of a process, and the processes of one program
 * that ran for under a minute. One of them then stands for all. Zeroed, it merges nothing. */
#pragma once

#include "daemon/store/block.h"

DEFINE_HASH(last_seen_hash, uint64_t, uint64_t);

struct coarsener {
	struct segment dictionary;       /* the caller reads the tasks into it */
	struct member_hash members;      /* the index in `merged` */
	struct last_seen_hash last_seen; /* by serial */
	struct member_vec merged;
};

void coarsener_done(struct coarsener *coarsener);

/* For each of the blocks that are being joined, in order. */
int coarsener_note_block(struct coarsener *coarsener, const struct block_reader *block);

/* Given when the machine booted, and when the last block ends. */
int coarsener_decide(struct coarsener *coarsener, uint64_t boot_at, uint64_t end_at);

struct member_key coarsener_key_for(const struct coarsener *coarsener, struct member_key key);
