/* announced: code that has no file and is named as it comes and goes: a JIT's functions, or BPF programs.
 * An address is resolved by time. Few sources say just when code arrived, so each piece has a period in which it did,
 * and a sample from that period gets no name rather than perhaps the wrong one. Names that come late reach the samples
 * already taken, through their sites. */
#pragma once

#include "daemon/catalog/pieces.h"
#include "daemon/code/image.h"

/* How long to remember code that has gone: longer than any sample waits. */
#define CODE_MAP_KEEP_NS (10 * NS_PER_S)

struct code_map;
struct derived_rule;

/* Its frames point into an image of this kind and path. NULL without memory. */
struct code_map *code_map_new(enum image_kind kind, const char *path);
void code_map_free(struct code_map *code);

/* For its images to tell, as a set (see runtime.h). */
void code_map_set_runtimes(struct code_map *code, uint32_t runtimes);

/* Replaces what it overlaps. The caller bounds the memory, with code_map_shrink(). */
void code_map_add(struct code_map *code, const struct code_load *announcement);

/* Gives earlier samples the names that have been added since the last call. An image that is full is retired, and the
 * first leaves those out unless the news is about their time. The second is slower. */
void code_map_rename(struct code_map *code);
void code_map_rename_all(struct code_map *code);

/* Of the present code; NULL if there is none. Valid until the next change. */
const char *code_map_name_at(const struct code_map *code, uint64_t address);

/* Whether anything was announced there lately, or still is. */
bool code_map_covers(const struct code_map *code, uint64_t address);

/* Takes over the piece that another map had announced at the address by that time, if it has none of its own there. */
void code_map_inherit(struct code_map *code, const struct code_map *from, uint64_t address, uint64_t time_ns);

/* Unnamed code is shown by `region_start`. */
struct frame code_map_frame(struct code_map *code, uint64_t address, uint64_t time_ns, uint64_t region_start);

/* For when announcements up to that time are still to come: it has no name until the next renaming. */
struct frame code_map_frame_for_later(struct code_map *code, uint64_t address, uint64_t time_ns, uint64_t region_start);

/* As jit_announced_rule(). */
struct derived_rule code_map_rule_at(const struct code_map *code, uint64_t address, uint64_t time_ns);

/* As jit_rule_cache(). */
struct derived_rule *code_map_rule_cache(struct code_map *code, struct frame frame);

bool code_map_lacks_names(const struct code_map *code);

/* What the names take, and what is kept so that late ones reach retired images. */
size_t code_map_bytes(const struct code_map *code);

struct code_map_losses {
	bool names;      /* some have been forgotten, and a search can bring them back */
	bool late_names; /* will not reach the oldest samples */
};

/* Names of code that has been sampled are forgotten last. Sites keep the names that they have. */
struct code_map_losses code_map_shrink(struct code_map *code, size_t max_bytes);

/* A search is for the forgotten names that samples lack. It does not begin if there are none. Until its end, the caller
 * repeats in order all announcements so far, or the last of them, and makes no new one. The next renaming gives the
 * samples what a complete search has found. */
bool code_map_begin_search(struct code_map *code);
bool code_map_is_searching(const struct code_map *code);
void code_map_end_search(struct code_map *code, bool is_complete);

/* Drops code that went before `horizon_ns`. Frames from earlier calls are then no longer valid. */
void code_map_expire(struct code_map *code, uint64_t horizon_ns);
