/* words: reads words and numbers from the front of a text that a person typed.
 * Each function moves the text past what it read, and leaves it alone if it returns false. */
#pragma once

#include <ctype.h>
#include <strings.h>

#include "common/macro.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static inline const char *skip_blanks(const char *text)
{
	return text + strspn(text, " ");
}

/* The next word, in any case, if it is one of the choices, which spaces separate. Blanks after it go too. */
static inline bool take_word(const char **text, const char *choices)
{
	size_t length = strspn(*text, LETTERS);

	for (const char *choice = choices; length > 0 && *choice; choice = skip_blanks(choice + strcspn(choice, " ")))
		if (strcspn(choice, " ") == length && strncasecmp(*text, choice, length) == 0) {
			*text = skip_blanks(*text + length);
			return true;
		}
	return false;
}

/* The next character, if it is one of the choices. */
static inline bool take_char(const char **text, const char *choices)
{
	if (!**text || !strchr(choices, **text))
		return false;
	++*text;
	return true;
}

/* The digits after a point or a comma, or 0. strtod() would also take signs, exponents and "inf". */
static inline double take_fraction(const char **text)
{
	double fraction = 0, place = 1;

	if ((**text == '.' || **text == ',') && isdigit((unsigned char)(*text)[1]))
		for (++*text; isdigit((unsigned char)**text); ++*text) {
			place /= 10;
			fraction += (**text - '0') * place;
		}
	return fraction;
}
