#include "daemon/runtime/function-texts.h"

uint32_t function_texts_add(struct function_texts *table, const char *name, const char *file)
{
	struct named_function function = {
		.key = hash_text(name, hash_text(file, 0)),
		.start = (uint32_t)table->texts.n,
		.size = (uint32_t)(strlen(name) + strlen(file) + 2),
	};
	uint32_t *id = index_hash_ensure(&table->ids, function.key);

	if (!id)
		return NO_FUNCTION;
	if (*id != 0)
		return *id - 1;
	if (byte_vec_append(&table->texts, name, strlen(name) + 1) < 0 ||
	    byte_vec_append(&table->texts, file, strlen(file) + 1) < 0 ||
	    named_function_vec_push(&table->functions, function) < 0)
		return NO_FUNCTION;
	*id = (uint32_t)table->functions.n;
	return *id - 1;
}

size_t function_texts_bytes(const struct function_texts *table)
{
	return table->functions.n * sizeof(struct named_function) + index_hash_bytes(&table->ids) + table->texts.n;
}

void function_texts_done(struct function_texts *table)
{
	named_function_vec_done(&table->functions);
	index_hash_done(&table->ids);
	byte_vec_done(&table->texts);
}
