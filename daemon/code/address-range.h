/* address-range: the addresses from `start` up to, but not including, `end`. */
#pragma once

#include "common/vec.h"

struct address_range {
	uint64_t start, end;
};

DEFINE_VEC(range_vec, struct address_range);

static inline bool range_has(struct address_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}
