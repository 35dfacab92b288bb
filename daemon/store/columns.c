#include "daemon/store/columns.h"

#include <zstd.h>
#include <zstd_errors.h>

#define BLOB_BYTES_MAX (1024 * MIB)
#define NUMBER_BYTES_MAX 10

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx);

void columns_clear(struct columns *columns)
{
	ARRAY_FOREACH(stream, columns->streams)
		byte_vec_done(stream);
}

void columns_done(struct columns *columns)
{
	columns_clear(columns);
	digest_hash_done(&columns->text_ids);
}

size_t columns_bytes(const struct columns *columns)
{
	size_t bytes = 0;

	ARRAY_FOREACH(stream, columns->streams)
		bytes += stream->n;
	return bytes;
}

/* Writes LEB128: the first byte to one stream, and any further ones to the other. */
static int put_number(struct byte_vec *first, struct byte_vec *rest, uint64_t value)
{
	struct byte_vec *stream = first;

	while (value >= 0x80) {
		if (byte_vec_push(stream, (char)(value | 0x80)) < 0)
			return -ENOMEM;
		value >>= 7;
		stream = rest;
	}
	return byte_vec_push(stream, (char)value);
}

/* Reads the rest of a number that begins with `byte`. */
static uint64_t take_number(struct cursor *rest, uint8_t byte)
{
	uint64_t value = byte & 0x7f;

	for (unsigned shift = 7; byte >= 0x80 && shift < 7 * NUMBER_BYTES_MAX; shift += 7) {
		byte = cursor_u8(rest);
		value |= (uint64_t)(byte & 0x7f) << shift;
	}
	return value;
}

void columns_put(struct columns *columns, unsigned column, uint64_t value)
{
	columns_note(columns, put_number(&columns->streams[2 * column], &columns->streams[2 * column + 1], value));
}

uint64_t column_read_rest(struct column_reader *reader, unsigned column, uint8_t first)
{
	struct cursor *rest = &reader->streams[2 * column + 1];
	uint64_t value = take_number(rest, first);

	if (rest->failed)
		column_reader_note(reader, -EBADMSG);
	return reader->error == 0 ? value : 0;
}

/* Zigzag encoding: the sign goes into the lowest bit, so that a small difference is a small number either way. */
void columns_put_difference(struct columns *columns, unsigned column, uint64_t value, uint64_t base)
{
	uint64_t difference = value - base;
	uint64_t sign_mask = -(difference >> 63);

	columns_put(columns, column, (difference << 1) ^ sign_mask);
}

uint64_t column_read_difference(struct column_reader *reader, unsigned column, uint64_t base)
{
	uint64_t zigzag = column_read(reader, column);
	uint64_t sign_mask = -(zigzag & 1);

	return base + ((zigzag >> 1) ^ sign_mask);
}

void columns_put_id(struct columns *columns, unsigned column, uint32_t id)
{
	columns_put(columns, column, id == 0 ? REFERENCE_NEW : id + 1);
}

bool columns_put_reference(struct columns *columns, unsigned column, uint32_t *id, uint32_t *n_defined)
{
	if (!id) {
		columns->failed = true;
		return false;
	}
	columns_put_id(columns, column, *id);
	if (*id != 0)
		return false;
	*n_defined += 1;
	*id = *n_defined;
	return true;
}

void columns_put_text(struct columns *columns, unsigned column, const char *text)
{
	uint32_t n_texts = columns->text_ids.n;
	size_t size = strlen(text) + 1;
	uint32_t *id;

	if (!*text) {
		columns_put(columns, column, REFERENCE_NONE);
		return;
	}
	id = digest_hash_ensure(&columns->text_ids, digest_of(text, size));
	if (columns_put_reference(columns, column, id, &n_texts))
		columns_note(columns, byte_vec_append(&columns->streams[COLUMN_STRINGS], text, size));
}

const char *column_read_text(struct column_reader *reader, unsigned column)
{
	struct cursor *strings = &reader->streams[COLUMN_STRINGS];
	uint32_t id = column_read_reference(reader, column, reader->texts.n);

	if (id == 0)
		return "";
	if (id > reader->texts.n) {
		column_reader_note(reader, text_vec_push(&reader->texts, cursor_string(strings)));
		if (strings->failed)
			column_reader_note(reader, -EBADMSG);
	}
	return reader->error == 0 ? reader->texts.items[id - 1] : "";
}

struct column_reader column_reader_over(const struct columns *columns)
{
	struct column_reader reader = {};

	for (size_t i = 0; i < ARRAY_SIZE(reader.streams); i++)
		reader.streams[i] = cursor_over(columns->streams[i].items, columns->streams[i].n);
	return reader;
}

void column_reader_done(struct column_reader *reader)
{
	text_vec_done(&reader->texts);
}

/* zstd has one code table for each of its blocks. Each stream ends a block, so that it gets a table of its own. */
static int compress(ZSTD_CCtx *context, const struct byte_vec *stream, ZSTD_EndDirective end, struct byte_vec *out)
{
	ZSTD_inBuffer input = { stream->items, stream->n, 0 };
	size_t n_left;

	do {
		ZSTD_outBuffer output;

		if (byte_vec_reserve(out, ZSTD_compressBound(stream->n)) < 0)
			return -ENOMEM;
		output = (ZSTD_outBuffer){ out->items, out->capacity, out->n };
		n_left = ZSTD_compressStream2(context, &output, &input, end);
		out->n = output.pos;
	} while (n_left > 0 && !ZSTD_isError(n_left));
	return n_left == 0 ? 0 : -ENOMEM;
}

/* A blob begins with the number of its streams and the size of each. */
static int put_sizes(const struct columns *columns, size_t n_streams, struct byte_vec *out)
{
	if (put_number(out, out, n_streams) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < n_streams; i++)
		if (put_number(out, out, columns->streams[i].n) < 0)
			return -ENOMEM;
	return 0;
}

/* Only a dictionary that turns over every few minutes gets so large, and the best level would be a tenth of its cost.
 */
static int level_for(enum packing packing, size_t n_bytes)
{
	if (packing == PACK_FAST)
		return 1;
	return n_bytes < 8 * MIB ? 8 : 2;
}

int columns_pack(const struct columns *columns, enum packing packing, struct byte_vec *out)
{
	_cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *context = NULL;
	_cleanup_(byte_vec_done) struct byte_vec sizes = {};
	size_t n_streams = ARRAY_SIZE(columns->streams);
	int r;

	if (columns->failed)
		return -ENOMEM;
	while (n_streams > 0 && columns->streams[n_streams - 1].n == 0)
		n_streams--;
	if (n_streams == 0)
		return 0;
	r = put_sizes(columns, n_streams, &sizes);
	if (r < 0)
		return r;
	context = ZSTD_createCCtx();
	if (!context)
		return -ENOMEM;

	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
	ZSTD_CCtx_setPledgedSrcSize(context, sizes.n + columns_bytes(columns));
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level_for(packing, columns_bytes(columns)));
	/* Among numbers, a short match is chance, and costs more than it saves. */
	ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, packing == PACK_TIGHT ? 5 : 7);
	/* Command lines recur from far back, as in a repeated build. The level's own hash table takes much more memory,
	 * and finds hardly more. */
	if (packing == PACK_TIGHT) {
		ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, 22);
		ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, 18);
	}

	r = compress(context, &sizes, ZSTD_e_flush, out);
	if (r < 0)
		return r;
	for (size_t i = 0; i < n_streams; i++) {
		r = compress(context, &columns->streams[i], i + 1 < n_streams ? ZSTD_e_flush : ZSTD_e_end, out);
		if (r < 0)
			return r;
	}
	return 0;
}

/* The size that a frame states may be damaged, so the buffer grows towards it only as far as the contents need. Damage
 * would otherwise look like a lack of memory. */
static int decompress(struct cursor blob, size_t size, struct byte_vec *plain)
{
	plain->n = 0;
	for (size_t room = MIN(size, 16 * blob.left + MIB);; room = MIN(size, 8 * room)) {
		size_t result;

		if (byte_vec_reserve(plain, room) < 0)
			return -ENOMEM;
		result = ZSTD_decompress(plain->items, room, blob.at, blob.left);
		if (result == size)
			return 0;
		if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
			return -ENOMEM;
		if (ZSTD_getErrorCode(result) != ZSTD_error_dstSize_tooSmall || room == size)
			return -EBADMSG;
	}
}

static int find_streams(struct cursor blob, struct byte_vec *plain, struct column_reader *reader)
{
	unsigned long long size = ZSTD_getFrameContentSize(blob.at, blob.left);
	uint64_t sizes[ARRAY_SIZE(reader->streams)], n_streams;
	struct cursor rest;
	int r;

	if (size == 0 || size > BLOB_BYTES_MAX)
		return -EBADMSG;
	r = decompress(blob, size, plain);
	if (r < 0)
		return r;

	rest = cursor_over(plain->items, size);
	n_streams = take_number(&rest, cursor_u8(&rest));
	if (n_streams > ARRAY_SIZE(sizes))
		return -EBADMSG;
	for (size_t i = 0; i < n_streams; i++)
		sizes[i] = take_number(&rest, cursor_u8(&rest));
	for (size_t i = 0; i < n_streams; i++)
		reader->streams[i] = cursor_take(&rest, sizes[i]);
	return rest.failed || rest.left > 0 ? -EBADMSG : 0;
}

struct column_reader column_reader_unpack(struct cursor blob, struct byte_vec *buffer)
{
	struct column_reader reader = {};
	int r = blob.left > 0 ? find_streams(blob, buffer, &reader) : 0;

	return r < 0 ? (struct column_reader){ .error = r } : reader;
}

int columns_unpack(struct cursor blob, struct columns *columns)
{
	_cleanup_(byte_vec_done) struct byte_vec buffer = {};
	struct column_reader reader = column_reader_unpack(blob, &buffer);

	for (size_t i = 0; i < ARRAY_SIZE(reader.streams); i++)
		if (byte_vec_append(&columns->streams[i], (const char *)reader.streams[i].at, reader.streams[i].left) <
		    0)
			return -ENOMEM;
	return reader.error;
}
