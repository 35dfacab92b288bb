#include "daemon/store/database/late-names.h"

#include "daemon/store/code-dictionary.h"

struct image *late_names_new_image(sqlite3_stmt *row)
{
	struct image *image = image_new(IMAGE_ELF, sql_text(row, 0));
	struct cursor id = sql_blob(row, 1);
	struct debug_clues *clues;

	if (!image)
		return NULL;
	clues = &image->clues;
	clues->build_id.size = (uint8_t)MIN(id.left, BUILD_ID_MAX);
	cursor_copy(&id, clues->build_id.bytes, clues->build_id.size);
	STRING_SET(clues->link, sql_text(row, 2));
	clues->checksum = (uint32_t)sql_unsigned(row, 3);
	return image;
}

bool images_are_one_build(const struct image *a, const struct image *b)
{
	return memcmp(&a->clues, &b->clues, sizeof(a->clues)) == 0 && streq(a->path, b->path);
}

/* A code dictionary in which each site is a stack. */
int late_names_pack(struct image *image, struct byte_vec *out)
{
	_cleanup_(code_writer_done) struct code_writer writer = {};

	for (uint32_t site = 0; site < image->sites.n; site++)
		code_writer_add(&writer, 0, (struct frame){ image, site });
	return columns_pack(&writer.columns, PACK_TIGHT, out);
}

void late_names_done(struct late_names *names)
{
	segment_done(&names->read);
	index_hash_done(&names->ids);
}

int late_names_unpack(struct cursor blob, struct image_vec *out)
{
	_cleanup_(columns_done) struct columns columns = {};
	_cleanup_(segment_done) struct segment segment = {};
	struct image *image;
	int r;

	r = columns_unpack(blob, &columns);
	if (r < 0)
		return r;
	r = code_dictionary_read(&columns, &segment);
	if (r < 0)
		return r;
	if (segment.images.n != 1)
		return -EBADMSG;
	image = segment.images.items[0];
	r = image_index_sites(image);
	if (r < 0)
		return r;
	r = image_vec_push(out, image);
	if (r < 0)
		return r;
	image_ref(image);
	return 0;
}

static bool is_for(const struct image *late, const struct image *image)
{
	const struct debug_clues *ours = &late->clues, *theirs = &image->clues;

	return streq(late->path, image->path) && ours->checksum == theirs->checksum &&
	       streq(build_id_format(&ours->build_id).text, build_id_format(&theirs->build_id).text);
}

/* Its row, or 0 if the store has no late names for it. */
static int64_t find_named_build(struct sql *store, const struct image *image)
{
	const struct debug_clues *clues = &image->clues;
	struct debug_link link = debug_link_of(clues);

	if (image->kind != IMAGE_ELF)
		return 0;
	return SQL_GET(store, "SELECT rowid FROM builds WHERE (" BUILD_FIELDS ") = (?, ?, ?, ?) AND length(names) > 0",
		       SQL_TEXT(image->path), SQL_BLOB(clues->build_id.bytes, MIN(clues->build_id.size, BUILD_ID_MAX)),
		       SQL_TEXT(link.text), SQL_INT(clues->checksum));
}

const struct image *late_names_find(struct late_names *names, const struct image *image)
{
	int64_t build = find_named_build(names->store, image);
	uint32_t *id = build ? index_hash_ensure(&names->ids, (uint64_t)build) : NULL;
	struct image *late = NULL;

	if (id && *id == 0)
		SQL_FOREACH(row, names->store, "SELECT names FROM builds WHERE rowid = ?", SQL_INT(build))
			if (sql_note_errno(names->store, late_names_unpack(sql_blob(row, 0), &names->read.images)) == 0)
				*id = (uint32_t)names->read.images.n;
	if (id)
		late = segment_image(&names->read, *id);
	/* The row's key has no checksum, but the names say whose they are. */
	if (late && !is_for(late, image))
		sql_note_errno(names->store, -EBADMSG);
	else if (late)
		late->runtimes = image->runtimes;
	return sql_skip_damage(names->store) ? NULL : late;
}

const struct site *late_names_improve(const struct image *late, const struct site *site)
{
	const struct site *found;

	/* It has its lines already, which is all that a debug file can give. */
	if (site->place != 0)
		return NULL;
	found = image_find_site(late, site->address);
	if (!found || found->name == 0)
		return NULL;
	return found;
}
