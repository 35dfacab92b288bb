#include "client/terminal/text-width.h"

#include <wchar.h>

#define ELLIPSIS "..."

size_t text_head(const char *text, size_t limit, size_t *ret_size)
{
	size_t width = 0, size = 0;

	for (;;) {
		wchar_t character;
		int length = mbtowc(&character, text + size, MB_CUR_MAX);
		size_t character_width;

		if (length <= 0)
			break;
		character_width = (size_t)abs(wcwidth(character));
		if (width + character_width > limit)
			break;
		width += character_width;
		size += (size_t)length;
	}
	*ret_size = size;
	return width;
}

size_t text_width(const char *text)
{
	size_t size;

	return text_head(text, SIZE_MAX, &size);
}

size_t text_print_cut(const char *text, size_t width, FILE *out)
{
	size_t full_width = text_width(text), head_size, head_width, room;
	const char *tail = text;

	if (full_width <= width) {
		fputs(text, out);
		return full_width;
	}
	if (width <= strlen(ELLIPSIS))
		return (size_t)fprintf(out, "%.*s", (int)width, ELLIPSIS);
	room = width - strlen(ELLIPSIS);
	head_width = text_head(text, room / 2, &head_size);
	/* A wide character may straddle the place where the tail should begin. */
	for (size_t skipped = full_width - (room - head_width), size; text_width(tail) > room - head_width; skipped++) {
		text_head(text, skipped, &size);
		tail = text + size;
	}
	fprintf(out, "%.*s" ELLIPSIS "%s", (int)head_size, text, tail);
	return head_width + strlen(ELLIPSIS) + text_width(tail);
}
