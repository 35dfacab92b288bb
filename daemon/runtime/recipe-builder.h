/* recipe-builder: what a runtime needs to write a recipe (recipe.h), and to check bytes against the copier's digests.
 */
#pragma once

#include "common/cursor.h"
#include "daemon/runtime/recipe.h"

/* It remembers failure, as a cursor does. Offsets may be from the process, so a recipe can fail to fit. */
struct recipe_builder {
	struct recipe recipe;
	unsigned n_words;
	bool failed;
};

/* Some fields of one object, which one read has brought into the words from `first_word` on. */
struct recipe_span {
	uint8_t first_word;
	uint32_t start; /* the offset of that word in the object */
};

void recipe_builder_init(struct recipe_builder *builder);

/* A word for the reads of a frame that none of them has yet. */
uint8_t recipe_new_word(struct recipe_builder *builder);

/* The first of so many in a row. */
uint8_t recipe_new_words(struct recipe_builder *builder, unsigned n);

static inline struct recipe_read field_read(uint8_t from, int64_t offset, uint8_t to)
{
	return (struct recipe_read){ .from = from, .offset = (int32_t)offset, .size = sizeof(uint64_t), .to = to };
}

/* It puts words[from] + offset into words[to], unless the former is 0. */
static inline struct recipe_read address_read(uint8_t from, int64_t offset, uint8_t to)
{
	return (struct recipe_read){ .from = from, .offset = (int32_t)offset, .to = to };
}

/* Of as many bytes as the low half of words[count] says. */
static inline struct recipe_read digest_read(uint8_t from, int64_t offset, uint8_t count, uint8_t to)
{
	struct recipe_read read = address_read(from, offset, to);

	read.size = count;
	read.digest_unit = 1;
	read.count_bits = 32;
	return read;
}

static inline struct recipe_read read_when(struct recipe_condition when, struct recipe_read read)
{
	read.when = when;
	return read;
}

void recipe_add_first_read(struct recipe_builder *builder, struct recipe_read read);
void recipe_add_frame_read(struct recipe_builder *builder, struct recipe_read read);

/* Fills in the offset, size and target of `read` so that it covers the words with these offsets, and adds it. */
struct recipe_span recipe_add_span(struct recipe_builder *builder, struct recipe_read read, const uint32_t *offsets,
				   size_t n_offsets);

static inline uint8_t span_word(struct recipe_span span, uint32_t offset)
{
	return (uint8_t)(span.first_word + (offset - span.start) / sizeof(uint64_t));
}

/* Where in its word a field begins that is smaller than a word. */
static inline uint8_t field_shift(uint32_t offset)
{
	return (uint8_t)(offset % sizeof(uint64_t) * 8);
}

/* What a digest's word becomes when the copier mixes these bytes into it. */
uint64_t recipe_digest(uint64_t digest, struct cursor bytes);
