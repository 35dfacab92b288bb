/* A saved profile of any kind, through to the answers about it and to another export. */

#include "common/pprof.h"
#include "daemon/import/import.h"
#include "daemon/store/slice-records.h"
#include "tests/fuzz/answers.h"

#define FOLDED_LINES "app;main;hash_[i];work;read_[k] 25\r\napp;[truncated];libz.so+0x10;Cart.total_[j] 3\n"

static int append(void *out, const void *bytes, size_t size)
{
	return byte_vec_append(out, bytes, size);
}

static int export(struct query query, struct byte_vec *out)
{
	_cleanup_(slice_writer_done) struct slice_writer writer = { .write = append, .userdata = out };

	query.has_all_events = true;
	return query_export(&query, &writer, &(struct complaint){});
}

static struct query query_of(const struct import *import)
{
	return (struct query){
		.slice = &import->slice, .detail = DETAIL_ADDRESSES, .n_buckets_max = 50, .has_buckets = true
	};
}

static bool read_file(struct cursor input)
{
	_cleanup_free_ void *copy = copy_of(input);
	_cleanup_(import_done) struct import import = {}, again = {};
	_cleanup_(byte_vec_done) struct byte_vec exported = {};
	struct query query = query_of(&import);
	struct answer_totals first, second;
	struct complaint why = {};

	if (import_read(&import, cursor_over(copy, input.left), &why) < 0) {
		expect(*why.text);
		return false;
	}
	(void)ask_for_timeline(&query, &first);
	(void)ask_for_sightings(&query, &first);
	if (ask_for_profile(&query, &first) < 0 || export(query, &exported) < 0)
		return false;

	/* What was made here from a foreign file must be sound, whatever that was. */
	if (import.bytes.n > 0 && import.slice.head.is_total) {
		expect(import_read(&again, BYTES_OF(exported), &why) == 0);
		query = query_of(&again);
		expect(ask_for_profile(&query, &second) == 0 && second.selected == first.selected);
	}
	STRING_SET(query.filter.focus, "a");
	(void)ask_for_profile(&query, &second);
	return first.selected > 0;
}

/* With its checksums made right, so that a mutation gets past them. */
static bool read_forged_slice(struct cursor input)
{
	_cleanup_free_ uint8_t *copy = copy_of(input);
	struct cursor rest = cursor_over(copy, input.left);
	uint64_t sum = 0;

	cursor_take(&rest, SLICE_MAGIC_SIZE + sizeof(uint32_t));
	while (rest.left >= sizeof(struct slice_frame)) {
		size_t offset = input.left - rest.left;
		struct slice_frame frame;

		cursor_copy(&rest, &frame, sizeof(frame));
		ARRAY_FOREACH(size, frame.sizes)
			sum = slice_extend_sum(sum, frame.kind, cursor_take(&rest, *size));
		frame.sum = (uint32_t)sum;
		memcpy(copy + offset, &frame, sizeof(frame));
	}
	return read_file(cursor_over(copy, input.left));
}

static const fuzz_parser parsers[] = { read_file, read_forged_slice };

bool fuzz_input(struct cursor input)
{
	return FUZZ_CHOOSE(input, parsers);
}

void fuzz_make_seeds(char **files)
{
	_cleanup_(byte_vec_done) struct byte_vec slice = {}, pprof = {};
	_cleanup_(profile_done) struct profile profile = {};
	_cleanup_(import_done) struct import import = {};
	struct query query = query_of(&import);
	struct complaint why;

	SEED_TEXTS(0, FOLDED_LINES, "<module> (shop.py:1);total (cart.py:20) 7.0\nmain 1");
	expect(import_read(&import, cursor_over(FOLDED_LINES, strlen(FOLDED_LINES)), &why) == 0);
	expect(export(query, &slice) == 0 && query_profile(&query, &profile, &why) == 0);
	expect(pprof_encode_for_others(&profile, "", &pprof) == 0);
	SEED_PUT(uint8_t, 0);
	seed_put(pprof.items, pprof.n);
	seed_save();
	SEED_PUT(uint8_t, 1);
	seed_put(slice.items, slice.n);
	seed_save();
}
