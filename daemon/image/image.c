#include "daemon/image/image.h"

/* Beyond these, further code of the image goes unnamed. */
#define NAMES_MAX (1024 * 1024)
#define NAME_BYTES_MAX (32 * MIB)

struct image *image_new(enum image_kind kind, const char *path)
{
	size_t path_size = strlen(path) + 1;
	struct image *image = calloc(1, sizeof(*image) + path_size);

	if (!image)
		return NULL;
	image->n_refs = 1;
	image->kind = kind;
	image->names_unavailable = kind == IMAGE_UNREAD || kind == IMAGE_JIT;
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
	image_name_hash_done(&image->names);
	strtab_done(&image->name_texts);
	u64_vec_done(&image->unnamed);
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

void image_want_name(struct image *image, uint64_t address)
{
	if (image->names_unavailable || image->names.n >= NAMES_MAX || image_name_hash_get(&image->names, address))
		return;
	if (u64_vec_reserve(&image->unnamed, 1) == 0 &&
	    image_name_hash_put(&image->names, address, (struct image_name){ .text = NAME_PENDING }) == 0)
		u64_vec_push(&image->unnamed, address);
}

void image_set_name(struct image *image, uint64_t address, uint64_t function_start, const char *name)
{
	struct image_name *entry = image_name_hash_get(&image->names, address);

	if (!entry)
		return;
	*entry = (struct image_name){ .distance = address - function_start <= UINT32_MAX
							  ? (uint32_t)(address - function_start)
							  : 0 };
	if (image->name_texts.text.n < NAME_BYTES_MAX)
		(void)strtab_add(&image->name_texts, name, &entry->text);
}

const char *image_name_of(const struct image *image, uint64_t address, uint64_t *ret_start)
{
	const struct image_name *entry = image_name_hash_get(&image->names, address);

	*ret_start =
		image->kind == IMAGE_JIT ? image->layout.segments[0].address : address - (entry ? entry->distance : 0);
	return entry && entry->text != 0 && entry->text != NAME_PENDING ? strtab_get(&image->name_texts, entry->text)
									: NULL;
}
