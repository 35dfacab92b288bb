/* importer: collects another program's stacks and counts, and writes them as a slice with one block. */
#pragma once

#include "common/profile.h"
#include "daemon/store/slice.h"

#define IMPORTED_STACKS_MAX 2097152
#define IMPORTED_DEPTH_MAX 16384
#define IMPORTED_CALLS_MAX 16777216

/* The image of code for which the file names none. */
#define NAMELESS_IMAGE_PATH "-"

struct imported_line {
	const char *function, *file;
	uint32_t line;
};

struct imported_code {
	const char *path, *build_id; /* the second is in hexadecimal */
	uint64_t address;
	struct imported_line lines[INLINE_DEPTH_MAX]; /* outermost first; all others were inlined */
	size_t n_lines;
};

struct imported_task {
	uint32_t pid, tid;
	const char *process_name, *thread_name, *unit, *container;
};

struct imported_key {
	uint32_t task, program, stack;
	uint16_t event, wait_reason;
};

struct imported_count {
	uint64_t samples, weight;
};

DEFINE_HASH(imported_count_hash, struct imported_key, struct imported_count);

/* Zeroed apart from the writer's function to begin with. The reader fills in the head's events and what it knows of the
 * coverage. Besides -ENOMEM, a call can fail with -E2BIG beyond a limit, and with -ERANGE if the counts overflow. */
struct importer {
	struct slice_writer writer;
	struct slice_head head;

	struct image_vec images;
	struct digest_hash image_ids, site_ids; /* plus one */
	struct imported_count_hash counts;
	uint64_t total;
};

void importer_done(struct importer *importer);

int importer_add_frame(struct importer *importer, const struct imported_code *code, struct frame *ret);

/* `stack` is 0 at the root, and becomes the stack in which it calls the frame. */
int importer_add_call(struct importer *importer, uint32_t *stack, struct frame frame);

/* Fills in the key's task and program. */
int importer_add_task(struct importer *importer, const struct imported_task *task, struct imported_key *key);

int importer_count(struct importer *importer, struct imported_key key, struct imported_count count);

/* -ENODATA if nothing was counted. */
int importer_finish(struct importer *importer);
