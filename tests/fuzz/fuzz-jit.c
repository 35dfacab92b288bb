/* Perf maps and jitdump files, which any user writes and the loop reads. Where the file is cut into pieces must make no
 * difference to the names. */

#include <fcntl.h>

#include "common/io.h"
#include "daemon/catalog/jit-parse.h"
#include "tests/fuzz/fuzz.h"

#define CODE_START UINT64_C(0x7f0000001000)
#define N_PROBES 16
#define PIECES_MAX 64
#define JITDUMP_HEADER_SIZE 40
#define REAL_SEED_SIZE (4 * KIB)

struct settings {
	uint8_t is_jitdump, is_our_clock;
	uint8_t piece_size; /* less one */
	uint8_t probe_distance;
	uint32_t filler_size; /* of letters in place of the first PART_END, for what only a long line or name meets */
};

DEFINE_CLEANUP(struct code_map *, code_map_free);

static uint64_t probe(const struct settings *settings, unsigned index)
{
	return CODE_START + (uint64_t)index * settings->probe_distance;
}

static const char *name_of(struct frame frame)
{
	expect(frame.image);
	return strtab_get(&frame.image->texts, frame_site(frame)->name);
}

static void parse(struct jit_parser *parser, const struct settings *settings, struct cursor bytes, uint64_t time_ns,
		  struct code_map *code)
{
	struct jit_period period = { time_ns, time_ns + 10, time_ns + 5, settings->is_our_clock & 1 };
	_cleanup_free_ void *copy = copy_of(bytes);

	(settings->is_jitdump & 1 ? jit_parse_jitdump : jit_parse_perf_map)(parser, cursor_over(copy, bytes.left),
									    period, code);
	expect(parser->unfinished.n <= 64 * KIB);
}

/* With samples between the pieces, as in the daemon. Returns the time after the last. */
static uint64_t parse_in_pieces(const struct settings *settings, struct cursor file, struct code_map *code)
{
	_cleanup_(jit_parser_done) struct jit_parser parser = {};
	size_t piece_size = MAX(settings->piece_size + (size_t)1, file.left / PIECES_MAX);
	uint64_t time_ns = 100;

	for (unsigned i = 0; file.left > 0; i++, time_ns += 20) {
		uint64_t address = probe(settings, i % N_PROBES);

		expect(!*name_of(code_map_frame_for_later(code, address, time_ns + 3, CODE_START)));
		parse(&parser, settings, cursor_take(&file, MIN(piece_size, file.left)), time_ns, code);
		code_map_frame(code, probe(settings, i % 3), time_ns - i % 50, CODE_START);
		code_map_rename(code);
		code_map_expire(code, time_ns - 80);
	}
	return time_ns;
}

static void spell_out_file(const struct settings *settings, struct cursor input, struct byte_vec *file)
{
	struct cursor head = take_until(&input, PART_END);
	size_t n_fillers = input.left > 0 ? settings->filler_size % (80 * KIB) : 0;

	expect(byte_vec_append(file, (const char *)head.at, head.left) == 0);
	expect(byte_vec_extend_to(file, head.left + n_fillers) == 0);
	memset(file->items + head.left, 'a', n_fillers);
	expect(byte_vec_append(file, (const char *)input.at, input.left) == 0);
}

/* A search brings back what has been forgotten. Only a move of code that was not sought leaves no name. */
static void check_search(const struct settings *settings, struct cursor file, struct code_map *code,
			 const struct code_map *whole, uint64_t time_ns)
{
	_cleanup_(jit_parser_done) struct jit_parser parser = {};

	code_map_shrink(code, 0);
	for (unsigned i = 0; i < N_PROBES; i++)
		code_map_frame(code, probe(settings, i), time_ns, CODE_START);
	if (code_map_begin_search(code)) {
		parse(&parser, settings, file, time_ns, code);
		code_map_end_search(code, true);
	}
	code_map_rename(code);
	for (unsigned i = 0; i < N_PROBES; i++) {
		const char *name = code_map_name_at(code, probe(settings, i));
		const char *true_name = code_map_name_at(whole, probe(settings, i));

		if (name)
			expect(true_name && streq(name, true_name));
		else
			expect(!true_name || settings->is_jitdump & 1);
	}
}

bool fuzz_input(struct cursor input)
{
	_cleanup_(code_map_freep) struct code_map *whole = code_map_new(IMAGE_JIT, ""),
						  *pieced = code_map_new(IMAGE_JIT, "");
	_cleanup_(jit_parser_done) struct jit_parser parser = {};
	_cleanup_(byte_vec_done) struct byte_vec file = {};
	struct settings settings;
	bool has_names = false;
	uint64_t end_ns;

	cursor_copy(&input, &settings, sizeof(settings));
	spell_out_file(&settings, input, &file);
	parse(&parser, &settings, BYTES_OF(file), 100, whole);
	end_ns = parse_in_pieces(&settings, BYTES_OF(file), pieced);

	for (unsigned i = 0; i < N_PROBES; i++) {
		uint64_t address = probe(&settings, i);
		const char *name = code_map_name_at(whole, address), *other = code_map_name_at(pieced, address);

		expect(!name == !other && (!name || streq(name, other)));
		expect(!name || (strlen(name) <= 2 * KIB && code_map_covers(pieced, address)));
		expect(streq(name_of(code_map_frame(pieced, address, end_ns, CODE_START)), name ?: ""));
		expect(derived_rules_equal(code_map_rule_at(whole, address, end_ns),
					   code_map_rule_at(pieced, address, end_ns)));
		has_names |= name != NULL;
	}
	check_search(&settings, BYTES_OF(file), pieced, whole, end_ns);
	return has_names;
}

static void put_load(uint64_t time_ns, uint64_t offset, uint64_t size, const char *name)
{
	static const char code[8] = "\x55\x48\x89\xe5\x5d\xc3";

	SEED_PUT(uint32_t[2], 0, (uint32_t)(56 + strlen(name) + 1 + sizeof(code)));
	SEED_PUT(uint64_t[6], time_ns, 0, CODE_START + offset, CODE_START + offset, size, 0);
	seed_put(name, strlen(name) + 1);
	seed_put(code, sizeof(code));
}

static void put_unwinding(void)
{
	static const char eh_frame[] = "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
				       "\x1c\0\0\0\x1c\0\0\0\0\0\0\0\x40\0\0\0\0"
				       "\x41\x0e\x10\x86\x02\x43\x0d\x06\x0a\x50\x0c\x07\x08\x41\x0b\0\0\0";

	SEED_PUT(uint32_t[2], 4, 40 + sizeof(eh_frame));
	SEED_PUT(uint64_t[4], 0, sizeof(eh_frame), 0, 0);
	seed_put(eh_frame, sizeof(eh_frame));
}

/* Only its end, where the compiled functions are. */
static void seed_real_file(const char *path)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	bool is_jitdump = endswith(path, ".dump");
	struct cursor file, tail;

	expect(read_file_at(AT_FDCWD, path, 64 * MIB, &bytes) == 0);
	file = tail = BYTES_OF(bytes);
	cursor_take(&tail, is_jitdump ? JITDUMP_HEADER_SIZE : 0);
	while (tail.left > REAL_SEED_SIZE)
		if (is_jitdump)
			cursor_take(&tail, cursor_u64(&(struct cursor){ .at = tail.at, .left = tail.left }) >> 32);
		else
			take_until(&tail, "\n");
	SEED_PUT(struct settings, .is_jitdump = is_jitdump, .piece_size = 100, .probe_distance = 0x40);
	seed_put(file.at, is_jitdump ? JITDUMP_HEADER_SIZE : 0);
	seed_put(tail.at, tail.left);
	/* The probes are elsewhere than the runtime's code. */
	if (is_jitdump)
		put_load(105, 0, 0x40, "probed");
	else
		seed_put_text("7f0000001000 40 probed\n");
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	for (; *files; files++)
		seed_real_file(*files);

	SEED_PUT(struct settings, .piece_size = 20, .probe_distance = 0x10);
	seed_put_text("7f0000001000 40 LazyCompile:*total orders.js:3\n"
		      "0x00007f0000001040 0x0000000000000080 long Orders.total(int)\r\n"
		      "7f0000001020\t30 py::inner:/app.py\n7f0000001060 10 stub\n7f0000001060 10 stub\n");
	seed_save();

	SEED_PUT(struct settings, .probe_distance = 0x10, .filler_size = 65500);
	seed_put_text("7f0000001000 40 " PART_END "\n7f0000001040 40 next\n");
	seed_save();

	SEED_PUT(struct settings, .is_jitdump = true, .is_our_clock = true, .piece_size = 30, .probe_distance = 0x10);
	SEED_PUT(uint32_t[10], 0x4a695444, 1, JITDUMP_HEADER_SIZE);
	put_unwinding();
	put_load(105, 0, 0x40, "first");
	put_load(130, 0x20, 0x40, "second");
	/* A move, and a kind that is skipped. */
	SEED_PUT(uint32_t[2], 1, 64);
	SEED_PUT(uint64_t[7], 170, 0, CODE_START + 0x80, CODE_START, CODE_START + 0x80, 0x20, 0);
	SEED_PUT(uint32_t[6], 2, 24);
	seed_save();
}
