/* text: makes names that other users chose safe to show. */
#pragma once

#include <stddef.h>

#define TEXT_ESCAPED_SIZE(length) (4 * (length) + 1)

/* Copies `text` as valid UTF-8, with \xNN for each byte of a control character or a broken sequence. `out` has room for
 * TEXT_ESCAPED_SIZE(strlen(text)) bytes. Escaping twice changes nothing. */
void text_escape(const char *text, char *out);

/* The same, allocated. */
char *text_escaped(const char *text);

/* Selects UTF-8 for the C library's conversions, whatever the environment says. Call it first in main(). */
void text_setup(void);
