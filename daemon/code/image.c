#include "daemon/code/image.h"

#define TEXT_BYTES_MAX (32 * MIB)

struct image *image_new(enum image_kind kind, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct image *image = calloc(1, sizeof(*image) + path_size);

	if (!image)
		return NULL;
	image->kind = kind;
	image->first_pending_site = NO_SITE;
	image->n_refs = 1;
	memcpy(image->path, path, path_size);
	return image;
}

static void free_unless_held(struct image *image)
{
	if (image->n_refs > 0 || image->n_pins > 0)
		return;
	if (image->destroy)
		image->destroy(image->userdata);
	site_vec_done(&image->sites);
	index_hash_done(&image->site_ids);
	strtab_done(&image->texts);
	place_vec_done(&image->places);
	place_hash_done(&image->place_ids);
	free(image);
}

void image_unref(struct image *image)
{
	if (!image)
		return;
	assert(image->n_refs > 0);
	image->n_refs--;
	free_unless_held(image);
}

struct image *image_pin(struct image *image)
{
	if (image)
		image->n_pins++;
	return image;
}

void image_unpin(struct image *image)
{
	if (!image)
		return;
	assert(image->n_pins > 0);
	image->n_pins--;
	free_unless_held(image);
}

struct frame image_frame(struct image *image, uint64_t address)
{
	const uint32_t *id = index_hash_get(&image->site_ids, address);
	uint32_t site = (uint32_t)image->sites.n;

	if (id)
		return (struct frame){ image, *id - 1 };
	if (site >= SITES_MAX || site_vec_reserve(&image->sites, 1) < 0)
		return (struct frame){ NULL, MARK_UNKNOWN };
	if (index_hash_put(&image->site_ids, address, site + 1) < 0)
		return (struct frame){ NULL, MARK_UNKNOWN };
	(void)image_add_site(image, (struct site){ .address = address });
	return (struct frame){ image, site };
}

int image_index_sites(struct image *image)
{
	for (uint32_t site = 0; site < image->sites.n; site++) {
		int r = index_hash_put(&image->site_ids, image->sites.items[site].address, site + 1);

		if (r < 0)
			return r;
	}
	return 0;
}

const struct site *image_find_site(const struct image *image, uint64_t address)
{
	const uint32_t *id = index_hash_get(&image->site_ids, address);

	return id ? &image->sites.items[*id - 1] : NULL;
}

uint32_t image_add_text(struct image *image, const char *text)
{
	uint32_t id = 0;

	if (image->texts.text.n < TEXT_BYTES_MAX)
		(void)strtab_add(&image->texts, text, &id);
	return id;
}

uint32_t image_add_place(struct image *image, struct place place)
{
	uint32_t *id;

	if (image->places.n >= SITES_MAX)
		return 0;
	id = place_hash_ensure(&image->place_ids, place);
	if (!id)
		return 0;
	if (*id == 0) {
		if (place_vec_push(&image->places, place) < 0)
			return 0;
		*id = (uint32_t)image->places.n;
	}
	return *id;
}
