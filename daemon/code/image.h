/* image: a piece of code that frames point into: a file, the kernel, or what one program has generated or interprets.
 *
 * A site is an address of an image that has been seen in a stack, and a frame is an image and the index of a site. The
 * frame can be counted at once. The site's name and its place, which is its line of source and the functions inlined
 * there, come later, and may be replaced by better ones. Sites are never removed, so a frame stays valid for as long as
 * its image is held. History holds images long after their files have gone.
 *
 * An image knows nothing of where its names come from. Its maker adds the sites, fills in their names, and says how far
 * it has come. All others only read. Addresses in a file are the file's own, as objdump shows them. */
#pragma once

#include "common/strtab.h"
#include "daemon/code/debug-clues.h"

/* A maker that is fed by samples must change to a fresh image well before it has this many sites or places. */
#define SITES_MAX (1024 * 1024)

#define NO_SITE UINT32_MAX

/* These numbers are stored. */
enum image_kind {
	IMAGE_ELF,
	IMAGE_UNREAD, /* a file that could not be read; its addresses are file offsets */
	IMAGE_KERNEL,
	IMAGE_JIT,
	IMAGE_LANGUAGE, /* the functions of an interpreter. Its sites have places, and no addresses. */
	N_IMAGE_KINDS,
};

struct site {
	uint64_t address;
	uint32_t name;     /* in the image's texts; 0 if there is none, or none yet */
	uint32_t distance; /* from the start of the function, or 0 if that is not known */
	uint32_t place;    /* the innermost, as an index plus one; 0 if there is none, or none yet */
};

/* A line of source in a function. */
struct place {
	uint32_t function, file; /* in the image's texts */
	uint32_t line;
	uint32_t caller; /* the place at which the function was inlined, as an index plus one, or 0 */
};

DEFINE_VEC(site_vec, struct site);
DEFINE_VEC(place_vec, struct place);
DEFINE_HASH(place_hash, struct place, uint32_t);

struct image {
	enum image_kind kind;
	struct debug_clues clues;
	uint32_t runtimes; /* whose code it holds, as a set (see runtime.h) */

	struct site_vec sites;
	struct strtab texts;
	struct place_vec places;

	/* What the names are from, beyond the file's own symbols. When either changes, any site may change. */
	bool has_debug_file, has_dwarf;
	/* So many sites, from the first on, keep their names and places while those two stay as they are. */
	size_t n_final_sites;
	/* Names or places are being looked up for this site and all after it. NO_SITE if none are. */
	uint32_t first_pending_site;

	/* What the maker keeps beside the image for as long as the image lives. `destroy` may be NULL. */
	void *userdata;
	void (*destroy)(void *userdata);

	/* Only for the functions below. */
	unsigned n_refs, n_pins;
	struct index_hash site_ids;  /* by address; plus one */
	struct place_hash place_ids; /* plus one */

	char path[];
};

/* What a frame without an image stands for. The last two are outermost in their stacks. These numbers are stored. */
enum frame_mark {
	MARK_UNKNOWN,
	MARK_TRUNCATED,
	MARK_INFERRED
};

struct frame {
	struct image *image;
	uint32_t site; /* or the mark */
};

/* The caller has the one reference. NULL without memory. */
struct image *image_new(enum image_kind kind, const char *path);
void image_unref(struct image *image);

static inline struct image *image_ref(struct image *image)
{
	image->n_refs++;
	return image;
}

/* A pin keeps an image alive as a reference does, but does not count as a use. It is for a holder that wants to see
 * late names and then let go. Both accept NULL. */
struct image *image_pin(struct image *image);
void image_unpin(struct image *image);

/* False if only pins hold the image, so that no sample in memory has it and no name is on its way. */
static inline bool image_is_in_use(const struct image *image)
{
	return image->n_refs > 0;
}

/* For the holder of a reference: whether anyone else could still see a name that is given to the image. */
static inline bool image_is_shared(const struct image *image)
{
	return image->n_refs + image->n_pins > 1;
}

/* Appends a site, whatever addresses the image has, and even beyond SITES_MAX. It is for makers that find their sites
 * in a way of their own: by time, for instance, where several pieces of code have had one address. */
static inline int image_add_site(struct image *image, struct site site)
{
	return site_vec_push(&image->sites, site);
}

/* For other makers, the image has an index by address. This gives the frame of an address, whose site is added if the
 * index lacks it. The frame is MARK_UNKNOWN if there is no room. */
struct frame image_frame(struct image *image, uint64_t address);

/* Puts the sites from image_add_site() into the index. Of several with one address, the last counts. */
int image_index_sites(struct image *image);

/* NULL if the index lacks the address. */
const struct site *image_find_site(const struct image *image, uint64_t address);

/* Returns an id in the image's texts: 0 for "", and when the image has no room left. */
uint32_t image_add_text(struct image *image, const char *text);

/* Returns the place's index plus one, or 0 when the image has no room left. Equal places have one index. */
uint32_t image_add_place(struct image *image, struct place place);

/* Whether the site's name or place is still being looked up. */
static inline bool image_site_is_pending(const struct image *image, uint32_t site)
{
	return site >= image->first_pending_site;
}

/* The frame must have an image. A site moves when another is added. */
static inline struct site *frame_site(struct frame frame)
{
	return &frame.image->sites.items[frame.site];
}
