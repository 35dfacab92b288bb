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

/* LEB128. */
static int put_number(struct byte_vec *first, struct byte_vec *rest, uint64_t value)
{
	int r = 0;

	for (; value >= 0x80; value >>= 7, first = rest)
		r = r ?: byte_vec_push(first, (char)(value | 0x80));
	return r ?: byte_vec_push(first, (char)value);
}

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
	columns->failed |= put_number(&columns->streams[2 * column], &columns->streams[2 * column + 1], value) < 0;
}

uint64_t column_read_rest(struct column_reader *reader, unsigned column, uint8_t first)
{
	struct cursor *rest = &reader->streams[2 * column + 1];
	uint64_t value = take_number(rest, first);

	return column_reader_note(reader, rest->failed ? -EBADMSG : 0) ? value : 0;
}

/* The sign goes into the lowest bit. */
void columns_put_difference(struct columns *columns, unsigned column, uint64_t value, uint64_t base)
{
	columns_put(columns, column, (value - base) << 1 ^ -((value - base) >> 63));
}

uint64_t column_read_difference(struct column_reader *reader, unsigned column, uint64_t base)
{
	uint64_t folded = column_read(reader, column);

	return base + (folded >> 1 ^ -(folded & 1));
}

bool columns_put_reference(struct columns *columns, unsigned column, uint32_t *id, uint32_t *n_defined)
{
	columns->failed |= !id;
	if (!id)
		return false;
	columns_put(columns, column, *id == 0 ? REFERENCE_NEW : *id + 1);
	if (*id != 0)
		return false;
	*id = ++*n_defined;
	return true;
}

void columns_put_text(struct columns *columns, unsigned column, const char *text)
{
	uint32_t n_texts = columns->text_ids.n;
	size_t size = strlen(text) + 1;

	if (!*text)
		columns_put(columns, column, REFERENCE_NONE);
	else if (columns_put_reference(columns, column, digest_hash_ensure(&columns->text_ids, digest_of(text, size)),
				       &n_texts))
		columns->failed |= byte_vec_append(&columns->streams[COLUMN_STRINGS], text, size) < 0;
}

const char *column_read_text(struct column_reader *reader, unsigned column)
{
	struct cursor *strings = &reader->streams[COLUMN_STRINGS];
	uint32_t id = column_read_reference(reader, column, reader->texts.n);

	if (id > reader->texts.n)
		column_reader_note(reader, text_vec_push(&reader->texts, cursor_string(strings)));
	return id > 0 && column_reader_note(reader, strings->failed ? -EBADMSG : 0) ? reader->texts.items[id - 1] : "";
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

/* zstd has one code table for each of its blocks, so each stream ends one. */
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

int columns_pack(const struct columns *columns, enum packing packing, struct byte_vec *out)
{
	_cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *context = NULL;
	_cleanup_(byte_vec_done) struct byte_vec sizes = {};
	size_t n_streams = ARRAY_SIZE(columns->streams);
	int r = columns->failed ? -ENOMEM : 0;

	while (n_streams > 0 && columns->streams[n_streams - 1].n == 0)
		n_streams--;
	if (r < 0 || n_streams == 0)
		return r;
	r = put_number(&sizes, &sizes, n_streams);
	for (size_t i = 0; i < n_streams; i++)
		r = r ?: put_number(&sizes, &sizes, columns->streams[i].n);
	context = ZSTD_createCCtx();
	if (r < 0 || !context)
		return -ENOMEM;

	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
	ZSTD_CCtx_setPledgedSrcSize(context, sizes.n + columns_bytes(columns));
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, packing == PACK_TIGHT ? 8 : 1);
	/* Among numbers, a short match is chance, and costs more than it saves. */
	ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, packing == PACK_TIGHT ? 5 : 7);
	r = compress(context, &sizes, ZSTD_e_flush, out);
	for (size_t i = 0; i < n_streams; i++)
		r = r ?: compress(context, &columns->streams[i], i + 1 < n_streams ? ZSTD_e_flush : ZSTD_e_end, out);
	return r;
}

/* The size that a frame states may be damaged, so the buffer grows towards it only as far as the contents need. Damage
 * would otherwise look like a lack of memory. */
static int decompress(struct cursor blob, size_t size, char **ret)
{
	for (size_t room = MIN(size, 16 * blob.left + MIB);; room = MIN(size, 8 * room)) {
		_cleanup_free_ char *plain = malloc(room);
		size_t result;

		if (!plain)
			return -ENOMEM;
		result = ZSTD_decompress(plain, room, blob.at, blob.left);
		if (result == size) {
			*ret = TAKE_PTR(plain);
			return 0;
		}
		if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
			return -ENOMEM;
		if (ZSTD_getErrorCode(result) != ZSTD_error_dstSize_tooSmall || room == size)
			return -EBADMSG;
	}
}

int columns_unpack(struct cursor blob, struct columns *columns)
{
	unsigned long long size = ZSTD_getFrameContentSize(blob.at, blob.left);
	uint64_t sizes[ARRAY_SIZE(columns->streams)], n_streams;
	_cleanup_free_ char *plain = NULL;
	struct cursor rest;
	int r;

	if (blob.left == 0)
		return 0;
	if (size == 0 || size > BLOB_BYTES_MAX)
		return -EBADMSG;
	r = decompress(blob, size, &plain);
	if (r < 0)
		return r;

	rest = cursor_over(plain, size);
	n_streams = take_number(&rest, cursor_u8(&rest));
	if (n_streams > ARRAY_SIZE(sizes))
		return -EBADMSG;
	for (size_t i = 0; i < n_streams; i++)
		sizes[i] = take_number(&rest, cursor_u8(&rest));
	for (size_t i = 0; i < n_streams; i++) {
		struct cursor stream = cursor_take(&rest, sizes[i]);

		if (byte_vec_append(&columns->streams[i], (const char *)stream.at, stream.left) < 0)
			return -ENOMEM;
	}
	return rest.failed || rest.left > 0 ? -EBADMSG : 0;
}
