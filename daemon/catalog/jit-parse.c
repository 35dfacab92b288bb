#include "daemon/catalog/jit-parse.h"

#include <ctype.h>

#define LINE_LENGTH_MAX (64 * KIB)

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HEADER_SIZE 40
#define JITDUMP_OWN_CLOCK 1

enum {
	JITDUMP_LOAD,
	JITDUMP_MOVE,
	JITDUMP_UNWINDING = 4
};

/* As much of a record as can hold its fields and a name. */
#define RECORD_HEAD_MAX (4 * KIB)

void jit_parser_done(struct jit_parser *parser)
{
	byte_vec_done(&parser->unfinished);
	*parser = (struct jit_parser){};
}

static bool take_hex(char **at, uint64_t *ret)
{
	*at += strspn(*at, " \t");
	if (!isxdigit((unsigned char)**at))
		return false;
	*ret = strtoull(*at, at, 16);
	return isblank((unsigned char)**at);
}

static void parse_line(char *line, struct code_load announcement, struct code_map *code)
{
	char *end = line + strlen(line);
	uint64_t size;

	while (end > line && isspace((unsigned char)end[-1]))
		*--end = '\0';
	if (!take_hex(&line, &announcement.range.start) || !take_hex(&line, &size))
		return;
	announcement.range.end = announcement.range.start + size;
	announcement.name = line + strspn(line, " \t");
	code_map_add(code, &announcement);
}

void jit_parse_perf_map(struct jit_parser *parser, struct cursor bytes, struct jit_period period, struct code_map *code)
{
	struct byte_vec *line = &parser->unfinished;

	while (bytes.left > 0) {
		const uint8_t *newline = memchr(bytes.at, '\n', bytes.left);
		struct cursor part = cursor_take(&bytes, newline ? (size_t)(newline - bytes.at) + 1 : bytes.left);
		struct code_load announcement = { .earliest_ns =
							  bytes.left > 0 ? period.earliest_ns : period.last_line_ns,
						  .latest_ns = period.latest_ns };

		parser->is_damaged = parser->is_damaged || line->n + part.left > LINE_LENGTH_MAX ||
				     byte_vec_append(line, (const char *)part.at, part.left) < 0;
		if (!newline)
			return;
		if (!parser->is_damaged) {
			VEC_LAST(line) = '\0';
			parse_line(line->items, announcement, code);
		}
		parser->is_damaged = false;
		line->n = 0;
	}
}

/* The table comes before its index, as perf reads it, though the specification has them the other way round. */
static void parse_unwinding(struct jit_parser *parser, struct cursor record)
{
	uint64_t size = cursor_u64(&record), index_size = cursor_u64(&record);

	cursor_u64(&record);
	jit_rows_parse(cursor_take(&record, size - index_size), &parser->rows);
	parser->has_had_rows |= parser->rows.n > 0;
}

static void parse_record(struct jit_parser *parser, struct cursor record, struct jit_period period,
			 struct code_map *code)
{
	struct code_load announcement = { .earliest_ns = period.earliest_ns, .latest_ns = period.latest_ns };
	uint64_t kind = (uint32_t)cursor_u64(&record), time_ns = cursor_u64(&record), old_start, size;
	_cleanup_free_ char *name = NULL;

	if (kind == JITDUMP_UNWINDING)
		parse_unwinding(parser, record);
	if (kind != JITDUMP_LOAD && kind != JITDUMP_MOVE)
		return;
	if (period.is_our_clock && !parser->has_own_clock && time_ns != 0 && time_ns <= period.latest_ns)
		announcement.earliest_ns = announcement.latest_ns = time_ns;
	/* The pid, the tid and the address of the mapping. */
	cursor_take(&record, 16);
	old_start = kind == JITDUMP_MOVE ? cursor_u64(&record) : 0;
	announcement.range.start = cursor_u64(&record);
	size = cursor_u64(&record);
	announcement.range.end = announcement.range.start + size;
	cursor_u64(&record);
	if (record.failed)
		return;
	if (kind == JITDUMP_LOAD)
		name = strndup((const char *)record.at, record.left);
	else if (code_map_name_at(code, old_start))
		name = strdup(code_map_name_at(code, old_start));
	announcement.name = name;
	announcement.rows = kind == JITDUMP_LOAD ? &parser->rows : NULL;
	code_map_add(code, &announcement);
	if (kind == JITDUMP_LOAD)
		parser->rows.n = 0;
}

/* False until that many bytes have come. */
static bool gather(struct jit_parser *parser, struct cursor *bytes, size_t size)
{
	struct cursor part = cursor_take(bytes, MIN(size - MIN(size, parser->unfinished.n), bytes->left));

	parser->is_damaged |= byte_vec_append(&parser->unfinished, (const char *)part.at, part.left) < 0;
	return parser->unfinished.n >= size;
}

static uint32_t gathered_u32(const struct jit_parser *parser, size_t offset)
{
	struct cursor field =
		cursor_slice(cursor_over(parser->unfinished.items, parser->unfinished.n), offset, sizeof(uint32_t));

	return cursor_u32(&field);
}

/* The header has its size at byte 8 and flags at 32. A record has its kind, its size and its time. */
void jit_parse_jitdump(struct jit_parser *parser, struct cursor bytes, struct jit_period period, struct code_map *code)
{
	while (bytes.left > 0 && !parser->is_damaged) {
		size_t least = parser->has_header ? 16 : JITDUMP_HEADER_SIZE, size;

		parser->n_to_skip -= cursor_take(&bytes, MIN(parser->n_to_skip, bytes.left)).left;
		if (!gather(parser, &bytes, least))
			return;
		size = gathered_u32(parser, parser->has_header ? 4 : 8);
		parser->is_damaged |= size < least || (!parser->has_header && gathered_u32(parser, 0) != JITDUMP_MAGIC);
		if (parser->is_damaged || !gather(parser, &bytes, MIN(size, RECORD_HEAD_MAX)))
			return;
		if (parser->has_header)
			parse_record(parser, cursor_over(parser->unfinished.items, parser->unfinished.n), period, code);
		else
			parser->has_own_clock = gathered_u32(parser, 32) & JITDUMP_OWN_CLOCK;
		parser->has_header = true;
		parser->n_to_skip = size - parser->unfinished.n;
		parser->unfinished.n = 0;
	}
}
