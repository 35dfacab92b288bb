/* debug-clues: what an ELF file says about where its separate debug file is: its build id and its .gnu_debuglink.
 * They are stored with history, so that a debug file that turns up later can still name old samples. */
#pragma once

#include "daemon/code/build-id.h"

struct debug_clues {
	struct build_id build_id;
	char link[111];    /* a file name, or empty; not always terminated */
	uint32_t checksum; /* of the file that the link names */
};

struct debug_link {
	char text[sizeof(((struct debug_clues *)NULL)->link)];
};

/* The link as a terminated string. */
static inline struct debug_link debug_link_of(const struct debug_clues *clues)
{
	struct debug_link link;

	STRING_SET(link.text, clues->link);
	return link;
}
