/* sort: orders items by the 64-bit number that each begins with. It is stable, and several times faster than qsort() on
 * symbol tables and record indexes. */
#pragma once

#include "common/macro.h"

int sort_by_key(void *items, size_t n, size_t item_size);

#define VEC_SORT_BY_KEY(vec) sort_by_key((vec)->items, (vec)->n, sizeof(*(vec)->items))
