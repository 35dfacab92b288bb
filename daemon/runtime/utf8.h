/* utf8: for names that a runtime keeps in wider characters. The C library's converters go by the locale, and the reader
 * cannot load one. */
#pragma once

#include "common/macro.h"

/* Returns the number of bytes, which is at most 4. */
static inline size_t encode_utf8(uint32_t character, char *out)
{
	static const uint8_t leads[] = { 0x00, 0xc0, 0xe0, 0xf0 };
	size_t n_more = (size_t)(character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

	out[0] = (char)(leads[n_more] | character >> 6 * n_more);
	for (size_t i = 1; i <= n_more; i++)
		out[i] = (char)(0x80 | (character >> 6 * (n_more - i) & 0x3f));
	return n_more + 1;
}
