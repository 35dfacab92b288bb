#include "daemon/roles/answer-texts.h"

#include "daemon/symbols/elf/demangle.h"

static int put(struct index_hash *indexes, const char *text, bool is_symbol, struct byte_vec *out)
{
	const uint32_t *known = index_hash_get(indexes, (uintptr_t)text);
	_cleanup_free_ char *shown = NULL;

	if (known)
		return answer_put_u32(*known, out);
	shown = is_symbol ? demangle(text ?: "") : strndup(text ?: "", PATH_MAX);
	if (!shown)
		return -ENOMEM;
	return answer_put_u32(indexes->n, out) ?: index_hash_put(indexes, (uintptr_t)text, indexes->n) ?: byte_vec_append(out, shown, strlen(shown) + 1);
}

int answer_put_text(struct index_hash *indexes, const char *text, struct byte_vec *out)
{
	return put(indexes, text, false, out);
}

int answer_put_symbol(struct index_hash *indexes, const char *symbol, struct byte_vec *out)
{
	return put(indexes, symbol, true, out);
}

uint32_t answer_take_text(struct u32_vec *ids, struct cursor *answer, struct image *image)
{
	uint32_t index = cursor_u32(answer);

	if (index == ids->n && !answer->failed)
		(void)u32_vec_push(ids, image_add_text(image, cursor_string(answer)));
	answer->failed |= index >= ids->n;
	return answer->failed ? 0 : ids->items[index];
}
