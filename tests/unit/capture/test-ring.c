#include "daemon/capture/perf/ring.h"
#include "tests/unit/support/test.h"

#define SIZE 256

static struct ring ring_at(uint64_t position)
{
	static uint64_t pages[(64 * 1024 + SIZE) / 8];
	struct perf_event_mmap_page *control = (void *)pages;
	struct ring ring;

	control->data_head = control->data_tail = position;
	ring_init(&ring, pages, SIZE);
	return ring;
}

static void fill(uint8_t *record, uint16_t size)
{
	for (uint16_t i = 0; i < size; i++)
		record[i] = (uint8_t)(size + i);
	memcpy(record, &(struct perf_event_header){ .size = size }, sizeof(struct perf_event_header));
}

static void put(struct ring *ring, const uint8_t *record, size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)ring->data)[ring->control->data_head++ % SIZE] = record[i];
}

static void pass_record(struct ring *ring, uint16_t size)
{
	uint8_t written[SIZE];
	struct cursor record;

	fill(written, size);
	put(ring, written, size);
	assert_int_equal(ring_peek(ring, &record), 1);
	assert_int_equal(record.left, size);
	assert_memory_equal(record.at, written, size);
	ring_skip(ring, record);
	assert_int_equal(ring_release(ring), size);
	assert_int_equal(ring_peek(ring, &record), 0);
}

static void a_record_arrives_whole_from_every_position(void **state)
{
	for (uint64_t position = 0; position < SIZE; position += 8)
		for (uint16_t size = 8; size <= SIZE; size += 8) {
			_cleanup_(ring_done) struct ring ring = ring_at(UINT64_C(1) << 40 | position);

			pass_record(&ring, size);
		}
}

static void the_buffer_comes_with_the_first_wrap_and_fits_the_record(void **state)
{
	_cleanup_(ring_done) struct ring ring = ring_at(0);

	pass_record(&ring, 200);
	pass_record(&ring, 56);
	pass_record(&ring, 240);
	assert_null(ring.unwrapped);
	pass_record(&ring, 24);
	assert_int_equal(ring.unwrapped_size, 24);
	pass_record(&ring, 200);
	pass_record(&ring, 96);
	assert_int_equal(ring.unwrapped_size, 96);
}

static void space_is_kept_until_it_is_released(void **state)
{
	_cleanup_(ring_done) struct ring ring = ring_at(64);
	struct cursor record;
	uint8_t bytes[32];

	fill(bytes, sizeof(bytes));
	put(&ring, bytes, sizeof(bytes));
	assert_int_equal(ring_peek(&ring, &record), 1);
	ring_skip(&ring, record);
	assert_int_equal(ring.control->data_tail, 64);
	ring_release(&ring);
	assert_int_equal(ring.control->data_tail, 96);
}

static void an_impossible_size_empties_the_ring_instead_of_looping(void **state)
{
	static const uint16_t sizes[] = { 0, 4, 12, 64 };

	ARRAY_FOREACH(size, sizes) {
		_cleanup_(ring_done) struct ring ring = ring_at(0);
		struct perf_event_header headers[4] = { { .size = *size } };
		struct cursor record;

		put(&ring, (const uint8_t *)headers, sizeof(headers));
		assert_int_equal(ring_peek(&ring, &record), -EBADMSG);
		ring_release(&ring);
		pass_record(&ring, 16);
	}
}

RUN_TESTS(TEST(a_record_arrives_whole_from_every_position),
	  TEST(the_buffer_comes_with_the_first_wrap_and_fits_the_record), TEST(space_is_kept_until_it_is_released),
	  TEST(an_impossible_size_empties_the_ring_instead_of_looping));
