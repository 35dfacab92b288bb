#include "daemon/capture/perf/ring.h"

void ring_init(struct ring *ring, void *pages, size_t size)
{
	*ring = (struct ring){ .control = pages, .data = (uint8_t *)pages + getpagesize(), .size = size };
	ring->position = ring->control->data_tail;
}

void ring_done(struct ring *ring)
{
	free(TAKE_PTR(ring->unwrapped));
	ring->unwrapped_size = 0;
}

static uint64_t load_head(const struct ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

int ring_peek(struct ring *ring, struct cursor *ret)
{
	uint64_t head = load_head(ring);
	size_t offset = ring->position & (ring->size - 1), before_end = ring->size - offset;
	struct perf_event_header header;

	if (head == ring->position)
		return 0;
	/* Records are 8-byte aligned, so a header never wraps. */
	memcpy(&header, ring->data + offset, sizeof(header));
	if (header.size < sizeof(header) || header.size % 8 != 0 ||
	    header.size > MIN(head - ring->position, ring->size)) {
		ring->position = head;
		return -EBADMSG;
	}
	if (header.size <= before_end) {
		*ret = cursor_over(ring->data + offset, header.size);
		return 1;
	}

	if (ring->unwrapped_size < header.size) {
		ring_done(ring);
		ring->unwrapped = malloc(header.size);
		if (!ring->unwrapped)
			return -ENOMEM;
		ring->unwrapped_size = header.size;
	}
	memcpy(mempcpy(ring->unwrapped, ring->data + offset, before_end), ring->data, header.size - before_end);
	*ret = cursor_over(ring->unwrapped, header.size);
	return 1;
}

void ring_skip(struct ring *ring, struct cursor record)
{
	ring->position += record.left;
}

size_t ring_release(struct ring *ring)
{
	uint64_t old_tail = __atomic_exchange_n(&ring->control->data_tail, ring->position, __ATOMIC_SEQ_CST);

	return load_head(ring) - old_tail;
}

bool ring_is_empty(const struct ring *ring)
{
	return load_head(ring) == ring->position;
}

void ring_discard(struct ring *ring)
{
	ring->position = load_head(ring);
	ring_release(ring);
}
