/* announced: code that has no file and is named as it comes and goes: a JIT's functions, or BPF programs.
 * An address is resolved by time. Few sources say just when code arrived, so each piece has a period in which it did,
 * and a sample from that period gets no name rather than perhaps the wrong one. Names that come late reach the samples
 * already taken, through their sites. */
#pragma once

#include "daemon/catalog/pieces.h"
#include "daemon/code/image.h"

/* How long to remember code that has gone: longer than any sample waits. */
#define ANNOUNCED_KEEP_NS (10 * NS_PER_S)

struct announced;

/* Its frames point into an image of this kind and path. NULL without memory. */
struct announced *announced_new(enum image_kind kind, const char *path);
void announced_free(struct announced *code);

/* For its images to tell, as a set of enum runtime. */
void announced_set_runtimes(struct announced *code, uint32_t runtimes);

/* Replaces what it overlaps. The caller bounds the memory, with announced_shrink(). */
void announced_add(struct announced *code, const struct announcement *announcement);

/* Gives earlier samples the names that have been added since the last call. An image that is full is retired, and the
 * first leaves those out unless the news is about their time. The second is slower. */
void announced_rename(struct announced *code);
void announced_rename_all(struct announced *code);

/* Of the present code; NULL if there is none. Valid until the next change. */
const char *announced_name_at(const struct announced *code, uint64_t address);

/* Whether anything was announced there lately, or still is. */
bool announced_covers(const struct announced *code, uint64_t address);

/* Unnamed code is shown by `region_start`. */
struct frame announced_frame(struct announced *code, uint64_t address, uint64_t time_ns, uint64_t region_start);

/* For when announcements up to that time are still to come: it has no name until the next renaming. */
struct frame announced_frame_for_later(struct announced *code, uint64_t address, uint64_t time_ns,
				       uint64_t region_start);

bool announced_lacks_names(const struct announced *code);

/* What the names take, and what is kept so that late ones reach retired images. */
size_t announced_bytes(const struct announced *code);

struct announced_losses {
	bool names;      /* some have been forgotten, and a search can bring them back */
	bool late_names; /* will not reach the oldest samples */
};

/* Names of code that has been sampled are forgotten last. Sites keep the names that they have. */
struct announced_losses announced_shrink(struct announced *code, size_t max_bytes);

/* A search is for the forgotten names that samples lack. It does not begin if there are none. Until its end, the caller
 * repeats in order all announcements so far, or the last of them, and makes no new one. The next renaming gives the
 * samples what a complete search has found. */
bool announced_begin_search(struct announced *code);
bool announced_is_searching(const struct announced *code);
void announced_end_search(struct announced *code, bool is_complete);

/* Drops code that went before `horizon_ns`. Frames from earlier calls are then no longer valid. */
void announced_expire(struct announced *code, uint64_t horizon_ns);
