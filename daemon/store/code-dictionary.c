#include "daemon/store/code-dictionary.h"

#include "common/profile.h"

enum {
	COLUMN_CALLER = COLUMN_STRINGS + 1,
	COLUMN_FUNCTION,
	COLUMN_RANK,
	COLUMN_DISTANCE,
	COLUMN_PLACE,
	COLUMN_IMAGE,
	COLUMN_START,
	COLUMN_NAME,
	COLUMN_FILE,
	COLUMN_LINE,
	COLUMN_OTHER,
};

/* The values of COLUMN_CALLER. */
enum {
	CALLER_IS_PREVIOUS,
	RESTATEMENT,
	FIRST_CALLER
};

/* In COLUMN_FUNCTION: the one that the caller's site called last time. */
#define SAME_CALLEE REFERENCE_NONE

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

static struct written_image *find_image(struct code_writer *writer, struct image *image)
{
	uint32_t *index = index_hash_ensure(&writer->image_indexes, (uintptr_t)image);

	if (index && *index == 0 && written_image_vec_push(&writer->images, (struct written_image){}) == 0) {
		VEC_LAST(&writer->images).image = image_pin(image);
		*index = (uint32_t)writer->images.n;
	}
	return index && *index ? &writer->images.items[*index - 1] : NULL;
}

static void put_image(struct code_writer *writer, struct written_image *written)
{
	struct columns *columns = &writer->columns;
	const struct debug_clues *clues;

	if (!written->image) {
		columns_put(columns, COLUMN_IMAGE, REFERENCE_NONE);
		return;
	}
	if (!columns_put_reference(columns, COLUMN_IMAGE, &written->id, &writer->n_images))
		return;
	clues = &written->image->clues;
	columns_put(columns, COLUMN_OTHER, written->image->kind);
	columns_put_text(columns, COLUMN_OTHER, written->image->path);
	columns_put_text(columns, COLUMN_OTHER, debug_link_of(clues).text);
	columns_put(columns, COLUMN_OTHER, clues->checksum);
	columns_put(columns, COLUMN_OTHER, MIN(clues->build_id.size, BUILD_ID_MAX));
	for (size_t i = 0; i < MIN(clues->build_id.size, sizeof(clues->build_id.bytes)); i++)
		columns_put(columns, COLUMN_OTHER, clues->build_id.bytes[i]);
	columns->failed |= image_vec_push(&writer->new_images, written->image) < 0;
}

static void put_name(struct code_writer *writer, const struct written_image *written, unsigned column, uint32_t text)
{
	columns_put_text(&writer->columns, column, written->image ? strtab_get(&written->image->texts, text) : "");
}

/* A place gets its id after the one that it was inlined into. */
static void put_place(struct code_writer *writer, struct written_image *written, uint32_t id)
{
	struct columns *columns = &writer->columns;
	const struct place *place;

	columns->failed |= u32_vec_extend_to(&written->places, id + 1) < 0;
	if (id == 0 || columns->failed) {
		columns_put(columns, COLUMN_PLACE, REFERENCE_NONE);
		return;
	}
	if (!columns_put_reference(columns, COLUMN_PLACE, &(uint32_t){ written->places.items[id] }, &(uint32_t){ 0 }))
		return;
	place = &written->image->places.items[id - 1];
	put_place(writer, written, place->caller);
	put_name(writer, written, COLUMN_NAME, place->function);
	put_name(writer, written, COLUMN_FILE, place->file);
	columns_put(columns, COLUMN_LINE, place->line);
	written->places.items[id] = ++writer->n_places;
}

static void put_function(struct code_writer *writer, struct written_site *caller, struct written_image *written,
			 const struct site *site, uint32_t *id)
{
	struct columns *columns = &writer->columns;

	if (*id != 0 && *id == caller->callee) {
		columns_put(columns, COLUMN_FUNCTION, SAME_CALLEE);
	} else if (columns_put_reference(columns, COLUMN_FUNCTION, id, &writer->n_functions)) {
		put_image(writer, written);
		columns_put(columns, COLUMN_START, site->address - site->distance);
		put_name(writer, written, COLUMN_NAME, site->name);
	}
	caller->callee = *id;
}

static int put_new_site(struct code_writer *writer, struct written_site *caller, struct written_image *written,
			const struct site *site)
{
	/* An image that has no id yet is about to get the next. */
	struct function_key key = { site->address - site->distance,
				    written->image ? written->id ?: writer->n_images + 1 : 0, site->name };
	uint32_t *function = function_hash_ensure(&writer->function_ids, key);

	if (!function || u32_vec_extend_to(&writer->function_sizes, writer->n_functions + 2) < 0)
		return -ENOMEM;
	put_function(writer, caller, written, site, function);
	columns_put(&writer->columns, COLUMN_RANK, 0);
	columns_put(&writer->columns, COLUMN_DISTANCE, site->distance);
	put_place(writer, written, site->place);
	return written_site_vec_push(&writer->sites, (struct written_site){
							     .function = *function,
							     .rank = ++writer->function_sizes.items[*function],
							     .name = site->name,
							     .distance = site->distance,
							     .place = site->place,
						     });
}

static uint32_t add_node(struct code_writer *writer, uint32_t caller, struct frame frame)
{
	struct written_image *written = find_image(writer, frame.image);
	size_t n_nodes = writer->stacks.nodes.n;
	struct written_site *calling_site;
	uint32_t *site_id, stack;

	if (!written || u32_vec_extend_to(&written->sites, frame.site + 1) < 0 ||
	    written_site_vec_extend_to(&writer->sites, 1) < 0)
		return 0;
	site_id = &written->sites.items[frame.site];
	stack = stack_tree_intern(&writer->stacks,
				  (struct stack_node){ caller, 0, *site_id ?: (uint32_t)writer->sites.n });
	if (stack <= n_nodes)
		return stack;

	columns_put(&writer->columns, COLUMN_CALLER, caller == n_nodes ? CALLER_IS_PREVIOUS : FIRST_CALLER + caller);
	calling_site = &writer->sites.items[caller ? stack_tree_node(&writer->stacks, caller)->site : 0];
	if (*site_id != 0) {
		put_function(writer, calling_site, written, &(struct site){}, &writer->sites.items[*site_id].function);
		columns_put(&writer->columns, COLUMN_RANK, writer->sites.items[*site_id].rank);
		return stack;
	}
	if (put_new_site(writer, calling_site, written,
			 frame.image ? frame_site(frame) : &(struct site){ .address = frame.site }) < 0)
		return 0;
	*site_id = (uint32_t)writer->sites.n - 1;
	return stack;
}

uint32_t code_writer_add(struct code_writer *writer, uint32_t caller, struct frame frame)
{
	uint32_t stack = writer->columns.failed ? 0 : add_node(writer, caller, frame);

	writer->columns.failed |= stack == 0;
	return stack;
}

/* Returns the first site that may have changed since the last call. */
static size_t settle(struct written_image *written)
{
	const struct image *image = written->image;
	bool is_same = written->had_debug_file == image->has_debug_file && written->had_dwarf == image->has_dwarf;
	size_t first = is_same ? written->n_settled : 0;

	written->n_settled = image->n_final_sites;
	written->had_debug_file = image->has_debug_file;
	written->had_dwarf = image->has_dwarf;
	return first;
}

static void restate_image(struct code_writer *writer, struct written_image *written)
{
	for (size_t i = settle(written); i < written->sites.n; i++) {
		const struct site *site = &written->image->sites.items[i];
		struct written_site *was = &writer->sites.items[written->sites.items[i]];

		if (written->sites.items[i] == 0 ||
		    (site->name == was->name && site->distance == was->distance && site->place == was->place))
			continue;
		columns_put(&writer->columns, COLUMN_CALLER, RESTATEMENT);
		columns_put(&writer->columns, COLUMN_OTHER, written->sites.items[i]);
		put_name(writer, written, COLUMN_NAME, was->name = site->name);
		columns_put(&writer->columns, COLUMN_DISTANCE, was->distance = site->distance);
		put_place(writer, written, was->place = site->place);
	}
}

void code_writer_restate(struct code_writer *writer)
{
	size_t n_kept = 0;

	VEC_FOREACH(written, &writer->images) {
		if (written->image && !writer->columns.failed)
			restate_image(writer, written);
		if (written->image && !image_is_in_use(written->image)) {
			index_hash_remove(&writer->image_indexes, (uintptr_t)written->image);
			written_image_done(written);
			continue;
		}
		writer->images.items[n_kept++] = *written;
		writer->columns.failed |=
			index_hash_put(&writer->image_indexes, (uintptr_t)written->image, (uint32_t)n_kept) < 0;
	}
	writer->images.n = n_kept;
}

struct read_function {
	uint64_t start;
	uint32_t image, name;
	struct u32_vec sites; /* by rank */
};

struct read_site {
	uint32_t image, index, callee;
};

struct read_place {
	uint32_t image, id, depth;
};

DEFINE_VEC(read_function_vec, struct read_function);
DEFINE_VEC(read_site_vec, struct read_site);
DEFINE_VEC(read_place_vec, struct read_place);

/* The vectors are indexed by id, and begin with an entry for none. */
struct code_reader {
	struct column_reader in;
	struct segment *segment;
	struct read_function_vec functions;
	struct read_site_vec sites;
	struct read_place_vec places;
	struct u32_vec node_sites;
};

static void code_reader_done(struct code_reader *reader)
{
	VEC_FOREACH(function, &reader->functions)
		u32_vec_done(&function->sites);
	column_reader_done(&reader->in);
	read_function_vec_done(&reader->functions);
	read_site_vec_done(&reader->sites);
	read_place_vec_done(&reader->places);
	u32_vec_done(&reader->node_sites);
}

static uint32_t read_image(struct code_reader *reader)
{
	struct image_vec *images = &reader->segment->images;
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_IMAGE, images->n);
	struct debug_clues *clues;
	enum image_kind kind;
	struct image *image;

	if (id <= images->n)
		return id;
	kind = column_read_below(in, COLUMN_OTHER, IMAGE_JIT + 1);
	image = image_new(kind, column_read_text(in, COLUMN_OTHER));
	if (!image || image_vec_push(images, image) < 0) {
		image_unref(image);
		column_reader_note(in, -ENOMEM);
		return 0;
	}
	clues = &image->clues;
	STRING_SET(clues->link, column_read_text(in, COLUMN_OTHER));
	clues->checksum = (uint32_t)column_read(in, COLUMN_OTHER);
	clues->build_id.size = (uint8_t)column_read_below(in, COLUMN_OTHER, BUILD_ID_MAX + 1);
	for (size_t i = 0; i < clues->build_id.size; i++)
		clues->build_id.bytes[i] = (uint8_t)column_read(in, COLUMN_OTHER);
	return id;
}

static uint32_t read_name(struct code_reader *reader, uint32_t image, unsigned column)
{
	const char *text = column_read_text(&reader->in, column);

	return image ? image_add_text(segment_image(reader->segment, image), text) : 0;
}

static struct read_place read_place(struct code_reader *reader, uint32_t image, uint32_t depth)
{
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_PLACE, reader->places.n - 1);
	struct read_place read;
	struct place place;

	if (id < reader->places.n) {
		read = reader->places.items[id];
		return column_reader_note(in, id == 0 || read.image == image ? 0 : -EBADMSG) ? read
											     : (struct read_place){};
	}
	if (!column_reader_note(in, image && depth < INLINE_DEPTH_MAX ? 0 : -EBADMSG))
		return (struct read_place){};
	read = read_place(reader, image, depth + 1);
	place.caller = read.id;
	place.function = read_name(reader, image, COLUMN_NAME);
	place.file = read_name(reader, image, COLUMN_FILE);
	place.line = (uint32_t)column_read(in, COLUMN_LINE);
	read = (struct read_place){ image, image_add_place(segment_image(reader->segment, image), place),
				    column_check(in, read.depth + 1, INLINE_DEPTH_MAX + 1) };
	column_reader_note(in, read_place_vec_push(&reader->places, read));
	return read;
}

/* NULL after a failure. */
static struct read_function *read_function(struct code_reader *reader, struct read_site *caller)
{
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_FUNCTION, reader->functions.n - 1) ?: caller->callee;

	if (id == reader->functions.n) {
		struct read_function function = { .image = read_image(reader) };

		function.start = column_read(in, COLUMN_START);
		function.name = read_name(reader, function.image, COLUMN_NAME);
		column_reader_note(in, read_function_vec_push(&reader->functions, function));
	}
	caller->callee = id;
	return column_reader_note(in, id == 0 ? -EBADMSG : 0) ? &reader->functions.items[id] : NULL;
}

static uint32_t read_new_site(struct code_reader *reader, struct read_function *function)
{
	struct column_reader *in = &reader->in;
	struct site site = { .name = function->name, .distance = (uint32_t)column_read(in, COLUMN_DISTANCE) };
	struct read_site read = { .image = function->image };

	site.address = function->start + site.distance;
	site.place = read_place(reader, function->image, 0).id;
	if (function->image) {
		struct image *image = segment_image(reader->segment, function->image);

		read.index = (uint32_t)image->sites.n;
		column_reader_note(in, image_add_site(image, site));
	} else {
		read.index = column_check(in, site.address, MARK_INFERRED + 1);
	}
	column_reader_note(in, u32_vec_push(&function->sites, (uint32_t)reader->sites.n));
	return column_reader_note(in, read_site_vec_push(&reader->sites, read)) ? (uint32_t)reader->sites.n - 1 : 0;
}

static void read_node(struct code_reader *reader, uint32_t caller)
{
	struct read_function *function = read_function(reader, &reader->sites.items[reader->node_sites.items[caller]]);
	struct stack_node node = { .caller = caller };
	uint32_t rank, site;

	if (!function)
		return;
	rank = column_read_below(&reader->in, COLUMN_RANK, function->sites.n + 1);
	site = rank == 0 ? read_new_site(reader, function) : function->sites.items[rank - 1];
	node.image = reader->sites.items[site].image;
	node.site = reader->sites.items[site].index;
	column_reader_note(&reader->in, u32_vec_push(&reader->node_sites, site)
						?: stack_node_vec_push(&reader->segment->stacks.nodes, node));
}

static void read_restatement(struct code_reader *reader)
{
	struct read_site read = reader->sites.items[column_read_below(&reader->in, COLUMN_OTHER, reader->sites.n)];
	struct site *site;

	if (!column_reader_note(&reader->in, read.image ? 0 : -EBADMSG))
		return;
	site = &segment_image(reader->segment, read.image)->sites.items[read.index];
	site->name = read_name(reader, read.image, COLUMN_NAME);
	site->distance = (uint32_t)column_read(&reader->in, COLUMN_DISTANCE);
	site->place = read_place(reader, read.image, 0).id;
}

int code_dictionary_read(const struct columns *columns, struct segment *segment)
{
	_cleanup_(code_reader_done) struct code_reader reader = { .in = column_reader_over(columns),
								  .segment = segment };
	size_t n_expected = columns->streams[2 * COLUMN_CALLER].n;
	struct stack_node_vec *nodes = &segment->stacks.nodes;

	if (read_function_vec_extend_to(&reader.functions, 1) < 0 || read_site_vec_extend_to(&reader.sites, 1) < 0 ||
	    read_place_vec_extend_to(&reader.places, 1) < 0 || u32_vec_extend_to(&reader.node_sites, 1) < 0 ||
	    u32_vec_reserve(&reader.node_sites, n_expected) < 0 || stack_node_vec_reserve(nodes, n_expected) < 0)
		return -ENOMEM;
	while (column_has_more(&reader.in, COLUMN_CALLER)) {
		uint32_t caller = column_read_below(&reader.in, COLUMN_CALLER, FIRST_CALLER + nodes->n + 1);

		if (caller == RESTATEMENT)
			read_restatement(&reader);
		else
			read_node(&reader, caller == CALLER_IS_PREVIOUS ? (uint32_t)nodes->n : caller - FIRST_CALLER);
	}
	return reader.in.error;
}
