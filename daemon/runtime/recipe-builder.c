#include "daemon/runtime/recipe-builder.h"

void recipe_builder_init(struct recipe_builder *builder)
{
	*builder = (struct recipe_builder){ .n_words = RECIPE_FRAME_WORDS };
}

uint8_t recipe_new_words(struct recipe_builder *builder, unsigned n)
{
	unsigned first = builder->n_words;

	if (n > RECIPE_WORDS - first) {
		builder->failed = true;
		return WORD_ZERO;
	}
	builder->n_words += n;
	return (uint8_t)first;
}

uint8_t recipe_new_word(struct recipe_builder *builder)
{
	return recipe_new_words(builder, 1);
}

void recipe_add_first_read(struct recipe_builder *builder, struct recipe_read read)
{
	struct recipe *recipe = &builder->recipe;

	assert(recipe->n_first_reads < RECIPE_FIRST_READS_MAX);
	recipe->first_reads[recipe->n_first_reads++] = read;
}

void recipe_add_frame_read(struct recipe_builder *builder, struct recipe_read read)
{
	struct recipe *recipe = &builder->recipe;

	assert(recipe->n_frame_reads < RECIPE_FRAME_READS_MAX);
	recipe->frame_reads[recipe->n_frame_reads++] = read;
}

struct recipe_span recipe_add_span(struct recipe_builder *builder, struct recipe_read read, const uint32_t *offsets,
				   size_t n_offsets)
{
	uint32_t first = UINT32_MAX, last = 0, n_words;

	for (size_t i = 0; i < n_offsets; i++) {
		first = MIN(first, offsets[i] / (uint32_t)sizeof(uint64_t));
		last = MAX(last, offsets[i] / (uint32_t)sizeof(uint64_t));
	}
	n_words = last - first + 1;
	if (n_words > RECIPE_READ_SIZE_MAX / sizeof(uint64_t)) {
		builder->failed = true;
		return (struct recipe_span){};
	}
	read.offset = (int32_t)(first * sizeof(uint64_t));
	read.size = (uint8_t)(n_words * sizeof(uint64_t));
	read.to = recipe_new_words(builder, n_words);
	recipe_add_frame_read(builder, read);
	return (struct recipe_span){ .first_word = read.to, .start = (uint32_t)read.offset };
}

uint64_t recipe_digest(uint64_t digest, struct cursor bytes)
{
	digest = recipe_digest_step(digest, bytes.left);
	if (bytes.left > RECIPE_DIGEST_SIZE_MAX)
		cursor_take(&bytes, bytes.left - RECIPE_DIGEST_SIZE_MAX);
	while (bytes.left > 0) {
		uint64_t word = 0;

		cursor_copy(&bytes, &word, MIN(bytes.left, sizeof(word)));
		digest = recipe_digest_step(digest, word);
	}
	return digest;
}
