/* catalog-answers: takes what the workers have found about sites into their image. A second answer about a site only
 * ever adds. */
#pragma once

#include "daemon/code/image.h"

/* The answer is as namer.h describes, after its summary. */
void image_take_names(struct image *image, struct site *sites, size_t n_sites, struct cursor answer);

/* The answer is as locator.h describes. */
void image_take_places(struct image *image, struct site *sites, size_t n_sites, struct cursor answer);
