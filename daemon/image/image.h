/* image: a piece of code that frames point into: a file known by its content and path, the kernel, or a region of
 * generated code. Addresses are the file's own, as objdump shows them.
 * History holds images for their names long after the catalog has dropped their unwind rules and let the file go. */
#pragma once

#include "common/strtab.h"
#include "daemon/image/cfi.h"
#include "daemon/image/protocol.h"

enum image_kind {
	IMAGE_ELF,
	IMAGE_UNREAD, /* a file that could not be read; its addresses are file offsets */
	IMAGE_KERNEL,
	IMAGE_JIT,
};

struct image_name {
	uint32_t text;     /* 0 if the code has no name, NAME_PENDING until the worker answers */
	uint32_t distance; /* from the start of the function, or 0 if that is not known */
};

#define NAME_PENDING UINT32_MAX

DEFINE_HASH(image_name_hash, uint64_t, struct image_name);
DEFINE_HASH(image_hash, struct digest, struct image *);

struct image {
	unsigned n_refs;
	enum image_kind kind;
	struct digest key;
	struct image_hash *registry; /* which it leaves when freed; may be NULL */
	struct elf_layout layout;

	struct cfi *cfi; /* NULL if there is none, or no file of this content is in use */
	unsigned n_files;
	struct code_file *file; /* one that the opener holds, or NULL */

	struct image_name_hash names;
	struct strtab name_texts;
	struct u64_vec unnamed; /* addresses that no worker has been asked about */
	bool names_unavailable;

	char path[];
};

struct image *image_new(enum image_kind kind, const char *path);
void image_unref(struct image *image);

static inline struct image *image_ref(struct image *image)
{
	image->n_refs++;
	return image;
}

/* False if the offset is in none of the file's code segments. */
bool image_address_of(const struct image *image, uint64_t file_offset, uint64_t *ret_address);

/* Has the address named in the background. */
void image_want_name(struct image *image, uint64_t address);
void image_set_name(struct image *image, uint64_t address, uint64_t function_start, const char *name);

/* NULL if there is none, or none yet. `ret_start` gets the function's start, or else the address. */
const char *image_name_of(const struct image *image, uint64_t address, uint64_t *ret_start);
