/* frame-table: turns the sites of images into a profile's frames, functions and images, each once.
 * Zeroed apart from its first two members to begin with. */
#pragma once

#include "common/profile.h"
#include "daemon/image/image.h"

struct image_frames {
	const struct image *image; /* NULL for the marks */
	uint32_t profile_image;    /* plus one */
	uint32_t *frames;          /* for each site, the profile's frame plus one */
	struct index_hash by_function, by_inlined;
};

DEFINE_VEC(image_frames_vec, struct image_frames);

struct frame_table {
	struct profile *profile;
	bool with_addresses; /* or else one frame stands for a whole function */
	struct image_frames_vec images;
	struct index_hash image_indexes;
};

void frame_table_done(struct frame_table *table);

/* The image must gain no sites afterwards. */
int frame_table_add_image(struct frame_table *table, const struct image *image, uint32_t *ret_index);

/* Gives the innermost of the site's frames. */
int frame_table_translate(struct frame_table *table, uint32_t image_index, uint32_t site, uint32_t *ret_frame);
