#include "daemon/symbols/answer-texts.h"

int answer_put_known(struct index_hash *indexes, const void *key, struct byte_vec *out)
{
	const uint32_t *known = index_hash_get(indexes, (uintptr_t)key);
	uint32_t index = known ? *known : (uint32_t)indexes->n;
	bool is_known = known != NULL;

	if ((!is_known && index_hash_put(indexes, (uintptr_t)key, index) < 0) || answer_put_u32(index, out) < 0)
		return -ENOMEM;
	return is_known;
}

int answer_put_made(char *text, struct byte_vec *out)
{
	int r = text ? byte_vec_append(out, text, strlen(text) + 1) : -ENOMEM;

	free(text);
	return r;
}

int answer_put_text(struct index_hash *indexes, const char *text, struct byte_vec *out)
{
	int r = answer_put_known(indexes, text, out);

	if (r != 0)
		return MIN(r, 0);
	return answer_put_made(strndup(text ?: "", PATH_MAX), out);
}
