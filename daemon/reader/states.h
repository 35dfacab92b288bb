/* states: what the reader keeps of each process from one job to the next (struct state_kind), within bounds. */
#pragma once

#include "common/clock.h"
#include "daemon/roles/protocol.h"

struct reader_state {
	uint64_t serial, uid;
	const struct state_kind *kind;
	void *own;
	uint64_t used_ns;
};

DEFINE_VEC(reader_state_vec, struct reader_state);

/* With only a clock, it is empty. */
struct reader_states {
	const struct clock *clock;
	struct reader_state_vec all;
};

void reader_states_done(struct reader_states *states);

/* It is valid until reader_states_trim(). NULL without memory. */
void *reader_states_find(struct reader_states *states, const struct state_kind *kind, const struct reader_job *job,
			 const struct interpreter_facts *facts);

/* For after each job. */
void reader_states_trim(struct reader_states *states);
