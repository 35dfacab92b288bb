/* function-table: the functions of one interpreter that have been seen in stacks, and the image that they make.
 * A frame is made at once, from a reference to a function and an instruction. Its name and its line follow when the
 * reader has looked the function up. A function that could not be read is tried again if it is sampled again. */
#pragma once

#include "common/cursor.h"
#include "daemon/code/image.h"
#include "daemon/runtime/code-walker.h"
#include "daemon/runtime/runtime.h"

struct language_function {
	struct function_ref ref;        /* with the latest hints */
	uint32_t name, file;            /* in the image's texts, or 0 */
	uint32_t first_range, n_ranges; /* in the table's `ranges` */
	uint32_t place;                 /* in the image, if it has one for all its instructions; or 0 */
	uint32_t last_open_site;        /* in the table's `open_sites`, plus one */
	bool is_complete;               /* it has its lines */
	bool is_wanted;                 /* it is in the table's `wanted` */
	uint8_t n_failures;
	uint64_t retry_ns;
};

/* A site whose function was not complete when it was made. */
struct open_site {
	uint32_t site, instruction;
	uint32_t previous; /* of the same function, plus one */
};

struct wanted_function {
	uint32_t index;
	uint32_t tid;        /* through which it can be read. A forked child's own functions are only in that child. */
	uint32_t first_site; /* that waits for it */
};

DEFINE_VEC(language_function_vec, struct language_function);
DEFINE_VEC(open_site_vec, struct open_site);
DEFINE_VEC(wanted_function_vec, struct wanted_function);
DEFINE_HASH(function_ref_hash, struct function_ref, uint32_t);

struct function_table {
	const struct interpreter_kind *kind;
	struct image *image;
	uint64_t serial; /* in the frame cache, or 0 before its first frame */
	struct language_function_vec functions;
	struct function_ref_hash function_ids; /* plus one; by reference, without its hints */
	struct index_hash site_ids;            /* plus one; by function, and instruction or line */
	struct open_site_vec open_sites;
	struct line_range_vec ranges;
	struct wanted_function_vec wanted;
};

struct cached_frame {
	struct function_ref function;
	uint64_t table_serial;
	uint32_t instruction, site;
};

/* Recent frames of complete functions, for all tables together. A pass finds the CPU's caches cold, and a frame from
 * here costs one miss in place of four. Zeroed, it is empty. */
struct frame_cache {
	struct cached_frame frames[2048];
	uint64_t last_table_serial;
};

int function_table_init(struct function_table *table, const struct runtime *runtime);

/* The image lives on while history has it. Names that were still wanted never come. */
void function_table_done(struct function_table *table);

/* MARK_UNKNOWN if there is no room. */
struct frame function_table_frame(struct function_table *table, struct frame_cache *cache,
				  const struct runtime_frame *listed, uint32_t tid, uint64_t now_ns);

/* For a function that comes with its texts, from a code walker. Returns its index, or NO_FUNCTION if there is no room.
 */
uint32_t function_table_define(struct function_table *table, uint64_t key, const char *name, const char *file);

/* The site of such a function's line. NO_FUNCTION has one without a name. NO_SITE if there is no room. */
uint32_t function_table_site(struct function_table *table, struct walked_frame frame);

/* Moves the wanted functions that have the first one's thread to the front, and returns how many of them one job should
 * have. Some must be wanted. */
size_t function_table_gather_job(struct function_table *table);

/* Takes an answer about the first `n` wanted functions, and returns how many it had. The others stay wanted. */
size_t function_table_take_answer(struct function_table *table, size_t n, struct cursor answer, uint64_t now_ns);

/* For the first `n` wanted functions: as if none had been found, or to be read through another thread. */
void function_table_give_up(struct function_table *table, size_t n, uint64_t now_ns);
void function_table_redirect(struct function_table *table, size_t n, uint32_t tid);

size_t function_table_bytes(const struct function_table *table);
