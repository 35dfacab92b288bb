/* jit: the code that one program has generated, named from its perf map or jitdump file.
 * The opener follows the file and passes on its bytes. A sample waits until the file has been read as of its
 * own time. */
#pragma once

#include "daemon/catalog/context.h"
#include "daemon/catalog/jit-bounds.h"
#include "daemon/isa/derived-rule.h"
#include "daemon/runtime/runtime.h"

struct jit;

/* What the model knows of the process just now. */
struct jit_owner {
	uint32_t pid, tid; /* of a running thread */
	uint64_t began_ns;
	const char *dump_path; /* that it has mapped, or NULL */
	uint32_t uid;
	bool reuses_addresses;    /* of generated code that an earlier program of the process had */
	bool was_started_by_perf; /* so a recording has its arguments, among perf's own */
};

/* All of them. */
struct jits {
	const struct catalog_context *context;
	LIST_HEAD(, jit) all;
	struct jit_bounds bounds;
	uint64_t last_serial;
};

void jits_init(struct jits *jits, const struct catalog_context *context);
void jits_done(struct jits *jits);

/* Reads the files of those that lack names, in case the names have been written since. */
void jits_look_for_names(struct jits *jits);

size_t jits_count_reading(const struct jits *jits);

/* Frees those that have been released, and the names of code that has gone. */
void jits_expire(struct jits *jits);

/* NULL without memory. */
struct jit *jit_new(struct jits *jits);

/* The program has ended. Its file is read once more, since Java writes its map as it exits. */
void jit_end(struct jit *jit, uint64_t time_ns);

/* It is freed once no answer is due. */
void jit_release(struct jit *jit);

/* A forked child has the code that its parent had. The parent's is kept for as long as it has heirs. The first
 * returns it, or NULL if it can have none. The second accepts NULL, and the third takes the heir's hold over. */
struct jit *jit_add_heir(struct jit *jit);
void jit_drop_heir(struct jit *jit);
void jit_set_parent(struct jit *jit, struct jit *parent, uint64_t fork_ns);

/* Before jit_frame(), for an address in memory that the process has had since its fork. */
void jit_inherit_name(struct jit *jit, uint64_t address);

/* Adds to the set of runtimes that the process has. It is not complete while any of its files is being read. */
void jit_set_runtimes(struct jit *jit, uint32_t runtimes, bool is_complete);
uint32_t jit_runtimes(const struct jit *jit);
bool jit_knows_runtimes(const struct jit *jit);

/* Whether a sample of that time needs jit_read(), and whether it should wait for a reading that is under way. */
bool jit_is_behind(const struct jit *jit, uint64_t time_ns);
bool jit_keeps_waiting(const struct jit *jit, uint64_t time_ns);

/* Whether a reading shortly before that time found no file. A sample that does without another still gets the names
 * that a later one finds. */
bool jit_has_just_lacked_file(const struct jit *jit, uint64_t time_ns);

/* Takes that back, for a process that has mapped more code, or a jitdump. It accepts NULL. */
void jit_expect_file(struct jit *jit);

bool jit_is_reading(const struct jit *jit);
void jit_read(struct jit *jit, const struct jit_owner *owner);

struct frame jit_frame(struct jit *jit, uint64_t address, uint64_t time_ns, uint64_t region_start);

enum frame_pointer_habit jit_frame_pointer_habit(const struct jit *jit);

/* From the unwind records of a jitdump. It says nothing where there were none. */
struct derived_rule jit_announced_rule(const struct jit *jit, uint64_t address, uint64_t time_ns);

/* Where the unwinder may keep the rule that it has derived for a frame from jit_frame(). It is zeroed at first, and
 * valid until the next call. NULL if there is no room. */
struct derived_rule *jit_rule_cache(struct jit *jit, struct frame frame);
