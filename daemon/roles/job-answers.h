/* job-answers: takes what a symbol worker has found about some sites into their image. protocol.h describes the
 * answers. A worker reads hostile files, so its answers are not trusted. A second answer about a site only
 * ever adds. */
#pragma once

#include "common/cursor.h"
#include "daemon/code/image.h"

/* For what follows the summary in an answer to JOB_NAME. */
void image_take_names(struct image *image, struct site *sites, size_t n_sites, struct cursor answer);

/* For an answer to JOB_LOCATE. */
void image_take_places(struct image *image, struct site *sites, size_t n_sites, struct cursor answer);
