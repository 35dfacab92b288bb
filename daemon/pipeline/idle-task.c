#include "daemon/pipeline/idle-task.h"

#include <assert.h>

static enum landmark_kind landmark_at(const struct landmarks *landmarks, uint64_t address)
{
	ARRAY_FOREACH(landmark, landmarks->all) {
		if (landmark->kind == LANDMARK_NONE)
			break;
		if (range_has(landmark->range, address))
			return landmark->kind;
	}
	return LANDMARK_NONE;
}

struct activity activity_of_sample(const struct sample *sample, const struct landmarks *landmarks)
{
	struct activity activity = { LANDMARK_NONE, sample->kernel_chain };
	struct cursor chain = sample->kernel_chain;

	/* A recording without call graphs has only this address. */
	if (chain.left == 0)
		activity.kind = landmark_at(landmarks, sample->ip);

	for (size_t depth = 0; chain.left > 0; depth++) {
		/* A return address can be the first byte after its function. */
		enum landmark_kind kind = landmark_at(landmarks, cursor_u64(&chain) - (depth > 0));

		if (kind == LANDMARK_NONE)
			continue;
		if (kind == LANDMARK_TASK)
			return (struct activity){ kind, sample->kernel_chain };
		/* Softirqs run at the end of a hard interrupt, and can be interrupted in turn: the innermost counts. */
		if (activity.kind == LANDMARK_NONE)
			activity.kind = kind;
		activity.kernel_chain.left = (depth + 1) * sizeof(uint64_t);
	}
	return activity;
}

static struct sample_weight next_weight(struct cursor *weights)
{
	struct sample_weight weight;

	cursor_copy(weights, &weight, sizeof(weight));
	return weight;
}

static void add_members(struct member_counts *counts, struct cursor members)
{
	while (members.left > 0) {
		struct sample_weight member = next_weight(&members);

		assert(member.event < EVENTS_MAX);
		counts->by_event[member.event] += member.weight;
	}
}

void carried_counts_add(struct carried_counts *carried, const struct sample *idle)
{
	struct cursor members = idle->weights;
	struct sample_weight leader = next_weight(&members);
	struct member_counts *counts;

	/* Any other leader fires in the idle loop only for what the idle loop does. */
	if (!idle->is_of_clock || members.left == 0)
		return;
	counts = carried_counts_ensure(carried, pair_key(idle->cpu, leader.event));
	if (counts)
		add_members(counts, members);
}

struct cursor carried_counts_take(struct carried_counts *carried, const struct sample *sample,
				  struct sample_weight room[EVENTS_MAX])
{
	struct cursor members = sample->weights;
	struct member_counts *counts;
	size_t n = 1;

	if (carried->n == 0)
		return sample->weights;
	room[0] = next_weight(&members);
	counts = carried_counts_get(carried, pair_key(sample->cpu, room[0].event));
	if (!counts)
		return sample->weights;

	add_members(counts, members);
	for (uint32_t event = 0; event < EVENTS_MAX; event++)
		if (event != room[0].event && counts->by_event[event] > 0)
			room[n++] = (struct sample_weight){ event, counts->by_event[event] };
	carried_counts_remove(carried, pair_key(sample->cpu, room[0].event));
	return cursor_over(room, n * sizeof(*room));
}
