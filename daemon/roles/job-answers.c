#include "daemon/roles/job-answers.h"

#include "common/profile.h"

struct answer_reader {
	struct cursor bytes;
	struct image *image;
	struct u32_vec text_ids; /* in the image, by their index in the answer */
};

static void answer_reader_done(struct answer_reader *reader)
{
	u32_vec_done(&reader->text_ids);
}

/* Returns the id in the image's texts. A bad index fails the cursor. */
static uint32_t read_text(struct answer_reader *reader)
{
	struct cursor *bytes = &reader->bytes;
	struct u32_vec *ids = &reader->text_ids;
	uint32_t index = cursor_u32(bytes);

	if (index == ids->n && !bytes->failed)
		(void)u32_vec_push(ids, image_add_text(reader->image, cursor_string(bytes)));
	if (index >= ids->n)
		bytes->failed = true;
	return bytes->failed ? 0 : ids->items[index];
}

void image_take_names(struct image *image, struct site *sites, size_t n_sites, struct cursor answer)
{
	_cleanup_(answer_reader_done) struct answer_reader reader = { .bytes = answer, .image = image };

	for (struct site *site = sites; site < sites + n_sites; site++) {
		uint32_t distance = cursor_u32(&reader.bytes);
		uint32_t name = read_text(&reader);

		if (reader.bytes.failed)
			return;
		/* A kernel site loses its address when its module may have gone. */
		if (image->kind == IMAGE_KERNEL && site->address == 0)
			continue;
		if (name == 0 && site->name != 0)
			continue;
		site->name = name;
		site->distance = distance;
	}
}

/* Returns the innermost place, or 0 if the site has none. A level without a function ends the inlined ones there. */
static uint32_t read_places(struct answer_reader *reader, struct site *site)
{
	uint32_t n_levels = cursor_u32(&reader->bytes);
	bool is_whole = true;
	uint32_t id = 0;

	if (n_levels > INLINE_DEPTH_MAX)
		reader->bytes.failed = true;
	for (uint32_t level = 0; level < n_levels && !reader->bytes.failed; level++) {
		struct place place = { .caller = id };

		place.function = read_text(reader);
		place.file = read_text(reader);
		place.line = cursor_u32(&reader->bytes);
		if (level == 0 && site->name == 0)
			site->name = place.function;
		if (level > 0 && place.function == 0)
			is_whole = false;
		if (!is_whole)
			continue;
		id = image_add_place(reader->image, place);
		is_whole = id != 0;
	}
	return id;
}

void image_take_places(struct image *image, struct site *sites, size_t n_sites, struct cursor answer)
{
	_cleanup_(answer_reader_done) struct answer_reader reader = { .bytes = answer, .image = image };

	for (struct site *site = sites; site < sites + n_sites; site++) {
		uint32_t place = read_places(&reader, site);

		if (reader.bytes.failed)
			return;
		if (place != 0)
			site->place = place;
	}
}
