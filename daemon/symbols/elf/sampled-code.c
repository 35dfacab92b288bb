#include "daemon/symbols/elf/sampled-code.h"

#include "common/sort.h"
#include "daemon/isa/x86-blocks.h"
#include "daemon/isa/x86-decode.h"
#include "daemon/symbols/elf/bare-code.h"

#define PAGE_BYTES (4 * KIB)

/* Where nothing shows a function's bounds, so much is read on each side of the tile that has the address. */
#define TILE_SIZE (16 * KIB)
#define MARGIN_SIZE (3 * TILE_SIZE)

/* Analysing one takes about 10 ms, and a stack's frames lie in many. */
#define TILES_KEPT 128

/* Of a function, for the cases of its switches. */
#define BLOCKS_MAX 64

/* A stretch of code whose function is known. */
struct known_block {
	struct address_range range;
	uint64_t function;
};

DEFINE_VEC(known_block_vec, struct known_block);

/* What the analysis of a whole window has found for the part in its middle. */
struct tile {
	struct address_range range;
	struct derived_table derived;
};

DEFINE_VEC(tile_vec, struct tile);

struct sampled_code {
	enum isa isa;
	struct code_segment segments[SEGMENTS_MAX];
	struct range_vec gaps;
	struct u64_vec symbols; /* the starts of those in the gaps, in order */
	struct known_block_vec blocks;
	struct tile_vec tiles;
	size_t n_tiles_made;

	/* Of the call under way. */
	int fd;
	uint8_t page[PAGE_BYTES];
};

/* The code around an address. */
struct window {
	struct byte_vec bytes;
	struct code_piece piece;
};

static void window_done(struct window *window)
{
	byte_vec_done(&window->bytes);
}

void sampled_code_free(struct sampled_code *code)
{
	if (!code)
		return;
	range_vec_done(&code->gaps);
	u64_vec_done(&code->symbols);
	known_block_vec_done(&code->blocks);
	VEC_FOREACH(tile, &code->tiles)
		derived_table_done(&tile->derived);
	tile_vec_done(&code->tiles);
	free(code);
}

DEFINE_CLEANUP(struct sampled_code *, sampled_code_free);

size_t sampled_code_bytes(const struct sampled_code *code)
{
	size_t bytes = sizeof(*code) + range_vec_bytes(&code->gaps) + u64_vec_bytes(&code->symbols) +
		       known_block_vec_bytes(&code->blocks) + tile_vec_bytes(&code->tiles);

	VEC_FOREACH(tile, &code->tiles)
		bytes += derived_row_vec_bytes(&tile->derived.rows) + range_vec_bytes(&tile->derived.functions);
	return bytes;
}

static const struct address_range *gap_at(const struct sampled_code *code, uint64_t address)
{
	size_t n_before = VEC_PARTITION(gap, &code->gaps, gap->start <= address);

	if (n_before == 0 || !range_has(code->gaps.items[n_before - 1], address))
		return NULL;
	return &code->gaps.items[n_before - 1];
}

bool sampled_code_is_bare(const struct sampled_code *code, uint64_t address)
{
	return gap_at(code, address) != NULL;
}

static int add_symbol(void *userdata, const GElf_Sym *symbol, const char *name)
{
	struct sampled_code *code = userdata;

	if (!gap_at(code, symbol->st_value) || !bare_code_symbol_is_start(symbol, name))
		return 0;
	return u64_vec_push(&code->symbols, symbol->st_value);
}

int sampled_code_new(const struct elf_file *file, const struct range_vec *covered, struct sampled_code **ret)
{
	_cleanup_(sampled_code_freep) struct sampled_code *code = calloc(1, sizeof(*code));
	struct elf_layout layout = {};

	if (!code)
		return -ENOMEM;
	code->isa = elf_file_isa(file);
	if (code->isa == ISA_OTHER)
		return -ENOEXEC;
	bare_code_lay_out(file, &layout);
	memcpy(code->segments, layout.segments, sizeof(code->segments));
	if (bare_code_list_gaps(file, &layout, covered, &code->gaps) < 0)
		return -ENOMEM;
	if (elf_file_visit_code_symbols(file, add_symbol, code) < 0 || VEC_SORT_BY_KEY(&code->symbols) < 0)
		return -ENOMEM;
	*ret = TAKE_PTR(code);
	return 0;
}

/* Reading */

/* It may give fewer bytes, or none. */
static struct cursor read_code(const struct sampled_code *code, uint64_t address, void *out, size_t size)
{
	ARRAY_FOREACH(segment, code->segments) {
		uint64_t skipped = address - segment->address;
		ssize_t n_read;

		if (skipped >= segment->size)
			continue;
		n_read = pread(code->fd, out, MIN(size, segment->size - skipped),
			       (off_t)(segment->file_offset + skipped));
		return cursor_over(out, (size_t)MAX(n_read, 0));
	}
	return (struct cursor){};
}

static struct cursor read_page(void *userdata, uint64_t address)
{
	struct sampled_code *code = userdata;

	return read_code(code, address, code->page, sizeof(code->page));
}

static struct exit_rule find_exit(struct sampled_code *code, uint64_t address, bool follows_call)
{
	return exit_rule_find((struct code_source){ read_page, code }, address, follows_call);
}

static bool read_range(const struct sampled_code *code, struct address_range range, struct window *window)
{
	size_t size = range.end - range.start;

	if (byte_vec_reserve(&window->bytes, size) < 0)
		return false;
	window->piece = (struct code_piece){ range.start, read_code(code, range.start, window->bytes.items, size) };
	return window->piece.bytes.left == size;
}

/* Narrows the window to the clear starts on each side of the address. False unless it has both. */
static bool cut_at_clear_starts(struct code_piece *piece, uint64_t address)
{
	size_t start = address - piece->address, end = start + 1;
	bool has_both;

	while (start > 0 && !x86_has_clear_start(*piece, start))
		start--;
	while (end < piece->bytes.left && !x86_has_clear_start(*piece, end))
		end++;
	has_both = start > 0 && end < piece->bytes.left;
	*piece = (struct code_piece){ piece->address + start, cursor_slice(piece->bytes, start, end - start) };
	return has_both;
}

static struct address_range overlap(struct address_range range, uint64_t start, uint64_t end)
{
	return (struct address_range){ MAX(range.start, start), MIN(range.end, end) };
}

/* It ends where other functions are known to begin. */
static bool read_window(const struct sampled_code *code, uint64_t address, struct window *window)
{
	size_t n_symbols = VEC_PARTITION(symbol, &code->symbols, *symbol <= address);
	const struct address_range *gap = gap_at(code, address);
	uint64_t tile = address - address % TILE_SIZE;
	struct address_range range;

	if (!gap || tile > INT64_MAX)
		return false;
	range = overlap(*gap, tile - MIN(tile, MARGIN_SIZE), tile + TILE_SIZE + MARGIN_SIZE);
	range = overlap(range, n_symbols > 0 ? code->symbols.items[n_symbols - 1] : 0,
			n_symbols < code->symbols.n ? code->symbols.items[n_symbols] : UINT64_MAX);
	if (code->isa != ISA_X86_64)
		return read_range(code, range, window);

	/* Most functions are small. */
	if (read_range(code, overlap(range, address - MIN(address, PAGE_BYTES), address + PAGE_BYTES), window) &&
	    cut_at_clear_starts(&window->piece, address))
		return true;
	if (!read_range(code, range, window))
		return false;
	cut_at_clear_starts(&window->piece, address);
	return true;
}

/* Whole windows */

static bool has_symbol_at(const struct sampled_code *code, uint64_t address)
{
	size_t n_before = VEC_PARTITION(symbol, &code->symbols, *symbol < address);

	return n_before < code->symbols.n && code->symbols.items[n_before] == address;
}

static int copy_part(const struct derived_table *whole, struct address_range range, struct derived_table *out)
{
	size_t first = VEC_PARTITION(row, &whole->rows, whole->base + row->offset <= range.start);
	size_t end = VEC_PARTITION(row, &whole->rows, whole->base + row->offset < range.end);

	out->base = whole->base;
	first -= first > 0;
	if (first < end && derived_row_vec_append(&out->rows, whole->rows.items + first, end - first) < 0)
		return -ENOMEM;
	VEC_FOREACH(function, &whole->functions)
		if (function->start < range.end && function->end > range.start &&
		    range_vec_push(&out->functions, *function) < 0)
			return -ENOMEM;
	return 0;
}

static bool derive_tile(const struct sampled_code *code, uint64_t address, struct tile *out)
{
	_cleanup_(function_starts_done) struct function_starts starts = {};
	_cleanup_(derived_table_done) struct derived_table whole = {};
	_cleanup_(window_done) struct window window = {};
	struct code_piece piece;

	if (!read_window(code, address, &window))
		return false;
	piece = window.piece;
	whole.base = piece.address;
	if (has_symbol_at(code, piece.address) && function_starts_add(&starts, piece.address) < 0)
		return false;
	if (code_flow_find_starts(piece, code->isa, &starts) < 0 ||
	    code_flow_derive(piece, code->isa, &starts, &whole) < 0 || VEC_SORT_BY_KEY(&whole.rows) < 0)
		return false;
	address -= address % TILE_SIZE;
	out->range = overlap((struct address_range){ piece.address, piece.address + piece.bytes.left }, address,
			     address + TILE_SIZE);
	return copy_part(&whole, out->range, &out->derived) == 0;
}

/* NULL if it cannot be had. It lasts until the next call. */
static const struct derived_table *derive_around(struct sampled_code *code, uint64_t address)
{
	size_t index = code->n_tiles_made % TILES_KEPT;
	struct tile made = {};

	VEC_FOREACH(tile, &code->tiles)
		if (range_has(tile->range, address))
			return &tile->derived;
	if (!derive_tile(code, address, &made) || tile_vec_extend_to(&code->tiles, index + 1) < 0) {
		derived_table_done(&made.derived);
		return NULL;
	}
	code->n_tiles_made++;
	derived_table_done(&code->tiles.items[index].derived);
	code->tiles.items[index] = made;
	return &code->tiles.items[index].derived;
}

static struct derived_rule find_derived(struct sampled_code *code, uint64_t address)
{
	const struct derived_table *derived = derive_around(code, address);

	return derived ? derived_table_find(derived, address) : (struct derived_rule){};
}

/* Functions */

static bool begins_function(struct sampled_code *code, uint64_t address)
{
	struct exit_rule rule = find_exit(code, address, false);

	if (rule.proof == EXIT_NOT_FOUND)
		return x86_may_begin_prologue(x86_decode(read_page(code, address), isa_word_size(code->isa)));
	return exit_rule_is_at_entry(&rule);
}

static bool find_block(struct sampled_code *code, uint64_t address, struct known_block *ret)
{
	_cleanup_(range_vec_done) struct range_vec blocks = {};
	_cleanup_(window_done) struct window window = {};
	size_t first;

	if (code->isa != ISA_X86_64) {
		const struct derived_table *derived = derive_around(code, address);

		if (!derived)
			return false;
		VEC_FOREACH(function, &derived->functions)
			if (range_has(*function, address)) {
				*ret = (struct known_block){ *function, function->start };
				return true;
			}
		return false;
	}
	if (!read_window(code, address, &window) || x86_list_blocks(window.piece, address, &blocks) < 0)
		return false;
	first = blocks.n - 1;
	while (first > 0 && blocks.n - first < BLOCKS_MAX && !begins_function(code, blocks.items[first].start))
		first--;
	*ret = (struct known_block){ VEC_LAST(&blocks), blocks.items[first].start };
	return true;
}

bool sampled_code_find_start(struct sampled_code *code, int fd, uint64_t address, uint64_t *ret)
{
	size_t n_before = VEC_PARTITION(known, &code->blocks, known->range.start <= address);
	struct known_block block;

	if (n_before > 0 && range_has(code->blocks.items[n_before - 1].range, address)) {
		*ret = code->blocks.items[n_before - 1].function;
		return true;
	}
	code->fd = fd;
	if (!find_block(code, address, &block))
		return false;
	/* Windows that begin in different places may disagree. */
	if (n_before > 0)
		block.range.start = MAX(block.range.start, code->blocks.items[n_before - 1].range.end);
	(void)known_block_vec_splice(&code->blocks, n_before, 0, &block, 1);
	*ret = block.function;
	return true;
}

/* Rules */

static bool lacks_call(struct sampled_code *code, uint64_t return_address)
{
	uint8_t bytes[X86_LENGTH_MAX];
	struct cursor before = read_code(code, return_address - sizeof(bytes), bytes, sizeof(bytes));

	return before.left == sizeof(bytes) && !x86_ends_with_call(before, isa_word_size(code->isa));
}

/* Only then can the kernel's chain be followed through it. */
static bool keeps_frame_pointer(struct sampled_code *code, uint64_t address)
{
	struct cursor first;
	uint64_t start;

	if (!sampled_code_find_start(code, code->fd, address, &start))
		return false;
	first = read_page(code, start);
	return x86_sets_frame_pointer(cursor_slice(first, 0, MIN(first.left, address - start)));
}

struct late_rule sampled_code_find_rule(struct sampled_code *code, int fd, uint64_t address)
{
	bool follows_call = address & LATE_RULE_FOLLOWS_CALL, has_cfi = address & LATE_RULE_HAS_CFI;
	struct exit_rule exit = {};
	struct derived_rule derived;

	code->fd = fd;
	address &= ~(LATE_RULE_FOLLOWS_CALL | LATE_RULE_HAS_CFI);
	/* A signal handler "returns" to its trampoline, whose system call seems to go on into the next function. */
	if (code->isa == ISA_X86_64 && x86_is_signal_trampoline(read_page(code, address)))
		return (struct late_rule){ .derived.kind = DERIVED_SIGNAL };
	if (code->isa == ISA_X86_64 && follows_call && lacks_call(code, address))
		return (struct late_rule){ .lacks_call = true };
	if (code->isa == ISA_X86_64 && has_cfi)
		return (struct late_rule){ .is_entering_handler = x86_is_entering_handler(read_page(code, address)) };
	if (code->isa == ISA_X86_64)
		exit = find_exit(code, address, follows_call);
	/* At a call, such a function has its frame whether it ever returns or not. */
	if ((exit.proof == EXIT_FOLLOWED ? exit_rule_has_frame_record(&exit) : follows_call) &&
	    code->isa == ISA_X86_64 && keeps_frame_pointer(code, address - follows_call))
		return (struct late_rule){ .derived.kind = DERIVED_BY_FP };
	if (exit.proof == EXIT_FOLLOWED)
		return (struct late_rule){ .exit = exit };
	derived = find_derived(code, address - follows_call);
	if (derived.kind != DERIVED_NONE)
		return (struct late_rule){ .derived = derived };
	return (struct late_rule){ .exit = exit };
}
