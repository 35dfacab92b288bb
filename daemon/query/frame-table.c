#include "daemon/query/frame-table.h"

#include <inttypes.h>
#include <limits.h>

static const char *const mark_names[] = {
	[MARK_UNKNOWN] = UNKNOWN_NAME,
	[MARK_TRUNCATED] = TRUNCATED_NAME,
	[MARK_INFERRED] = INFERRED_NAME,
};

void frame_table_forget_images(struct frame_table *table)
{
	VEC_FOREACH(entry, &table->images) {
		free(entry->frames);
		index_hash_done(&entry->by_function);
		index_hash_done(&entry->by_inlined);
	}
	image_frames_vec_done(&table->images);
	index_hash_done(&table->image_ids);
}

void frame_table_done(struct frame_table *table)
{
	frame_table_forget_images(table);
	digest_hash_done(&table->frame_ids);
}

static uint32_t intern_image(struct frame_table *table, const struct image *image, uint32_t late_id)
{
	uint32_t *id = index_hash_ensure(&table->image_ids, (uintptr_t)image);

	if (id && *id == 0 &&
	    image_frames_vec_push(&table->images, (struct image_frames){ .image = image, .late_id = late_id }) == 0)
		*id = (uint32_t)table->images.n;
	return id ? *id : 0;
}

uint32_t frame_table_add_image(struct frame_table *table, const struct image *image)
{
	const struct image *late = image && table->late_names ? late_names_find(table->late_names, image) : NULL;

	return intern_image(table, image, late ? intern_image(table, late, 0) : 0);
}

static int add_image(struct profile *profile, struct image_frames *entry)
{
	struct build_id_text hex = build_id_format(&entry->image->clues.build_id);
	struct profile_image image = { .unread = entry->image->kind == IMAGE_UNREAD };
	int r;

	r = profile_add_string(profile, entry->image->path, &image.path);
	if (r < 0)
		return r;
	r = profile_add_string(profile, hex.text, &image.build_id);
	if (r < 0)
		return r;
	r = profile_add_image(profile, image, &entry->profile_image);
	if (r < 0)
		return r;
	entry->profile_image++;
	profile->runtimes |= entry->image->runtimes;
	return 0;
}

static int add_function(struct profile *profile, const char *name, struct profile_function function, uint32_t *ret_id)
{
	int r = profile_add_string(profile, name, &function.name);

	if (r < 0)
		return r;
	return profile_add_function(profile, function, ret_id);
}

static int add_function_of(struct profile *profile, struct image_frames *entry, const struct site *site,
			   struct profile_function function, uint32_t *ret_id)
{
	const char *name = strtab_get(&entry->image->texts, site->name);
	char place[NAME_MAX + 32];

	/* A bare kernel address tells nothing, since it differs on every boot. */
	if (!site->name && entry->image->kind == IMAGE_KERNEL) {
		name = KERNEL_IMAGE_PATH;
	} else if (!site->name && entry->image->kind == IMAGE_LANGUAGE) {
		name = entry->image->path;
	} else if (!site->name) {
		snprintf(place, sizeof(place), "%.*s+0x%" PRIx64, NAME_MAX, path_name(entry->image->path),
			 site->address - site->distance);
		name = place;
	}
	function.named = site->name != 0;
	return add_function(profile, name, function, ret_id);
}

/* These return a frame plus one, or 0 without memory. */

static uint32_t add_frame(struct frame_table *table, struct profile_frame frame)
{
	struct profile_frame_vec *frames = &table->profile->frames;
	uint64_t key[] = { frame.address, pair_key(frame.function, frame.line), frame.inlined_into };
	uint32_t *id = digest_hash_ensure(&table->frame_ids, digest_of(key, sizeof(key)));

	if (id && *id == 0 && profile_frame_vec_push(frames, frame) == 0)
		*id = (uint32_t)frames->n;
	return id ? *id : 0;
}

static uint32_t add_mark(struct frame_table *table, const char *name)
{
	struct profile_frame frame = {};

	if (add_function(table->profile, name, (struct profile_function){ .image = PROFILE_NO_IMAGE },
			 &frame.function) < 0)
		return 0;
	return add_frame(table, frame);
}

/* The frame for one place of a site, or for all of it if that is NULL, after the frames that it was inlined into. */
static uint32_t add_place(struct frame_table *table, struct image_frames *entry, const struct site *site,
			  const struct place *place)
{
	const struct image *image = entry->image;
	struct profile *profile = table->profile;
	uint64_t start = site->address - site->distance;
	struct profile_frame frame = { .address = table->with_addresses ? site->address : start };
	struct profile_function function = { .image = entry->profile_image - 1,
					     .inlined = place && place->caller,
					     .named = true };
	/* A language's functions of one name are told apart by their files. */
	bool needs_file = place && image->kind == IMAGE_LANGUAGE;
	uint32_t *known = &(uint32_t){ 0 };
	int r;

	if (function.inlined) {
		frame.inlined_into = add_place(table, entry, site, &image->places.items[place->caller - 1]);
		if (frame.inlined_into == 0)
			return 0;
	}
	/* Without addresses, all of a function's sites are one frame. */
	if (!table->with_addresses && function.inlined)
		known = index_hash_ensure(&entry->by_inlined, pair_key(frame.inlined_into, place->function));
	else if (!table->with_addresses && needs_file)
		known = index_hash_ensure(&entry->by_function, pair_key(place->file, site->name));
	else if (!table->with_addresses)
		known = index_hash_ensure(&entry->by_function,
					  site->name ? UINT64_C(1) << 63 | site->name : start & INT64_MAX);
	if (!known)
		return 0;
	if (*known != 0)
		return *known;

	if (table->with_addresses && place)
		frame.line = place->line;
	if (needs_file || (table->with_addresses && place)) {
		if (profile_add_string(profile, strtab_get(&image->texts, place->file), &function.file) < 0)
			return 0;
	}
	if (function.inlined)
		r = add_function(profile, strtab_get(&image->texts, place->function), function, &frame.function);
	else
		r = add_function_of(profile, entry, site, function, &frame.function);
	if (r < 0)
		return 0;
	*known = add_frame(table, frame);
	return *known;
}

/* DWARF tells what is inlined into only one of the functions that have been folded together. */
static const struct place *place_to_show(const struct image *image, const struct site *site)
{
	const struct place *place = site->place ? &image->places.items[site->place - 1] : NULL;

	if (place && place->caller && image->kind == IMAGE_ELF &&
	    strstr(strtab_get(&image->texts, site->name), FOLDED_SEPARATOR))
		while (place->caller)
			place = &image->places.items[place->caller - 1];
	return place;
}

static uint32_t add_site(struct frame_table *table, struct image_frames *entry, const struct site *site)
{
	struct image_frames *late = entry->late_id ? &table->images.items[entry->late_id - 1] : NULL;
	const struct site *better = late ? late_names_improve(late->image, site) : NULL;

	if (better)
		return add_site(table, late, better);
	if (entry->profile_image == 0 && add_image(table->profile, entry) < 0)
		return 0;
	return add_place(table, entry, site, place_to_show(entry->image, site));
}

uint32_t frame_table_add_call(struct frame_table *table, uint32_t image_id, struct place place)
{
	struct image_frames *entry = &table->images.items[image_id - 1];

	if (entry->profile_image == 0 && add_image(table->profile, entry) < 0)
		return 0;
	place.caller = 0;
	return add_place(table, entry, &(struct site){ .name = place.function }, &place);
}

int frame_table_translate(struct frame_table *table, uint32_t image_id, uint32_t site, uint32_t *ret_frame)
{
	struct image_frames *entry = &table->images.items[image_id - 1];

	if (!entry->frames)
		entry->frames =
			calloc(entry->image ? entry->image->sites.n : ARRAY_SIZE(mark_names), sizeof(*entry->frames));
	if (!entry->frames)
		return -ENOMEM;
	if (entry->frames[site] == 0 && entry->image && image_site_is_pending(entry->image, site))
		table->profile->frames_pending++;
	if (entry->frames[site] == 0 && entry->image)
		entry->frames[site] = add_site(table, entry, &entry->image->sites.items[site]);
	else if (entry->frames[site] == 0)
		entry->frames[site] = add_mark(table, mark_names[site]);
	*ret_frame = entry->frames[site] - 1;
	return entry->frames[site] == 0 ? -ENOMEM : 0;
}

/* The frame's id, or 0 without memory. */
static uint32_t add_hidden_kernel(struct frame_table *table)
{
	struct profile *profile = table->profile;
	struct profile_function function = {};
	struct profile_frame frame = {};
	struct profile_image image = {};

	if (profile_add_string(profile, KERNEL_IMAGE_PATH, &image.path) < 0)
		return 0;
	if (profile_add_string(profile, "", &image.build_id) < 0)
		return 0;
	if (profile_add_image(profile, image, &function.image) < 0)
		return 0;
	if (add_function(profile, KERNEL_IMAGE_PATH, function, &frame.function) < 0)
		return 0;
	return add_frame(table, frame);
}

int frame_table_hide_kernel(struct frame_table *table, uint32_t *ret_frame)
{
	if (table->hidden_kernel == 0)
		table->hidden_kernel = add_hidden_kernel(table);
	if (table->hidden_kernel == 0)
		return -ENOMEM;
	*ret_frame = table->hidden_kernel - 1;
	return 0;
}

int frame_table_add_wait(struct frame_table *table, enum wait_reason reason)
{
	char name[32];

	if (table->wait_frames[reason] != 0)
		return 0;
	snprintf(name, sizeof(name), WAIT_FRAME_PREFIX "%s]", wait_reason_name(reason));
	table->wait_frames[reason] = add_mark(table, name);
	return table->wait_frames[reason] == 0 ? -ENOMEM : 0;
}
