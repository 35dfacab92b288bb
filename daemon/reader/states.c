#include "daemon/reader/states.h"

/* A state that is dropped is only read again. Nothing tells the reader that a process has ended. */
#define STATE_BYTES_MAX (32 * MIB)
#define ALL_BYTES_MAX (128 * MIB)
#define STATES_MAX 1024
#define UNUSED_MAX_NS (600 * NS_PER_S)

static void drop_state(struct reader_states *states, struct reader_state *state)
{
	state->kind->destroy(state->own);
	*state = VEC_LAST(&states->all);
	states->all.n--;
}

void reader_states_done(struct reader_states *states)
{
	while (states->all.n > 0)
		drop_state(states, states->all.items);
	reader_state_vec_done(&states->all);
}

static size_t bytes_of(const struct reader_state *state)
{
	return state->kind->bytes(state->own);
}

/* The state that has been unused for longest, of the user who has most. Each counts for at least its even part. */
static struct reader_state *pick_victim(struct reader_states *states)
{
	struct reader_state *victim = states->all.items;
	size_t most = 0;

	VEC_FOREACH(state, &states->all) {
		size_t n_bytes = 0;

		VEC_FOREACH(other, &states->all)
			if (other->uid == state->uid)
				n_bytes += MAX(bytes_of(other), ALL_BYTES_MAX / STATES_MAX);
		if (n_bytes > most || (n_bytes == most && state->used_ns < victim->used_ns))
			victim = state;
		most = MAX(most, n_bytes);
	}
	return victim;
}

void reader_states_trim(struct reader_states *states)
{
	uint64_t now_ns = clock_monotonic_ns(states->clock);
	size_t n_bytes = 0;

	for (size_t i = states->all.n; i-- > 0;) {
		struct reader_state *state = &states->all.items[i];

		if (bytes_of(state) > STATE_BYTES_MAX || now_ns > state->used_ns + UNUSED_MAX_NS)
			drop_state(states, state);
		else
			n_bytes += bytes_of(state);
	}
	while (n_bytes > ALL_BYTES_MAX || states->all.n > STATES_MAX) {
		struct reader_state *victim = pick_victim(states);

		n_bytes -= bytes_of(victim);
		drop_state(states, victim);
	}
}

void *reader_states_find(struct reader_states *states, const struct state_kind *kind, const struct reader_job *job,
			 const struct interpreter_facts *facts)
{
	struct reader_state fresh = { job->serial, job->uid, kind, NULL, clock_monotonic_ns(states->clock) };

	VEC_FOREACH(state, &states->all) {
		if (state->serial != job->serial || state->kind != kind)
			continue;
		state->used_ns = fresh.used_ns;
		return state->own;
	}
	if (reader_state_vec_reserve(&states->all, 1) < 0)
		return NULL;
	fresh.own = kind->create(facts);
	if (fresh.own)
		reader_state_vec_push(&states->all, fresh);
	return fresh.own;
}
