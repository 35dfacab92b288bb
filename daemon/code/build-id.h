/* build-id: the GNU build id of an ELF file, by which its separate debug file is found.
 * Whoever links a file can give it any id, so an id is never what tells two files apart. */
#pragma once

#include "common/macro.h"

#define BUILD_ID_MAX 20

struct build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
	char text[2 * BUILD_ID_MAX + 1];
};

static inline struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text hex = {};

	for (size_t i = 0; i < MIN(id->size, sizeof(id->bytes)); i++)
		sprintf(hex.text + 2 * i, "%02x", id->bytes[i]);
	return hex;
}
