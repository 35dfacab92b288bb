/* live-memory: a JIT's instructions, read from the running process through the opener.
 * Stacks are never read this way: what a thread holds a moment after its sample says nothing certain of its callers. */
#pragma once

#include "common/clock.h"
#include "daemon/roles/requests.h"
#include "daemon/unwind/rules/late-rules.h"

/* What there is of one block of code. */
struct memory_view {
	struct memory_request request;
	uint64_t request_id; /* 0 unless an answer is due */
	uint64_t asked_ns;
	uint64_t tried_ns; /* the last reading, which may have failed */
	uint64_t read_ns;  /* the last one that gave bytes */
	struct byte_vec bytes;
	struct late_rules rules; /* that have been found for addresses in these very bytes */
};

DEFINE_VEC(memory_view_vec, struct memory_view);

struct live_memory {
	struct requests *requests;
	const struct clock *clock;
	struct memory_view_vec views;
};

/* A zeroed one reads nothing, as a recording needs. */
void live_memory_init(struct live_memory *memory, struct requests *requests, const struct clock *clock);
void live_memory_done(struct live_memory *memory);

/* Has the block read, unless that has been tried since the sample. True if an answer is worth waiting for: to this
 * request, or to another that must come first. */
bool live_memory_ask(struct live_memory *memory, const struct memory_request *request, uint64_t sample_ns);

/* NULL unless the block was read shortly before or after the sample. It is valid until the next change. */
struct memory_view *live_memory_get(const struct live_memory *memory, const struct memory_request *request,
				    uint64_t sample_ns);

void live_memory_expire(struct live_memory *memory, uint64_t now_ns);
