#include "client/fleet/backlog.h"

#include "common/clock.h"

/* With the rests between them, these take about 3 minutes. */
#define STRIKES_MAX 10
#define REST_MAX_S 30

void backlog_done(struct backlog *backlog)
{
	VEC_FOREACH(held, &backlog->parts)
		series_part_done(&held->part);
	held_part_vec_done(&backlog->parts);
}

int backlog_add(struct backlog *backlog, const struct bookmark *bookmark, struct series_part *part, uint64_t n_taken,
		uint64_t now_ns)
{
	struct held_part held = {
		.part = *part, .bookmark = *bookmark, .tried_ns = now_ns, .n_taken_when_tried = n_taken
	};

	if (backlog->parts.n == BACKLOG_MAX)
		return -ENOBUFS;
	if (held_part_vec_push(&backlog->parts, held) < 0)
		return -ENOMEM;
	part->body = (struct byte_vec){};
	return 0;
}

void backlog_remove(struct backlog *backlog, struct held_part *held)
{
	size_t index = (size_t)(held - backlog->parts.items);

	assert(index < backlog->parts.n);
	series_part_done(&held->part);
	/* Removing allocates nothing. */
	(void)held_part_vec_splice(&backlog->parts, index, 1, NULL, 0);
}

struct held_part *backlog_find_due(const struct backlog *backlog, uint64_t n_taken, uint64_t now_ns)
{
	VEC_FOREACH(held, &backlog->parts) {
		uint64_t rest_ns = MIN((1U << held->n_strikes) - 1, REST_MAX_S) * NS_PER_S;

		if (n_taken > held->n_taken_when_tried && now_ns >= held->tried_ns + rest_ns)
			return held;
	}
	return NULL;
}

struct held_part *backlog_find_spare(const struct backlog *backlog, bool is_hurried, uint64_t now_ns)
{
	struct held_part *longest_untried = NULL;

	VEC_FOREACH(held, &backlog->parts) {
		if (!is_hurried && held->n_strikes > 0 && now_ns < held->tried_ns + REST_MAX_S * NS_PER_S)
			continue;
		if (!longest_untried || held->tried_ns < longest_untried->tried_ns)
			longest_untried = held;
	}
	return longest_untried;
}

bool held_part_fail(struct held_part *held, uint64_t n_taken, uint64_t now_ns)
{
	bool is_strike = n_taken > held->n_taken_when_tried;

	assert(!held_part_is_hopeless(held));
	if (is_strike)
		held->n_strikes++;
	held->tried_ns = now_ns;
	held->n_taken_when_tried = n_taken;
	return is_strike;
}

bool held_part_is_hopeless(const struct held_part *held)
{
	return held->n_strikes == STRIKES_MAX;
}
