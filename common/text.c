#include "common/text.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "common/macro.h"

#define UNICODE_MAX 0x10ffff

void text_setup(void)
{
	setlocale(LC_CTYPE, "C.UTF-8");
}

/* These would reverse the rest of a line. */
static bool overrides_direction(wchar_t character)
{
	return (character >= 0x202a && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

/* The length of the character at `text` if it may be shown, else 0. */
static size_t printable_length(const char *text)
{
	mbstate_t state = {};
	wchar_t character;
	size_t length;

	if (*text >= ' ' && *text <= '~')
		return 1;
	length = mbrtowc(&character, text, strnlen(text, 4), &state);
	if (length > 4 || character > UNICODE_MAX)
		return 0;
	return iswcntrl((wint_t)character) || overrides_direction(character) ? 0 : length;
}

void text_escape(const char *text, char *out)
{
	while (*text) {
		size_t length = printable_length(text);

		if (length == 0)
			out += sprintf(out, "\\x%02x", (unsigned char)*text++);
		while (length-- > 0)
			*out++ = *text++;
	}
	*out = '\0';
}

char *text_escaped(const char *text)
{
	char *escaped = malloc(TEXT_ESCAPED_SIZE(strlen(text)));

	if (escaped)
		text_escape(text, escaped);
	return escaped;
}
