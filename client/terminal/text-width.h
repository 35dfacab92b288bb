/* text-width: measures and cuts UTF-8 by the columns that it takes on a terminal. */
#pragma once

#include "common/macro.h"

size_t text_width(const char *text);

/* The width of the longest beginning that fits in `limit`, and its size in bytes. */
size_t text_head(const char *text, size_t limit, size_t *ret_size);

/* Long names tend to differ at their ends, so the cut is in the middle. Returns the columns used. */
size_t text_print_cut(const char *text, size_t width, FILE *out);
