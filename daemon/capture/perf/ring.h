/* ring: reads the records that the kernel writes for one CPU.
 * The kernel moves the head and we move the tail; what lies between is ours. A record that wraps is copied, so callers
 * always see it whole. The caller owns the pages, which lets a test pass plain memory. */
#pragma once

#include <linux/perf_event.h>

#include "common/cursor.h"

struct ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t position;  /* of the next record; ahead of the tail until ring_release() */
	uint8_t *unwrapped; /* NULL until a record wraps, then as large as the largest that did */
	size_t unwrapped_size;
};

/* `pages` is the control page followed by `size` bytes, a power of two. */
void ring_init(struct ring *ring, void *pages, size_t size);
void ring_done(struct ring *ring);

/* 1 and the next record, valid until the next call; 0 when empty. After -EBADMSG, for a record of impossible size, the
 * ring's contents are gone. */
int ring_peek(struct ring *ring, struct cursor *ret);
void ring_skip(struct ring *ring, struct cursor record);

/* Lets the kernel reuse the space of the skipped records. Returns the most that can have been in use since the last
 * release: the kernel has dropped nothing if a record would still have fitted. */
size_t ring_release(struct ring *ring);

bool ring_is_empty(const struct ring *ring);

/* Gives all its records back unread. */
void ring_discard(struct ring *ring);
