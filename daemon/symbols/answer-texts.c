#include "daemon/symbols/answer-texts.h"

#include "daemon/symbols/elf/demangle.h"

static int put(struct index_hash *indexes, const char *text, bool is_symbol, struct byte_vec *out)
{
	const uint32_t *known = index_hash_get(indexes, (uintptr_t)text);
	uint32_t index = indexes->n;
	_cleanup_free_ char *shown = NULL;

	if (known)
		return answer_put_u32(*known, out);
	if (index_hash_put(indexes, (uintptr_t)text, index) < 0)
		return -ENOMEM;

	if (!text)
		text = "";
	shown = is_symbol ? demangle(text) : strndup(text, PATH_MAX);
	if (!shown || answer_put_u32(index, out) < 0)
		return -ENOMEM;
	return byte_vec_append(out, shown, strlen(shown) + 1);
}

int answer_put_text(struct index_hash *indexes, const char *text, struct byte_vec *out)
{
	return put(indexes, text, false, out);
}

int answer_put_symbol(struct index_hash *indexes, const char *symbol, struct byte_vec *out)
{
	return put(indexes, symbol, true, out);
}
