#include "common/macro.h"

/* It is not inline, since gcc at -O1 then takes strnlen()'s bound for a read beyond a shorter literal. */
void string_set(char *array, size_t size, const char *text)
{
	size_t length = strnlen(text, size - 1);

	memmove(array, text, length);
	memset(array + length, 0, size - length);
}
