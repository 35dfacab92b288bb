/* late-names: names and lines from debug files that turned up after their code was stored.
 * They are kept for each build and path, beside the dictionaries, and laid over an image when a query reads it. */
#pragma once

#include "daemon/store/database/store.h"

/* For selecting a build from its table. */
#define BUILD_FIELDS "path, build_id, link, checksum"
#define N_BUILD_FIELDS 4

/* An image without sites. NULL without memory. */
struct image *late_names_new_image(sqlite3_stmt *row);

bool images_are_one_build(const struct image *a, const struct image *b);

/* Of all the image's sites. */
int late_names_pack(struct image *image, struct byte_vec *out);

/* Appends the image. */
int late_names_unpack(struct cursor blob, struct image_vec *out);

/* Zeroed apart from the store to begin with. */
struct late_names {
	struct sql *store;
	struct segment read;   /* only its images */
	struct index_hash ids; /* by the build's row */
};

void late_names_done(struct late_names *names);

/* NULL if there are none for the image's build. Damaged ones count as none, and any other failure is the store's. */
const struct image *late_names_find(struct late_names *names, const struct image *image);

/* The site of `late` that says more about this one, or NULL. */
const struct site *late_names_improve(const struct image *late, const struct site *site);
