/* frame-table: turns the sites of images into a profile's frames, functions and images, each once.
 * Zeroed apart from its first three members to begin with. */
#pragma once

#include "common/profile.h"
#include "daemon/store/database/late-names.h"

struct image_frames {
	const struct image *image; /* NULL for the marks */
	uint32_t profile_image;    /* plus one */
	uint32_t late_id;          /* of the image that has its late names, or 0 */
	uint32_t *frames;          /* for each site, the profile's frame plus one */
	struct index_hash by_function, by_inlined;
};

DEFINE_VEC(image_frames_vec, struct image_frames);

struct frame_table {
	struct profile *profile;

	uint32_t hidden_kernel;               /* that frame plus one, once there is one */
	bool with_addresses;                  /* or else one frame stands for a whole function */
	struct late_names *late_names;        /* NULL if there are none */
	uint32_t wait_frames[N_WAIT_REASONS]; /* plus one, once there is one */
	struct image_frames_vec images;
	struct index_hash image_ids;
	struct digest_hash frame_ids; /* plus one */
};

void frame_table_done(struct frame_table *table);

/* Before images are freed. Their frames stay, and are shared with equal ones that come later. */
void frame_table_forget_images(struct frame_table *table);

/* Returns its id, or 0 without memory. The image must gain no sites afterwards. */
uint32_t frame_table_add_image(struct frame_table *table, const struct image *image);

/* For a language's function that is inlined or has others inlined, and is a frame like any other. Returns the frame
 * plus one, or 0 without memory. */
uint32_t frame_table_add_call(struct frame_table *table, uint32_t image_id, struct place place);

/* Gives the innermost of the site's frames. */
int frame_table_translate(struct frame_table *table, uint32_t image_id, uint32_t site, uint32_t *ret_frame);

/* The frame that stands for all of the kernel, with no name or address of its own. */
int frame_table_hide_kernel(struct frame_table *table, uint32_t *ret_frame);

/* Sees to it that `wait_frames` has the reason's. */
int frame_table_add_wait(struct frame_table *table, enum wait_reason reason);
