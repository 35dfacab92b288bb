/* The reading half of slice.h. */

#include "daemon/store/slice-records.h"

#define HEAD_SIZE_MAX (256 * KIB)

/* Sums of two such times, or of one and an offset, cannot overflow. */
#define AT_MAX (UINT64_C(1) << 62)
#define OFFSET_MAX_S ((int64_t)(AT_MAX / NS_PER_S))

void slice_done(struct slice *slice)
{
	slice_part_vec_done(&slice->parts);
	slice_block_vec_done(&slice->blocks);
}

int slice_find_event(const struct slice_head *head, const char *name)
{
	for (size_t i = 0; i < head->n_events; i++)
		if (streq(head->events[i].name, name))
			return (int)i;
	return -ENOENT;
}

int slice_add_event(struct slice_head *head, const struct stored_event *event)
{
	int number = slice_find_event(head, event->name);

	if (number >= 0)
		return number;
	if (head->n_events == EVENTS_MAX)
		return -E2BIG;
	head->events[head->n_events] = *event;
	return (int)head->n_events++;
}

static int read_head(struct slice_head *head, struct cursor text)
{
	_cleanup_(json_decrefp) json_t *json = NULL;
	const json_t *entry;
	size_t index;

	if (text.left > HEAD_SIZE_MAX)
		return -EBADMSG;
	json = json_loadb((const char *)text.at, text.left, 0, NULL);
	json_array_foreach(json_object_get(json, "events"), index, entry) {
		struct stored_event event = { .period = json_unsigned_at(entry, "period") };

		if (json_unsigned_at(entry, "measure") >= N_STORED_MEASURES)
			return -EBADMSG;
		event.measure = (enum measure)json_unsigned_at(entry, "measure");
		STRING_SET(event.name, json_string_value(json_object_get(entry, "name")) ?: "");
		if (slice_add_event(head, &event) != (int)index)
			return -EBADMSG;
	}
	STRING_SET(head->first_event, json_string_value(json_object_get(json, "first_event")) ?: "");
	head->run = json_integer_value(json_object_get(json, "run"));
	coverage_from_json(json_object_get(json, "coverage"), &head->coverage);
	head->has_dates = json_is_true(json_object_get(json, "has_dates"));
	head->is_total = json_is_true(json_object_get(json, "is_total"));
	return head->n_events > 0 ? 0 : -EBADMSG;
}

static int read_part(struct slice *slice, struct cursor *pieces)
{
	struct slice_part part = { .tasks = pieces[1], .code = pieces[2] };
	struct part_record record;

	cursor_copy(&pieces[0], &record, sizeof(record));
	if (pieces[0].failed)
		return -EBADMSG;
	part.run = record.run;
	STRING_SET(part.boot, record.boot);
	return slice_part_vec_push(&slice->parts, part);
}

static bool times_are_sound(const struct block_times *times)
{
	uint64_t step_ns = times->step_s * NS_PER_S;

	if (times->begin_at >= times->end_at || times->end_at > AT_MAX || times->wall_offset_s < -OFFSET_MAX_S ||
	    times->wall_offset_s > OFFSET_MAX_S || times->step_s == 0)
		return false;
	return shifted(times->begin_at, times->wall_offset_s) % step_ns <= times->begin_at &&
	       (times->end_at - times->begin_at) / step_ns < BLOCK_STEPS_MAX - 1;
}

static int read_block(struct slice *slice, struct cursor *pieces)
{
	struct block_record record;
	struct slice_block block;

	cursor_copy(&pieces[0], &record, sizeof(record));
	block = (struct slice_block){
		.times = { record.begin_at, record.end_at, record.wall_offset_s, record.step_s },
		.run = record.run,
		.part = record.part,
		.events = record.events,
		.n_sleeps = record.n_sleeps,
		.is_lost = record.flags & BLOCK_IS_LOST,
		.run_ends_cleanly = record.flags & BLOCK_RUN_ENDS_CLEANLY,
	};
	memcpy(block.blobs, pieces + 1, sizeof(block.blobs));
	if (!times_are_sound(&block.times))
		return -EBADMSG;
	return slice_block_vec_push(&slice->blocks, block);
}

static int read_records(struct cursor bytes, struct slice *slice)
{
	uint64_t sum = 0;

	for (;;) {
		struct cursor pieces[1 + N_BLOBS];
		struct slice_frame frame;
		int r = -EBADMSG;

		cursor_copy(&bytes, &frame, sizeof(frame));
		for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
			pieces[i] = cursor_take(&bytes, frame.sizes[i]);
			sum = slice_extend_sum(sum, frame.kind, pieces[i]);
		}
		if (bytes.failed)
			return -ENODATA;
		if (frame.sum != (uint32_t)sum)
			return -EBADMSG;
		if (frame.kind == SLICE_HEAD)
			return bytes.left == 0 ? read_head(&slice->head, pieces[0]) : -EBADMSG;
		if (frame.kind == SLICE_PART)
			r = read_part(slice, pieces);
		if (frame.kind == SLICE_BLOCK)
			r = read_block(slice, pieces);
		if (r < 0)
			return r;
	}
}

static int compare_blocks(const void *left, const void *right)
{
	const struct slice_block *a = left, *b = right;

	return CMP(a->times.begin_at, b->times.begin_at);
}

static int order_blocks(struct slice *slice)
{
	uint64_t end_at = 0;

	slice_block_vec_sort(&slice->blocks, compare_blocks);
	VEC_FOREACH(block, &slice->blocks) {
		if (block->times.begin_at < end_at || block->part == 0 || block->part > slice->parts.n)
			return -EBADMSG;
		end_at = block->times.end_at;
	}
	return slice->blocks.n > 0 ? 0 : -EBADMSG;
}

int slice_read(struct cursor bytes, struct slice *slice, struct complaint *why)
{
	uint32_t version;
	int r;

	cursor_take(&bytes, SLICE_MAGIC_SIZE);
	version = cursor_u32(&bytes);
	if (version > SLICE_VERSION)
		return complain(why,
				"A newer profd has exported it, in format %u. This one reads up to %u, so upgrade it.",
				version, SLICE_VERSION);
	r = read_records(bytes, slice);
	if (r == 0)
		r = version == SLICE_VERSION ? order_blocks(slice) : -EBADMSG;
	if (r == -ENODATA)
		return complain(why, "It is cut short. Copy it again in full.");
	if (r == -EBADMSG)
		return complain(why, "It is damaged. Copy it again as a binary file, or export it again.");
	return r;
}
