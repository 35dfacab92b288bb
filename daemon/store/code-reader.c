/* The reading half of code-dictionary.h. The columns are untrusted: every id is checked before it is used. */

#include "common/profile.h"
#include "daemon/store/code-columns.h"

/* In these three, an image is as in a segment's node: an index plus one, or 0 for the marks. */

struct read_function {
	uint64_t start;
	uint32_t image, name;
	struct u32_vec sites; /* their ids, by rank */
};

struct read_site {
	uint32_t image;
	uint32_t index;  /* in the image's sites, or the mark */
	uint32_t callee; /* the function that it was last seen to call */
};

struct read_place {
	uint32_t image;
	uint32_t id;    /* the image's */
	uint32_t depth; /* 1 unless it is inlined */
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
	struct u32_vec node_sites; /* the id of each node's site */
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

static void read_clues(struct column_reader *in, struct debug_clues *clues)
{
	STRING_SET(clues->link, column_read_text(in, COLUMN_OTHER));
	clues->checksum = (uint32_t)column_read(in, COLUMN_OTHER);
	clues->build_id.size = (uint8_t)column_read_below(in, COLUMN_OTHER, BUILD_ID_MAX + 1);
	for (size_t i = 0; i < clues->build_id.size; i++)
		clues->build_id.bytes[i] = (uint8_t)column_read(in, COLUMN_OTHER);
}

static uint32_t read_image(struct code_reader *reader)
{
	struct image_vec *images = &reader->segment->images;
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_IMAGE, images->n);
	uint64_t kind_and_runtimes;
	enum image_kind kind;
	struct image *image;

	if (id <= images->n)
		return id;
	kind_and_runtimes = column_read(in, COLUMN_OTHER);
	kind = column_check(in, kind_and_runtimes % IMAGE_KINDS_ROOM, N_IMAGE_KINDS);
	image = image_new(kind, column_read_text(in, COLUMN_OTHER));
	if (!image || image_vec_push(images, image) < 0) {
		image_unref(image);
		column_reader_note(in, -ENOMEM);
		return 0;
	}
	image->runtimes = (uint32_t)(kind_and_runtimes / IMAGE_KINDS_ROOM);
	read_clues(in, &image->clues);
	return id;
}

/* Returns an id in the image's texts. */
static uint32_t read_name(struct code_reader *reader, uint32_t image, unsigned column)
{
	const char *text = column_read_text(&reader->in, column);

	if (image == 0)
		return 0;
	return image_add_text(segment_image(reader->segment, image), text);
}

/* `nesting` is how many definitions of places are under way. The result is zeroed for no place. */
static struct read_place read_place(struct code_reader *reader, uint32_t image, uint32_t nesting)
{
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_PLACE, reader->places.n - 1);
	bool is_new = id == reader->places.n;
	struct read_place caller, read = { .image = image };
	struct place place;

	if (id == 0)
		return (struct read_place){};
	if (is_new && (image == 0 || nesting >= INLINE_DEPTH_MAX))
		column_reader_note(in, -EBADMSG);
	if (!is_new && reader->places.items[id].image != image)
		column_reader_note(in, -EBADMSG);
	if (in->error < 0)
		return (struct read_place){};
	if (!is_new)
		return reader->places.items[id];

	caller = read_place(reader, image, nesting + 1);
	place.caller = caller.id;
	place.function = read_name(reader, image, COLUMN_NAME);
	place.file = read_name(reader, image, COLUMN_FILE);
	place.line = (uint32_t)column_read(in, COLUMN_LINE);
	read.id = image_add_place(segment_image(reader->segment, image), place);
	read.depth = column_check(in, caller.depth + 1, INLINE_DEPTH_MAX + 1);
	column_reader_note(in, read_place_vec_push(&reader->places, read));
	return read;
}

/* NULL after a failure. */
static struct read_function *read_function(struct code_reader *reader, struct read_site *caller)
{
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_reference(in, COLUMN_FUNCTION, reader->functions.n - 1);

	if (id == SAME_CALLEE)
		id = caller->callee;
	if (id == 0)
		column_reader_note(in, -EBADMSG);
	if (id == reader->functions.n) {
		struct read_function function = {};

		function.image = read_image(reader);
		function.start = column_read(in, COLUMN_START);
		function.name = read_name(reader, function.image, COLUMN_NAME);
		column_reader_note(in, read_function_vec_push(&reader->functions, function));
	}
	if (in->error < 0)
		return NULL;
	caller->callee = id;
	return &reader->functions.items[id];
}

/* Returns the site's id, or 0 after a failure. */
static uint32_t read_new_site(struct code_reader *reader, struct read_function *function)
{
	struct read_site read = { .image = function->image };
	struct site site = { .name = function->name };
	struct column_reader *in = &reader->in;
	uint32_t id = (uint32_t)reader->sites.n;

	site.distance = (uint32_t)column_read(in, COLUMN_DISTANCE);
	site.address = function->start + site.distance;
	site.place = read_place(reader, function->image, 0).id;
	if (function->image != 0) {
		struct image *image = segment_image(reader->segment, function->image);

		read.index = (uint32_t)image->sites.n;
		column_reader_note(in, image_add_site(image, site));
	} else {
		read.index = column_check(in, site.address, MARK_INFERRED + 1);
	}
	column_reader_note(in, u32_vec_push(&function->sites, id));
	column_reader_note(in, read_site_vec_push(&reader->sites, read));
	return in->error == 0 ? id : 0;
}

static void read_node(struct code_reader *reader, uint32_t caller)
{
	struct read_site *calling_site = &reader->sites.items[reader->node_sites.items[caller]];
	struct read_function *function = read_function(reader, calling_site);
	struct column_reader *in = &reader->in;
	struct stack_node node = { .caller = caller };
	uint32_t rank, site;

	if (!function)
		return;
	rank = column_read_below(in, COLUMN_RANK, function->sites.n + 1);
	if (rank == NEW_SITE)
		site = read_new_site(reader, function);
	else
		site = function->sites.items[rank - 1];
	node.image = reader->sites.items[site].image;
	node.site = reader->sites.items[site].index;
	column_reader_note(in, u32_vec_push(&reader->node_sites, site));
	column_reader_note(in, stack_node_vec_push(&reader->segment->stacks.nodes, node));
}

static void read_restatement(struct code_reader *reader)
{
	struct column_reader *in = &reader->in;
	uint32_t id = column_read_below(in, COLUMN_OTHER, reader->sites.n);
	struct read_site read = reader->sites.items[id];
	struct site *site;

	if (read.image == 0) {
		column_reader_note(in, -EBADMSG);
		return;
	}
	site = &segment_image(reader->segment, read.image)->sites.items[read.index];
	site->name = read_name(reader, read.image, COLUMN_NAME);
	site->distance = (uint32_t)column_read(in, COLUMN_DISTANCE);
	site->place = read_place(reader, read.image, 0).id;
}

/* Adds the entries for id 0, and makes room for so many nodes. */
static int prepare(struct code_reader *reader, size_t n_nodes)
{
	if (read_function_vec_extend_to(&reader->functions, 1) < 0)
		return -ENOMEM;
	if (read_site_vec_extend_to(&reader->sites, 1) < 0)
		return -ENOMEM;
	if (read_place_vec_extend_to(&reader->places, 1) < 0)
		return -ENOMEM;
	if (u32_vec_extend_to(&reader->node_sites, 1) < 0)
		return -ENOMEM;
	if (u32_vec_reserve(&reader->node_sites, n_nodes) < 0)
		return -ENOMEM;
	return stack_node_vec_reserve(&reader->segment->stacks.nodes, n_nodes);
}

int code_dictionary_read(const struct columns *columns, struct segment *segment)
{
	_cleanup_(code_reader_done) struct code_reader reader = { .in = column_reader_over(columns),
								  .segment = segment };
	const struct stack_node_vec *nodes = &segment->stacks.nodes;
	int r;

	assert(segment->images.n == 0 && nodes->n == 0);

	/* Each entry has one byte in this stream, and nearly all are nodes. */
	r = prepare(&reader, columns->streams[2 * COLUMN_CALLER].n);
	if (r < 0)
		return r;
	while (column_has_more(&reader.in, COLUMN_CALLER)) {
		uint32_t entry = column_read_below(&reader.in, COLUMN_CALLER, FIRST_CALLER + nodes->n + 1);

		if (entry == RESTATEMENT)
			read_restatement(&reader);
		else if (entry == CALLER_IS_PREVIOUS)
			read_node(&reader, (uint32_t)nodes->n);
		else
			read_node(&reader, entry - FIRST_CALLER);
	}
	return reader.in.error;
}
