#include "daemon/code/image.h"

#define TEXT_BYTES_MAX (32 * MIB)

struct image *image_new(enum image_kind kind, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct image *image = calloc(1, sizeof(*image) + path_size);

	if (!image)
		return NULL;
	image->n_refs = 1;
	image->dso.image = image;
	image->kind = kind;
	image->progress[JOB_NAME].is_stalled = kind == IMAGE_UNREAD || kind == IMAGE_JIT;
	memcpy(image->path, path, path_size);
	return image;
}

void image_unref(struct image *image)
{
	if (!image || --image->n_refs > 0)
		return;
	if (image->registry)
		image_hash_remove(image->registry, image->key);
	cfi_free(image->cfi);
	site_vec_done(&image->sites);
	site_hash_done(&image->site_entries);
	strtab_done(&image->texts);
	place_vec_done(&image->places);
	place_hash_done(&image->place_ids);
	free(image);
}

bool image_address_of(const struct image *image, uint64_t file_offset, uint64_t *ret_address)
{
	if (image->kind != IMAGE_ELF) {
		*ret_address = file_offset;
		return true;
	}
	ARRAY_FOREACH(segment, image->layout.segments)
		if (file_offset - segment->file_offset < segment->size) {
			*ret_address = segment->address + (file_offset - segment->file_offset);
			return true;
		}
	return false;
}

struct site_entry *image_enter_site(struct image *image, uint64_t address)
{
	struct site_entry *entry = image->sites.n < SITES_MAX
					   ? site_hash_ensure(&image->site_entries, site_address(address))
					   : site_hash_get(&image->site_entries, site_address(address));

	if (entry && entry->id == 0 && site_vec_push(&image->sites, (struct site){ .address = address }) == 0)
		entry->id = (uint32_t)image->sites.n;
	return entry && entry->id ? entry : NULL;
}

struct frame image_frame(struct image *image, uint64_t address)
{
	const struct site_entry *entry = image_enter_site(image, address);

	return entry ? (struct frame){ image, entry->id - 1 } : (struct frame){ NULL, MARK_UNKNOWN };
}

struct cfi *image_swap_cfi(struct image *image, struct cfi *cfi)
{
	VEC_FOREACH(site, &image->sites)
		site->rule = 0;
	HASH_FOREACH(slot, &image->site_entries)
		slot->value.rule.kind = SHORT_UNKNOWN;
	return TAKE(image->cfi, cfi);
}

/* The rule is cached by address, not by the row's range: libdw gives a start that is too low after
 * DW_CFA_restore_state. */
const struct cfi_rule *frame_rule(struct frame frame)
{
	struct site *site = frame_site(frame);

	if (!frame.image->cfi)
		return NULL;
	if (site->rule == 0)
		site->rule = cfi_evaluate(frame.image->cfi, site->address) + 1;
	return cfi_get_rule(frame.image->cfi, site->rule - 1);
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
	uint32_t *id = image->places.n < SITES_MAX ? place_hash_ensure(&image->place_ids, place) : NULL;

	if (id && *id == 0 && place_vec_push(&image->places, place) == 0)
		*id = (uint32_t)image->places.n;
	return id ? *id : 0;
}

size_t image_count_unanswered(const struct image *image, enum job_kind kind)
{
	if (image->progress[kind].is_stalled ||
	    (kind == JOB_LOCATE && (!image->summary.has_dwarf || image->has_unusable_dwarf)))
		return 0;
	return image->sites.n - image->progress[kind].n_answered;
}

int image_index_sites(struct image *image)
{
	for (uint32_t i = 0; i < image->sites.n; i++)
		if (site_hash_put(&image->site_entries, site_address(image->sites.items[i].address),
				  (struct site_entry){ .id = i + 1 }) < 0)
			return -ENOMEM;
	return 0;
}

const struct site *image_find_site(const struct image *image, uint64_t address)
{
	const struct site_entry *entry = site_hash_get(&image->site_entries, site_address(address));

	return entry && entry->id ? &image->sites.items[entry->id - 1] : NULL;
}

bool image_site_is_pending(const struct image *image, uint32_t site)
{
	size_t n_unanswered = MAX(image_count_unanswered(image, JOB_NAME), image_count_unanswered(image, JOB_LOCATE));

	return image->file && site >= image->sites.n - n_unanswered;
}
