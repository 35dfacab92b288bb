/* columns: what every stored blob is made of: numbers and texts in columns, so that like compresses with like.
 * Columns that were written one after the other can be joined, and then read as if they had been written at once. */
#pragma once

#include "common/cursor.h"
#include "common/hash.h"
#include "common/vec.h"

#define COLUMNS_MAX 12

/* It holds the texts themselves, in every kind of blob that has any. */
#define COLUMN_STRINGS 0

/* What a reference to something in a dictionary holds, unless it holds the thing's id plus one. Ids begin at 1. */
enum {
	REFERENCE_NONE,
	REFERENCE_NEW, /* its definition follows, and it takes the next id */
};

/* Zeroed, they are empty. A failed allocation is remembered. */
struct columns {
	/* Two for each column: the numbers' first bytes, and their further ones. */
	struct byte_vec streams[2 * COLUMNS_MAX];
	struct digest_hash text_ids;
	bool failed;
};

void columns_done(struct columns *columns);

/* Empties them, but texts that have been written stay known. */
void columns_clear(struct columns *columns);

size_t columns_bytes(const struct columns *columns);

void columns_put(struct columns *columns, unsigned column, uint64_t value);
void columns_put_difference(struct columns *columns, unsigned column, uint64_t value, uint64_t base);
void columns_put_text(struct columns *columns, unsigned column, const char *text);

/* Writes a reference to `*id`. If that is 0 it gets the next id, and the result is true: the definition is due. */
bool columns_put_reference(struct columns *columns, unsigned column, uint32_t *id, uint32_t *n_defined);

enum packing {
	PACK_FAST,
	PACK_TIGHT
};

/* Appends one zstd frame with a checksum, or nothing if the columns are empty. */
int columns_pack(const struct columns *columns, enum packing packing, struct byte_vec *out);

/* Appends to each column. -EBADMSG if the blob is damaged. */
int columns_unpack(struct cursor blob, struct columns *columns);

DEFINE_VEC(text_vec, const char *);

/* Like a cursor, it remembers failure. */
struct column_reader {
	struct cursor streams[2 * COLUMNS_MAX];
	struct text_vec texts;
	int error;
};

struct column_reader column_reader_over(const struct columns *columns);
void column_reader_done(struct column_reader *reader);

uint64_t column_read_rest(struct column_reader *reader, unsigned column, uint8_t first);

static inline uint64_t column_read(struct column_reader *reader, unsigned column)
{
	struct cursor *stream = &reader->streams[2 * column];
	uint8_t first;

	if (stream->left == 0) {
		reader->error = reader->error ?: -EBADMSG;
		return 0;
	}
	stream->left--;
	first = *stream->at++;
	return first < 0x80 ? first : column_read_rest(reader, column, first);
}

/* 0 and a failure unless the value is below the limit. */
static inline uint32_t column_check(struct column_reader *reader, uint64_t value, uint64_t limit)
{
	if (value < limit)
		return (uint32_t)value;
	reader->error = reader->error ?: -EBADMSG;
	return 0;
}

static inline uint32_t column_read_below(struct column_reader *reader, unsigned column, uint64_t limit)
{
	return column_check(reader, column_read(reader, column), limit);
}

static inline bool column_has_more(const struct column_reader *reader, unsigned column)
{
	return reader->error == 0 && reader->streams[2 * column].left > 0;
}

uint64_t column_read_difference(struct column_reader *reader, unsigned column, uint64_t base);

/* It points into the columns. */
const char *column_read_text(struct column_reader *reader, unsigned column);

/* An id, which is `n_defined` + 1 if the definition follows, or 0 for none. */
static inline uint32_t column_read_reference(struct column_reader *reader, unsigned column, size_t n_defined)
{
	uint32_t reference = column_read_below(reader, column, n_defined + 2);

	return reference == REFERENCE_NEW ? (uint32_t)n_defined + 1 : reference - (reference != REFERENCE_NONE);
}

/* Notes the result of an allocation, and says whether all is well. */
static inline bool column_reader_note(struct column_reader *reader, int r)
{
	reader->error = reader->error ?: r;
	return reader->error == 0;
}
