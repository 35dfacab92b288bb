/* announced: code that has no file and is named as it comes and goes: a JIT's functions, or BPF programs.
 * An address is resolved by time. Few sources say just when code arrived, so each piece has a period in which it did,
 * and a sample from that period gets no name rather than perhaps the wrong one. Names that come late reach the samples
 * already taken, through their sites. */
#pragma once

#include "daemon/image/image.h"

/* How long to remember code that has gone: longer than any sample waits. */
#define ANNOUNCED_KEEP_NS (10 * NS_PER_S)

struct announcement {
	struct address_range range;
	const char *name; /* NULL if the code has only gone */
	uint64_t earliest_ns,
		latest_ns; /* equal if the time is known; otherwise code in a fresh place counts as there all along */
};

struct announced;

/* Its frames point into an image of this kind and path. NULL without memory. */
struct announced *announced_new(enum image_kind kind, const char *path);
void announced_free(struct announced *code);

/* For its images to tell, as a set of enum runtime. */
void announced_set_runtimes(struct announced *code, uint32_t runtimes);

/* Replaces what it overlaps. Beyond the bounds on memory, the range is left without a name. */
void announced_add(struct announced *code, const struct announcement *announcement);

/* Gives earlier samples the names that have been added since the last call. */
void announced_rename(struct announced *code);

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

/* Forgets code that went before `horizon_ns`. Frames from earlier calls are then no longer valid. */
void announced_expire(struct announced *code, uint64_t horizon_ns);
