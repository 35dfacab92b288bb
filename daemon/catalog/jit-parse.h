/* jit-parse: the bytes of a perf map or a jitdump file -> announcements. The bytes may be cut anywhere.
 * A zeroed parser is at the start of a file. */
#pragma once

#include "common/cursor.h"
#include "daemon/catalog/code-map.h"

struct jit_parser {
	struct byte_vec unfinished; /* a line or a record */
	uint64_t n_to_skip;         /* of a record's code */
	struct jit_rows rows;       /* for the next code that is loaded */
	bool has_header, has_own_clock, has_had_rows;
	bool is_damaged; /* for a perf map, only up to the next line */
};

/* When the bytes were written. */
struct jit_period {
	uint64_t earliest_ns, latest_ns;
	uint64_t last_line_ns; /* the earliest for a line that ends them */
	bool is_our_clock;     /* that a jitdump file's times are on */
};

void jit_parser_done(struct jit_parser *parser);
void jit_parse_perf_map(struct jit_parser *parser, struct cursor bytes, struct jit_period period,
			struct code_map *code);
void jit_parse_jitdump(struct jit_parser *parser, struct cursor bytes, struct jit_period period, struct code_map *code);
