/* The writing half of slice.h. */

#include "common/text.h"
#include "daemon/store/slice-records.h"

void slice_writer_done(struct slice_writer *writer)
{
	code_writer_done(&writer->code);
	task_writer_done(&writer->tasks);
	writer->code = (struct code_writer){};
	writer->tasks = (struct task_writer){};
}

static int write_record(struct slice_writer *writer, uint32_t kind, const struct cursor pieces[1 + N_BLOBS])
{
	const struct {
		char magic[SLICE_MAGIC_SIZE];
		uint32_t version;
	} start = { SLICE_MAGIC, SLICE_VERSION };
	struct slice_frame frame = { .kind = kind };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(frame.sizes); i++) {
		if (pieces[i].left > UINT32_MAX)
			return -E2BIG;
		frame.sizes[i] = (uint32_t)pieces[i].left;
		writer->sum = slice_extend_sum(writer->sum, kind, pieces[i]);
	}
	frame.sum = (uint32_t)writer->sum;

	if (!writer->has_begun)
		r = writer->write(writer->userdata, &start, sizeof(start));
	writer->has_begun = true;
	if (r == 0)
		r = writer->write(writer->userdata, &frame, sizeof(frame));
	for (size_t i = 0; i < ARRAY_SIZE(frame.sizes) && r == 0; i++)
		if (pieces[i].left > 0)
			r = writer->write(writer->userdata, pieces[i].at, pieces[i].left);
	return r;
}

struct blobs {
	struct byte_vec all[N_BLOBS];
};

static void blobs_done(struct blobs *blobs)
{
	ARRAY_FOREACH(blob, blobs->all)
		byte_vec_done(blob);
}

static int write_with_blobs(struct slice_writer *writer, uint32_t kind, struct cursor record, const struct blobs *blobs)
{
	struct cursor pieces[1 + N_BLOBS] = { record };

	for (size_t i = 0; i < N_BLOBS; i++)
		pieces[1 + i] = cursor_over(blobs->all[i].items, blobs->all[i].n);
	return write_record(writer, kind, pieces);
}

int slice_writer_add_block(struct slice_writer *writer, struct slice_block block, struct block_writer *counts)
{
	_cleanup_(blobs_done) struct blobs blobs = {};
	struct block_record record = {
		.begin_at = counts->times.begin_at,
		.end_at = counts->times.end_at,
		.wall_offset_s = counts->times.wall_offset_s,
		.run = block.run,
		.step_s = counts->times.step_s,
		.part = writer->n_parts + 1,
		.events = block.events,
		.n_sleeps = block.n_sleeps,
		.flags = (block.is_lost ? BLOCK_IS_LOST : 0) | (block.run_ends_cleanly ? BLOCK_RUN_ENDS_CLEANLY : 0),
	};
	int r = block_writer_pack(counts, blobs.all);

	if (r < 0)
		return r;
	return write_with_blobs(writer, SLICE_BLOCK, cursor_over(&record, sizeof(record)), &blobs);
}

int slice_writer_end_part(struct slice_writer *writer, int64_t run, const char *boot)
{
	_cleanup_(blobs_done) struct blobs blobs = {};
	struct part_record record = { .run = run };
	int r;

	STRING_SET(record.boot, boot);
	r = columns_pack(&writer->tasks.columns, PACK_FAST, &blobs.all[0]);
	if (r < 0)
		return r;
	r = columns_pack(&writer->code.columns, PACK_FAST, &blobs.all[1]);
	if (r < 0)
		return r;
	slice_writer_done(writer);
	writer->n_parts++;
	return write_with_blobs(writer, SLICE_PART, cursor_over(&record, sizeof(record)), &blobs);
}

static json_t *escaped_string(const char *text)
{
	_cleanup_free_ char *escaped = text_escaped(text);

	return json_string(escaped);
}

static json_t *head_to_json(const struct slice_head *head)
{
	json_t *events = json_array();

	for (const struct stored_event *event = head->events; event < head->events + head->n_events; event++)
		json_array_append_new(events,
				      json_pack("{s:o, s:i, s:I}", "name", escaped_string(event->name), "measure",
						(int)event->measure, "period", (json_int_t)event->period));
	return json_pack("{s:o, s:o, s:I, s:o, s:b, s:b}", "events", events, "first_event",
			 escaped_string(head->first_event), "run", (json_int_t)head->run, "coverage",
			 coverage_to_json(&head->coverage), "has_dates", head->has_dates, "is_total", head->is_total);
}

int slice_writer_finish(struct slice_writer *writer, const struct slice_head *head)
{
	_cleanup_(json_decrefp) json_t *json = head_to_json(head);
	_cleanup_free_ char *text = json_dumps(json, JSON_COMPACT);

	if (!text)
		return -ENOMEM;
	return write_record(writer, SLICE_HEAD, (struct cursor[1 + N_BLOBS]){ cursor_over(text, strlen(text)) });
}
