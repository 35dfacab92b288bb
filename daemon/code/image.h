/* image: a piece of code that frames point into: a file known by its content and path, the kernel, or a region of
 * generated code. Addresses are the file's own, as objdump shows them.
 * Each address that has been seen in a stack is a site, which caches its unwind rule and later gets its name, so a
 * frame costs one lookup. History holds images for their names long after the catalog has let the file go. */
#pragma once

#include "common/strtab.h"
#include "daemon/roles/protocol.h"
#include "daemon/unwind/rules/cfi.h"

/* The catalog replaces an image by an empty one when it has half as many. */
#define SITES_MAX (1024 * 1024)

/* These numbers are stored, as are those of the marks. */
enum image_kind {
	IMAGE_ELF,
	IMAGE_UNREAD, /* a file that could not be read; its addresses are file offsets */
	IMAGE_KERNEL,
	IMAGE_JIT,
};

struct site {
	uint64_t address;
	uint32_t rule;     /* the id in the image's CFI plus one, or 0 until it is needed */
	uint32_t name;     /* in the image's texts; 0 if there is none, or none yet */
	uint32_t distance; /* from the start of the function, or 0 if that is not known */
	uint32_t place;    /* the innermost, as an index plus one; 0 if there is none, or none yet */
};

enum short_rule_kind {
	SHORT_UNKNOWN, /* until it is needed */
	SHORT_NONE,    /* only the full rule will do */
	SHORT_ROOT,
	SHORT_BY_SP,
	SHORT_BY_FP,
};

/* What a rule says of the stack pointer, the frame pointer and the return address, in words of 8 bytes. */
struct short_rule {
	uint16_t kind : 3;
	uint16_t cfa_words : 13;        /* above the register */
	uint8_t return_words, fp_words; /* below the CFA; 0 if the frame pointer is unchanged */
};

struct site_entry {
	uint32_t id; /* the site's index plus one */
	struct short_rule rule;
};

/* In halves, which spares each slot its padding. */
struct site_address {
	uint32_t low, high;
};

/* A line of source in a function. Ids are as in a site. */
struct place {
	uint32_t function, file, line;
	uint32_t caller; /* where the function was inlined, or 0 */
};

/* How far a worker has been through an image's sites. */
struct progress {
	size_t n_answered;
	bool is_stalled;
	bool has_table; /* it had, when it last answered */
};

DEFINE_VEC(site_vec, struct site);
DEFINE_VEC(place_vec, struct place);
DEFINE_HASH(site_hash, struct site_address, struct site_entry);
DEFINE_HASH(place_hash, struct place, uint32_t);
DEFINE_HASH(image_hash, struct digest, struct image *);

struct dso {
	struct image *image;
	struct elf_layout layout;
};

struct image {
	unsigned n_refs, n_pins;
	struct dso dso;
	enum image_kind kind;
	struct digest key;
	struct image_hash *registry; /* which it leaves when freed; may be NULL */
	union {
		struct elf_layout layout;
		struct {
			char before_clues[offsetof(struct elf_layout, clues)];
			struct debug_clues clues;
			uint32_t runtimes;
		};
	};
	bool has_debug_file, has_dwarf;
	size_t n_final_sites;

	struct cfi *cfi; /* NULL if there is none, or no file of this content is in use */
	uint64_t device; /* of its first file */
	bool is_on_several_devices;
	bool has_local_names; /* perhaps, from a debug file that is only for the files on that device */
	unsigned n_files;
	struct code_file *file; /* one that the opener holds, or NULL */

	struct site_vec sites;
	struct site_hash site_entries;
	struct strtab texts;
	struct place_vec places;
	struct place_hash place_ids; /* plus one */

	struct progress progress[N_JOB_KINDS];
	struct name_summary summary;
	bool has_unusable_dwarf, has_lacked_dwarf;

	char path[];
};

/* A frame without an image is one of these. The last two stand outermost in their stacks. */
enum frame_mark {
	MARK_UNKNOWN,
	MARK_TRUNCATED,
	MARK_INFERRED
};

struct frame {
	struct image *image;
	uint32_t site; /* or the mark */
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

static inline struct site_address site_address(uint64_t address)
{
	return (struct site_address){ (uint32_t)address, (uint32_t)(address >> 32) };
}

/* NULL if the image has no room for another site. An entry moves when another is added. */
struct site_entry *image_enter_site(struct image *image, uint64_t address);

/* The same as a frame, which is unknown if there is no room. */
struct frame image_frame(struct image *image, uint64_t address);

/* Takes over the CFI, which may be NULL, and returns the old. */
struct cfi *image_swap_cfi(struct image *image, struct cfi *cfi);

/* Returns an id for a site's name: 0 for "", and when the image has no room left. */
uint32_t image_add_text(struct image *image, const char *text);

/* Likewise 0 when there is no room. */
uint32_t image_add_place(struct image *image, struct place place);

/* The sites that wait for JOB_NAME or for JOB_LOCATE. */
size_t image_count_unanswered(const struct image *image, enum job_kind kind);

/* These need a frame that has an image. A site moves when another is added. */
static inline struct site *frame_site(struct frame frame)
{
	return &frame.image->sites.items[frame.site];
}

/* NULL where the CFI says nothing. */
const struct cfi_rule *frame_rule(struct frame frame);

static inline struct image *image_pin(struct image *image)
{
	if (image) {
		image->n_refs++;
		image->n_pins++;
	}
	return image;
}

static inline void image_unpin(struct image *image)
{
	if (image)
		image->n_pins--;
	image_unref(image);
}

static inline bool image_is_in_use(const struct image *image)
{
	return image->n_refs > image->n_pins;
}

static inline int image_add_site(struct image *image, struct site site)
{
	return site_vec_push(&image->sites, site);
}

int image_index_sites(struct image *image);
const struct site *image_find_site(const struct image *image, uint64_t address);
bool image_site_is_pending(const struct image *image, uint32_t site);
