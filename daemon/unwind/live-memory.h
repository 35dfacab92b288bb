/* live-memory: bytes read from a running thread, through the opener: the part of a stack that the kernel did not copy,
 * or a JIT's instructions. They are of a moment near the sample's, so they prove nothing by themselves. */
#pragma once

#include "common/cursor.h"
#include "common/hash.h"
#include "common/vec.h"

struct memory_request {
	uint32_t pid, tid;
	uint64_t code_address; /* 0 for the thread's stack */
	uint64_t start, size;
	uint64_t ceiling; /* a stack pointer above this has left the frames that the copy had */
};

/* The bytes follow. */
struct memory_reply {
	struct memory_request request;
	uint64_t read_ns;
	uint64_t resting_sp; /* 0 unless the thread was blocked */
};

struct memory_reading {
	uint64_t start, size_asked, read_ns, resting_sp;
	struct byte_vec bytes;
};

/* How often something has been so lately. */
struct odds {
	uint32_t n_for, n_against;
};

/* What there is of one thread's stack, or of the code at one address. */
struct memory_view {
	struct memory_request request; /* the last one */
	uint64_t asked_ns;
	bool is_pending;
	struct memory_reading latest, earlier;

	/* Whether the thread keeps its outer frames. */
	struct odds stays_deep, readings_agree;
	uint64_t compared_ns; /* the latest reading that has been counted */
};

DEFINE_VEC(memory_view_vec, struct memory_view);

/* Zeroed apart from the first two members to begin with. */
struct live_memory {
	int (*read)(void *userdata, const struct memory_request *request); /* NULL for a recording */
	void *userdata;
	struct memory_view_vec views;
	uint64_t wanted_ns; /* when a sample last needed a reading */
	uint64_t beat_ns;   /* the last of the uneven moments at which readings are repeated */
};

void live_memory_done(struct live_memory *memory);

/* NULL if nothing has been asked. Valid until the next change. */
struct memory_view *live_memory_find(const struct live_memory *memory, const struct memory_request *request);

/* The latest reading if it was made soon after a sample, even if it failed; else NULL. `view` may be NULL. */
const struct memory_reading *memory_view_after(const struct memory_view *view, uint64_t time_ns);

/* Whether it has bytes from soon before or after. */
bool memory_reading_is_near(const struct memory_reading *reading, uint64_t time_ns);

void odds_note(struct odds *odds, bool is_for);

/* True if an answer is worth waiting for: to this request, or to another that must come first. */
bool live_memory_ask(struct live_memory *memory, const struct memory_request *request, uint64_t sample_ns);

void live_memory_take_answer(struct live_memory *memory, struct cursor answer);
void live_memory_expire(struct live_memory *memory, uint64_t now_ns);
