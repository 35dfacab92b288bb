/* live-memory: a JIT's instructions, read from the running process through the opener.
 * Stacks are never read this way: what a thread holds a moment after its sample says nothing certain of its callers. */
#pragma once

#include "common/cursor.h"
#include "common/hash.h"
#include "common/vec.h"

/* How many bytes are read at an address. */
#define LIVE_MEMORY_READ_SIZE 256

struct memory_request {
	uint32_t pid, tid;
	uint64_t address;
};

/* The bytes follow. */
struct memory_reply {
	struct memory_request request;
	uint64_t read_ns;
};

/* What there is of the code at one address. */
struct memory_view {
	struct memory_request request;
	bool is_pending;
	uint64_t asked_ns;
	uint64_t tried_ns; /* the last reading, which may have failed */
	uint64_t read_ns;  /* the last one that gave bytes */
	size_t size;
	uint8_t bytes[LIVE_MEMORY_READ_SIZE];
};

DEFINE_VEC(memory_view_vec, struct memory_view);

/* Zeroed apart from the first two members to begin with. */
struct live_memory {
	int (*read)(void *userdata, const struct memory_request *request); /* NULL for a recording */
	void *userdata;
	struct memory_view_vec views;
};

void live_memory_done(struct live_memory *memory);

/* Has the address read, unless that has been tried since the sample. True if an answer is worth waiting for: to this
 * request, or to another that must come first. */
bool live_memory_ask(struct live_memory *memory, const struct memory_request *request, uint64_t sample_ns);

/* Bytes that were read shortly before or after the sample, or none. They are valid until the next change. */
struct cursor live_memory_get(const struct live_memory *memory, const struct memory_request *request,
			      uint64_t sample_ns);

void live_memory_take_answer(struct live_memory *memory, struct cursor answer);
void live_memory_expire(struct live_memory *memory, uint64_t now_ns);
