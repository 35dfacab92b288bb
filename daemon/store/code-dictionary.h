/* code-dictionary: the stacks that stored blocks refer to, with their addresses, names and lines.
 * It is written a piece at a time as new stacks turn up, and read as a whole. A site is written with the names that it
 * has by then, which may be none. Better ones follow as a restatement, so the writer keeps its images alive until
 * nothing else uses them. docs/store.md describes the format. */
#pragma once

#include "daemon/history/segment.h"
#include "daemon/store/columns.h"

struct written_image {
	struct image *image;          /* pinned; NULL for the marks */
	uint32_t id;                  /* 0 until its definition has been written */
	struct u32_vec sites, places; /* the dictionary's id for each of the image's, or 0 */

	/* As the image had them at the last code_writer_restate(). */
	size_t n_final_sites;
	bool had_debug_file, had_dwarf;
};

struct written_site {
	uint32_t function;
	uint32_t rank;                  /* among the function's sites, from 1 */
	uint32_t callee;                /* the function that it was last seen to call */
	uint32_t name, distance, place; /* as in the image, when they were written */
};

struct function_key {
	uint64_t start;
	uint32_t image, name;
};

DEFINE_VEC(written_image_vec, struct written_image);
DEFINE_VEC(written_site_vec, struct written_site);
DEFINE_HASH(function_hash, struct function_key, uint32_t);

/* A zeroed writer is empty. After a failed allocation, which its columns remember, it is of no further use. */
struct code_writer {
	struct columns columns;
	struct stack_tree stacks;        /* a node's site is the dictionary's id for it */
	struct written_image_vec images; /* those that may still change */
	struct index_hash image_indexes; /* plus one */
	struct image_vec new_images;     /* for the caller to go through and empty, before code_writer_restate() */
	struct written_site_vec sites;   /* by id; the first stands for the caller of roots */
	struct function_hash function_ids;
	struct u32_vec function_sizes; /* by id: how many sites it has */
	uint32_t n_images, n_functions, n_places;
};

void code_writer_done(struct code_writer *writer);

/* The id of the stack in which `caller` calls the frame; 0 without memory. */
uint32_t code_writer_add(struct code_writer *writer, uint32_t caller, struct frame frame);

/* Have the CPU fetch what code_writer_add() will read for a frame. The second needs what the first has fetched. */
void code_writer_prefetch_site(const struct code_writer *writer, struct frame frame);
void code_writer_prefetch_function(const struct code_writer *writer, struct frame frame);

/* Writes the names that have changed since they were written, and lets go of the images that are no longer in use. */
void code_writer_restate(struct code_writer *writer);

/* Whether, as of the last restatement, only a debug file that turns up could still change a name outside the
 * kernel. */
bool code_writer_is_settled(const struct code_writer *writer);

/* Frees what only code_writer_add() needs. The writer can still restate. */
void code_writer_retire(struct code_writer *writer);

/* Fills the images and stacks of a segment that has none. -EBADMSG if the columns are damaged. */
int code_dictionary_read(const struct columns *columns, struct segment *segment);
