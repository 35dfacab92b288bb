/* The three encodings of a CPython code object's lines. CPython describes them in Objects/lnotab_notes.txt, and from
 * 3.11 in Objects/locations.md or InternalDocs/code_objects.md. */

#include "daemon/runtime/cpython.h"

#define NO_LINE 0
#define NO_LINE_CHANGE_3_10 (-128)

/* An entry's code, from 3.11. The lower ones keep the line, and have one byte of columns. */
enum {
	CODE_ONE_LINE = 10, /* and the next two: the line grows by the difference, and two bytes of columns follow */
	CODE_NO_COLUMNS = 13,
	CODE_LONG,
	CODE_NO_LOCATION,
};

#define ENTRY_START 0x80
#define CODE_UNIT_SIZE 2

struct decoder {
	struct cursor table;
	uint32_t end, line; /* they may wrap in a forged table, which only gives it nonsense lines */
	struct line_range_vec *out;
};

static int add_range(struct decoder *decoder, uint32_t size, uint32_t line)
{
	struct line_range_vec *out = decoder->out;

	if (size == 0)
		return 0;
	decoder->end += size;
	if (out->n > 0 && VEC_LAST(out).line == line) {
		VEC_LAST(out).end = decoder->end;
		return 0;
	}
	if (out->n == LINE_RANGES_MAX)
		return -E2BIG;
	return line_range_vec_push(out, (struct line_range){ .end = decoder->end, .line = line });
}

/* A pair says after how many bytes the line changes, and by how much. The last line lasts to the end. */
static int decode_3_9(struct decoder *decoder)
{
	while (decoder->table.left >= 2) {
		int r = add_range(decoder, cursor_u8(&decoder->table), decoder->line);

		if (r < 0)
			return r;
		decoder->line += (uint32_t)(int8_t)cursor_u8(&decoder->table);
	}
	return add_range(decoder, INT32_MAX - decoder->end, decoder->line);
}

/* A pair says how many bytes a range has, and how its line differs from the last. */
static int decode_3_10(struct decoder *decoder)
{
	while (decoder->table.left >= 2) {
		uint8_t size = cursor_u8(&decoder->table);
		int8_t change = (int8_t)cursor_u8(&decoder->table);
		int r;

		if (change != NO_LINE_CHANGE_3_10)
			decoder->line += (uint32_t)change;
		r = add_range(decoder, size, change == NO_LINE_CHANGE_3_10 ? NO_LINE : decoder->line);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Six bits in each byte, lowest first, and a seventh that says that more follow. The lowest bit is the sign. */
static uint32_t read_signed_varint(struct cursor *table)
{
	uint32_t value = 0;
	uint8_t byte = 0x40;

	for (unsigned shift = 0; (byte & 0x40) && shift < 32; shift += 6) {
		byte = cursor_u8(table);
		value |= (uint32_t)(byte & 0x3f) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only an entry's first byte has its top bit set, so the columns need not be read. */
static int decode_3_11(struct decoder *decoder)
{
	while (decoder->table.left > 0) {
		uint8_t first = cursor_u8(&decoder->table), code = first >> 3 & 0xf;
		uint32_t size = ((first & 7U) + 1) * CODE_UNIT_SIZE;
		int r;

		if (!(first & ENTRY_START))
			continue;
		if (code == CODE_NO_COLUMNS || code == CODE_LONG)
			decoder->line += read_signed_varint(&decoder->table);
		else if (code >= CODE_ONE_LINE && code < CODE_NO_COLUMNS)
			decoder->line += code - CODE_ONE_LINE;
		r = add_range(decoder, size, code == CODE_NO_LOCATION ? NO_LINE : decoder->line);
		if (r < 0)
			return r;
	}
	return 0;
}

int cpython_decode_lines(uint32_t minor, struct cursor table, uint32_t first_line, struct line_range_vec *out)
{
	struct decoder decoder = { .table = table, .line = first_line, .out = out };

	if (minor <= 9)
		return decode_3_9(&decoder);
	return minor == 10 ? decode_3_10(&decoder) : decode_3_11(&decoder);
}
