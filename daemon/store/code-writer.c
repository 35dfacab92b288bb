/* The writing half of code-dictionary.h. */

#include "daemon/store/code-columns.h"

static void written_image_done(struct written_image *written)
{
	image_unpin(written->image);
	u32_vec_done(&written->sites);
	u32_vec_done(&written->places);
}

void code_writer_retire(struct code_writer *writer)
{
	stack_tree_done(&writer->stacks);
	function_hash_done(&writer->function_ids);
	u32_vec_done(&writer->function_sizes);
}

void code_writer_done(struct code_writer *writer)
{
	code_writer_retire(writer);
	VEC_FOREACH(written, &writer->images)
		written_image_done(written);
	columns_done(&writer->columns);
	written_image_vec_done(&writer->images);
	index_hash_done(&writer->image_indexes);
	image_vec_done(&writer->new_images);
	written_site_vec_done(&writer->sites);
}

/* NULL without memory. */
static struct written_image *ensure_image(struct code_writer *writer, struct image *image)
{
	uint32_t *index = index_hash_ensure(&writer->image_indexes, (uintptr_t)image);

	if (!index)
		return NULL;
	if (*index == 0) {
		if (written_image_vec_push(&writer->images, (struct written_image){ .image = image }) < 0)
			return NULL;
		image_pin(image);
		*index = (uint32_t)writer->images.n;
	}
	return &writer->images.items[*index - 1];
}

static void put_image(struct code_writer *writer, struct written_image *written)
{
	struct columns *columns = &writer->columns;
	const struct debug_clues *clues;
	size_t id_size;

	if (!written->image) {
		columns_put(columns, COLUMN_IMAGE, REFERENCE_NONE);
		return;
	}
	if (!columns_put_reference(columns, COLUMN_IMAGE, &written->id, &writer->n_images))
		return;

	clues = &written->image->clues;
	id_size = MIN(clues->build_id.size, sizeof(clues->build_id.bytes));
	columns_put(columns, COLUMN_OTHER,
		    written->image->kind + (uint64_t)IMAGE_KINDS_ROOM * written->image->runtimes);
	columns_put_text(columns, COLUMN_OTHER, written->image->path);
	columns_put_text(columns, COLUMN_OTHER, debug_link_of(clues).text);
	columns_put(columns, COLUMN_OTHER, clues->checksum);
	columns_put(columns, COLUMN_OTHER, id_size);
	for (size_t i = 0; i < id_size; i++)
		columns_put(columns, COLUMN_OTHER, clues->build_id.bytes[i]);
	columns_note(columns, image_vec_push(&writer->new_images, written->image));
}

/* `text` is an id in the image's texts. */
static void put_name(struct code_writer *writer, const struct written_image *written, unsigned column, uint32_t text)
{
	columns_put_text(&writer->columns, column, written->image ? strtab_get(&written->image->texts, text) : "");
}

/* `id` is the image's for the place, or 0 for none. */
static void put_place(struct code_writer *writer, struct written_image *written, uint32_t id)
{
	struct columns *columns = &writer->columns;
	const struct place *place;

	columns_note(columns, u32_vec_extend_to(&written->places, id + 1));
	if (id == 0 || columns->failed) {
		columns_put(columns, COLUMN_PLACE, REFERENCE_NONE);
		return;
	}
	columns_put_id(columns, COLUMN_PLACE, written->places.items[id]);
	if (written->places.items[id] != 0)
		return;

	place = &written->image->places.items[id - 1];
	put_place(writer, written, place->caller);
	put_name(writer, written, COLUMN_NAME, place->function);
	put_name(writer, written, COLUMN_FILE, place->file);
	columns_put(columns, COLUMN_LINE, place->line);

	/* A place gets its id only now, after the one that it was inlined into. */
	writer->n_places++;
	written->places.items[id] = writer->n_places;
}

static void put_known_function(struct code_writer *writer, struct written_site *caller, uint32_t function)
{
	assert(function != 0);

	if (function == caller->callee)
		columns_put(&writer->columns, COLUMN_FUNCTION, SAME_CALLEE);
	else
		columns_put_id(&writer->columns, COLUMN_FUNCTION, function);
	caller->callee = function;
}

static struct function_key function_key_of(const struct written_image *written, const struct site *site)
{
	return (struct function_key){ .start = site->address - site->distance,
				      .image = written->id,
				      .name = site->name };
}

/* Writes the function that the site is in, and returns its id; 0 without memory. */
static uint32_t put_function_of(struct code_writer *writer, struct written_site *caller, struct written_image *written,
				const struct site *site)
{
	struct function_key key = function_key_of(written, site);
	uint32_t *id;

	/* An image that has no id yet is about to get the next. */
	if (written->image && written->id == 0)
		key.image = writer->n_images + 1;
	id = function_hash_ensure(&writer->function_ids, key);
	if (!id)
		return 0;
	if (*id != 0) {
		put_known_function(writer, caller, *id);
		return *id;
	}

	if (u32_vec_extend_to(&writer->function_sizes, writer->n_functions + 2) < 0)
		return 0;
	columns_put_reference(&writer->columns, COLUMN_FUNCTION, id, &writer->n_functions);
	put_image(writer, written);
	columns_put(&writer->columns, COLUMN_START, key.start);
	put_name(writer, written, COLUMN_NAME, site->name);
	caller->callee = *id;
	return *id;
}

/* This moves the writer's sites, `caller` among them. */
static int put_new_site(struct code_writer *writer, struct written_site *caller, struct written_image *written,
			struct frame frame)
{
	/* A mark is written as a function without an image, which starts at the mark's number. */
	const struct site mark = { .address = frame.site };
	const struct site *site = frame.image ? frame_site(frame) : &mark;
	struct written_site added = { .name = site->name, .distance = site->distance, .place = site->place };

	added.function = put_function_of(writer, caller, written, site);
	if (added.function == 0)
		return -ENOMEM;
	writer->function_sizes.items[added.function]++;
	added.rank = writer->function_sizes.items[added.function];

	columns_put(&writer->columns, COLUMN_RANK, NEW_SITE);
	columns_put(&writer->columns, COLUMN_DISTANCE, site->distance);
	put_place(writer, written, site->place);
	return written_site_vec_push(&writer->sites, added);
}

/* Returns the stack's id, or 0 without memory. */
static uint32_t add_node(struct code_writer *writer, uint32_t caller, struct frame frame)
{
	struct written_image *written = ensure_image(writer, frame.image);
	size_t n_nodes = writer->stacks.nodes.n;
	uint32_t site_id, calling_site_id, stack;
	struct written_site *calling_site;
	bool is_new_site;

	if (!written || u32_vec_extend_to(&written->sites, frame.site + 1) < 0)
		return 0;
	if (written_site_vec_extend_to(&writer->sites, 1) < 0)
		return 0;

	is_new_site = written->sites.items[frame.site] == 0;
	site_id = is_new_site ? (uint32_t)writer->sites.n : written->sites.items[frame.site];
	stack = stack_tree_intern(&writer->stacks, (struct stack_node){ .caller = caller, .site = site_id });
	/* It has been written before, or there is no memory. */
	if (stack <= n_nodes)
		return stack;

	columns_put(&writer->columns, COLUMN_CALLER, caller == n_nodes ? CALLER_IS_PREVIOUS : FIRST_CALLER + caller);
	calling_site_id = caller == 0 ? 0 : stack_tree_node(&writer->stacks, caller)->site;
	calling_site = &writer->sites.items[calling_site_id];
	if (is_new_site) {
		if (put_new_site(writer, calling_site, written, frame) < 0)
			return 0;
		written->sites.items[frame.site] = site_id;
	} else {
		put_known_function(writer, calling_site, writer->sites.items[site_id].function);
		columns_put(&writer->columns, COLUMN_RANK, writer->sites.items[site_id].rank);
	}
	return stack;
}

uint32_t code_writer_add(struct code_writer *writer, uint32_t caller, struct frame frame)
{
	uint32_t stack;

	if (writer->columns.failed)
		return 0;
	stack = add_node(writer, caller, frame);
	if (stack == 0)
		writer->columns.failed = true;
	return stack;
}

/* NULL for the marks too. */
static const struct written_image *find_image(const struct code_writer *writer, const struct image *image)
{
	const uint32_t *index = image ? index_hash_get(&writer->image_indexes, (uintptr_t)image) : NULL;

	return index && *index != 0 ? &writer->images.items[*index - 1] : NULL;
}

void code_writer_prefetch_site(const struct code_writer *writer, struct frame frame)
{
	const struct written_image *written = find_image(writer, frame.image);

	if (!written)
		return;
	__builtin_prefetch(frame_site(frame));
	if (frame.site < written->sites.n)
		__builtin_prefetch(&written->sites.items[frame.site]);
}

void code_writer_prefetch_function(const struct code_writer *writer, struct frame frame)
{
	const struct written_image *written = find_image(writer, frame.image);

	if (!written)
		return;
	if (frame.site < written->sites.n && written->sites.items[frame.site] != 0)
		__builtin_prefetch(&writer->sites.items[written->sites.items[frame.site]]);
	else
		function_hash_prefetch(&writer->function_ids, function_key_of(written, frame_site(frame)));
}

/* `index` is the image's for the site. */
static void restate_site(struct code_writer *writer, struct written_image *written, size_t index)
{
	const struct site *site = &written->image->sites.items[index];
	uint32_t id = written->sites.items[index];
	struct written_site *was = &writer->sites.items[id];

	if (site->name == was->name && site->distance == was->distance && site->place == was->place)
		return;
	was->name = site->name;
	was->distance = site->distance;
	was->place = site->place;

	columns_put(&writer->columns, COLUMN_CALLER, RESTATEMENT);
	columns_put(&writer->columns, COLUMN_OTHER, id);
	put_name(writer, written, COLUMN_NAME, site->name);
	columns_put(&writer->columns, COLUMN_DISTANCE, site->distance);
	put_place(writer, written, site->place);
}

static void restate_image(struct code_writer *writer, struct written_image *written)
{
	const struct image *image = written->image;
	bool has_same_sources =
		written->had_debug_file == image->has_debug_file && written->had_dwarf == image->has_dwarf;

	/* Sites that were final last time have changed only if the image has gained a source of names. */
	for (size_t i = has_same_sources ? written->n_final_sites : 0; i < written->sites.n; i++)
		if (written->sites.items[i] != 0)
			restate_site(writer, written, i);

	written->n_final_sites = image->n_final_sites;
	written->had_debug_file = image->has_debug_file;
	written->had_dwarf = image->has_dwarf;
}

void code_writer_restate(struct code_writer *writer)
{
	uint32_t n_kept = 0;

	VEC_FOREACH(written, &writer->images) {
		uintptr_t key = (uintptr_t)written->image;

		if (written->image && !writer->columns.failed)
			restate_image(writer, written);
		if (written->image && !image_is_in_use(written->image)) {
			index_hash_remove(&writer->image_indexes, key);
			written_image_done(written);
			continue;
		}
		writer->images.items[n_kept] = *written;
		n_kept++;
		columns_note(&writer->columns, index_hash_put(&writer->image_indexes, key, n_kept));
	}
	writer->images.n = n_kept;
}

bool code_writer_is_settled(const struct code_writer *writer)
{
	VEC_FOREACH(written, &writer->images) {
		const struct image *image = written->image;

		/* These two kinds never call a site final. */
		if (image && image->kind != IMAGE_KERNEL && image->kind != IMAGE_UNREAD &&
		    written->n_final_sites < written->sites.n)
			return false;
	}
	return true;
}
