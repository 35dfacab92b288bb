#include "daemon/store/writer/coarsen.h"

#include "common/coverage.h"

#define SHORT_LIFE_NS (60 * NS_PER_S)

void coarsener_done(struct coarsener *coarsener)
{
	segment_done(&coarsener->dictionary);
	member_hash_done(&coarsener->members);
	last_seen_hash_done(&coarsener->last_seen);
	member_vec_done(&coarsener->merged);
}

static const struct identity *process_of(const struct coarsener *coarsener, struct member_key key)
{
	return coarsener->dictionary.tasks.items[key.task - 1].identity;
}

int coarsener_note_block(struct coarsener *coarsener, const struct block_reader *block)
{
	VEC_FOREACH(member, &block->members) {
		uint64_t *last_at =
			last_seen_hash_ensure(&coarsener->last_seen, process_of(coarsener, member->key)->serial);

		if (!last_at || !member_hash_ensure(&coarsener->members, member->key))
			return -ENOMEM;
		*last_at = MAX(*last_at, block_step_begin(&block->times, member->last_step + 1));
	}
	return 0;
}

static uint16_t count_common_ancestors(const struct ancestor_vec *a, const struct ancestor_vec *b, size_t at_most)
{
	uint16_t n = 0;

	while (n < MIN(at_most, b->n) && a->items[a->n - 1 - n].pid == b->items[b->n - 1 - n].pid &&
	       a->items[a->n - 1 - n].serial == b->items[b->n - 1 - n].serial)
		n++;
	return n;
}

static void merge(const struct coarsener *coarsener, struct member_key *merged, struct member_key other)
{
	const struct identity *first = process_of(coarsener, *merged), *process = process_of(coarsener, other);

	merged->merged |= MERGED_THREADS;
	if (first->serial == process->serial)
		return;
	merged->n_ancestors =
		count_common_ancestors(&first->ancestors, &process->ancestors,
				       merged->merged & MERGED_PROCESSES ? merged->n_ancestors : first->ancestors.n);
	merged->merged |= MERGED_PROCESSES;
}

int coarsener_decide(struct coarsener *coarsener, uint64_t boot_at, uint64_t end_at)
{
	_cleanup_(digest_hash_done) struct digest_hash ids = {};

	HASH_FOREACH(slot, &coarsener->members) {
		const struct identity *process = process_of(coarsener, slot->key);
		uint64_t last_at = *last_seen_hash_get(&coarsener->last_seen, process->serial);
		/* One that ran in the last step may have gone on. One without a serial is known only by its pid. */
		bool was_short = last_at < end_at && last_at <= boot_at + process->seen_ns + SHORT_LIFE_NS;
		uint64_t who = was_short ? 0 : process->serial;
		uint32_t *id;

		if (process->serial == 0)
			who = ~(uint64_t)process->pid;
		id = digest_hash_ensure(
			&ids, (struct digest){ pair_key((uint32_t)slot->key.wait_reason << 16 | slot->key.event,
							slot->key.program),
					       who });
		if (!id)
			return -ENOMEM;
		if (*id != 0) {
			merge(coarsener, &coarsener->merged.items[*id - 1].key, slot->key);
		} else {
			if (member_vec_push(&coarsener->merged, (struct member){ .key = slot->key }) < 0)
				return -ENOMEM;
			*id = (uint32_t)coarsener->merged.n;
		}
		slot->value = *id - 1;
	}
	return 0;
}

struct member_key coarsener_key_for(const struct coarsener *coarsener, struct member_key key)
{
	const uint32_t *index = member_hash_get(&coarsener->members, key);

	return index ? coarsener->merged.items[*index].key : key;
}
