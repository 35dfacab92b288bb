#include "daemon/catalog/jit-parse.h"
#include "tests/unit/support/test.h"

DEFINE_CLEANUP(struct code_map *, code_map_free);

static void add(struct code_map *code, uint64_t start, uint64_t end, const char *name, uint64_t earliest_ns,
		uint64_t latest_ns)
{
	code_map_add(code, &(struct code_load){ { start, end }, name, earliest_ns, latest_ns, NULL });
}

static const char *name_of(struct frame frame)
{
	return strtab_get(&frame.image->texts, frame_site(frame)->name);
}

static const char *name_at(struct code_map *code, uint64_t address, uint64_t time_ns)
{
	return name_of(code_map_frame(code, address, time_ns, 0));
}

static void a_sample_from_the_time_of_a_change_gets_neither_name(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));

	add(code, 0x100, 0x200, "old", 10, 20);
	add(code, 0x140, 0x180, "new", 50, 60);
	assert_string_equal(name_at(code, 0x150, 5), "old");
	assert_string_equal(name_at(code, 0x150, 49), "old");
	assert_string_equal(name_at(code, 0x150, 55), "");
	assert_string_equal(name_at(code, 0x150, 60), "new");
	assert_string_equal(name_at(code, 0x13f, 70), "old");
	assert_string_equal(name_at(code, 0x180, 70), "old");
	assert_string_equal(name_at(code, 0x200, 70), "");
}

static void late_news_renames_only_the_samples_that_it_is_about(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
	struct frame before, after, across, unannounced;

	add(code, 0x100, 0x200, "old", 10, 10);
	before = code_map_frame(code, 0x110, 20, 0);
	across = code_map_frame(code, 0x120, 20, 0);
	code_map_frame(code, 0x120, 40, 0);
	after = code_map_frame(code, 0x130, 40, 0);
	unannounced = code_map_frame(code, 0x300, 40, 0);
	assert_true(code_map_lacks_names(code));

	add(code, 0x100, 0x200, "new", 30, 30);
	add(code, 0x300, 0x400, "late", 50, 60);
	code_map_rename(code);
	assert_string_equal(name_of(before), "old");
	assert_string_equal(name_of(across), "");
	assert_string_equal(name_of(after), "new");
	assert_string_equal(name_of(unannounced), "late");
	assert_false(code_map_lacks_names(code));
}

static void a_frame_for_later_never_gets_the_name_of_the_moment(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
	struct frame replaced, unchanged;

	add(code, 0x100, 0x300, "old", 10, 20);
	code_map_rename(code);
	unchanged = code_map_frame_for_later(code, 0x200, 70, 0);
	code_map_rename(code);
	assert_string_equal(name_of(unchanged), "old");

	replaced = code_map_frame_for_later(code, 0x100, 70, 0);
	assert_string_equal(name_of(replaced), "");
	add(code, 0x100, 0x200, "new", 50, 60);
	code_map_rename(code);
	assert_string_equal(name_of(replaced), "new");
}

static void code_that_has_gone_names_only_earlier_samples(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_KERNEL, ""));

	add(code, 0x100, 0x200, "filter", 10, 10);
	add(code, 0x100, 0x200, NULL, 30, 30);
	assert_string_equal(name_at(code, 0x100, 5), "");
	assert_string_equal(name_at(code, 0x100, 20), "filter");
	assert_string_equal(name_at(code, 0x100, 40), "");
	code_map_expire(code, 100);
	assert_false(code_map_covers(code, 0x100));
}

static void a_late_name_reaches_a_sample_however_many_addresses_followed_it(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
	struct frame early = code_map_frame(code, 0x100, 10, 0), last = early;

	/* As history does. */
	image_ref(early.image);
	for (uint64_t i = 0; i < 300000; i++) {
		if (i % 1000 == 0)
			code_map_expire(code, 20 + i);
		last = code_map_frame(code, 0x1000 + i, 20 + i, 0);
	}
	assert_ptr_not_equal(last.image, early.image);

	add(code, 0x100, 0x200, "late", 0, 400000);
	code_map_rename(code);
	assert_string_equal(name_of(early), "late");
	image_unref(early.image);
}

/* Fills an image and has it retired. The caller gets a reference to it, as history would have. */
static struct frame retire_an_image(struct code_map *code, uint64_t address)
{
	struct frame frame = code_map_frame(code, address, 10, 0);

	image_ref(frame.image);
	for (uint64_t i = 0; i < 128 * 1024; i++)
		code_map_frame(code, 0x1000 + i, 10, 0);
	code_map_expire(code, 0);
	return frame;
}

static void retired_images_wait_for_names_while_history_has_them_and_there_is_room(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
	struct frame older = retire_an_image(code, 0x100), newer = retire_an_image(code, 0x110);
	size_t n_bytes = code_map_bytes(code);

	assert_false(code_map_shrink(code, 2 * n_bytes).late_names);
	assert_true(code_map_shrink(code, n_bytes).late_names);
	add(code, 0x100, 0x200, "late", 50, 60);
	code_map_rename_all(code);
	assert_string_equal(name_of(older), "");
	assert_string_equal(name_of(newer), "late");

	image_unref(older.image);
	image_unref(newer.image);
	code_map_expire(code, 0);
	assert_in_range(code_map_bytes(code), 1, KIB);
}

#define SPACE 2000
#define N_STEPS 600

/* A JIT's file, and the samples of its code with the names that they should have. */
struct script {
	struct code_load lines[N_STEPS];
	char names[N_STEPS][8];
	size_t n_lines;
	const char *truth[SPACE];
	struct {
		struct frame frame;
		const char *name;
	} samples[N_STEPS];
	size_t n_samples;
};

static void write_line(struct script *script, struct code_map *code, struct address_range range, uint64_t time_ns)
{
	char *name = script->names[script->n_lines];

	snprintf(name, sizeof(*script->names), "f%u", (uint16_t)script->n_lines);
	script->lines[script->n_lines] = (struct code_load){ range, name, time_ns - 1, time_ns, NULL };
	code_map_add(code, &script->lines[script->n_lines++]);
	for (uint64_t address = range.start; address < range.end; address++)
		script->truth[address] = name;
}

static void search_and_rename(const struct script *script, struct code_map *code)
{
	if (code_map_begin_search(code)) {
		for (size_t i = 0; i < script->n_lines; i++)
			code_map_add(code, &script->lines[i]);
		code_map_end_search(code, true);
	}
	code_map_rename(code);
}

static void play_script(unsigned seed)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
	_cleanup_free_ struct script *script = must(calloc(1, sizeof(*script)));
	size_t max_bytes = 500 + 50 * (seed % 100);
	struct frame frames[SPACE];
	uint64_t now_ns = 10;

	for (int step = 0; step < N_STEPS; step++, now_ns += 10) {
		uint64_t address = (uint64_t)rand_r(&seed) % (SPACE - 40);
		int action = rand_r(&seed) % 10;

		if (action < 6) {
			write_line(script, code,
				   (struct address_range){ address, address + 1 + (uint64_t)rand_r(&seed) % 40 },
				   now_ns);
			code_map_shrink(code, max_bytes);
			assert_true(code_map_bytes(code) <= max_bytes);
		} else if (action == 6) {
			search_and_rename(script, code);
		} else if (script->truth[address]) {
			script->samples[script->n_samples].frame = code_map_frame_for_later(code, address, now_ns, 0);
			script->samples[script->n_samples++].name = script->truth[address];
		}
	}
	search_and_rename(script, code);
	for (size_t i = 0; i < script->n_samples; i++)
		if (*name_of(script->samples[i].frame))
			assert_string_equal(name_of(script->samples[i].frame), script->samples[i].name);

	/* Of the present code, every name comes back. An address that was sampled across a change takes two turns. */
	for (int turn = 0; turn < 2; turn++) {
		for (uint64_t address = 0; address < SPACE; address++)
			frames[address] = code_map_frame(code, address, now_ns, 0);
		search_and_rename(script, code);
	}
	for (uint64_t address = 0; address < SPACE; address++)
		assert_string_equal(name_of(frames[address]), script->truth[address] ?: "");
	assert_false(code_map_begin_search(code));
}

static void forgotten_names_come_back_and_are_never_wrong(void **state)
{
	for (unsigned seed = 0; seed < 200; seed++)
		play_script(seed);
}

static void sampled_code_is_forgotten_last(void **state)
{
	_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));

	add(code, 0x5000, 0x5010, "hot", 10, 20);
	code_map_frame(code, 0x5000, 30, 0);
	for (uint64_t start = 0x20; start < 0x10000; start += 0x20) {
		add(code, start + 0x10, start + 0x20, "cold", 40, 50);
		code_map_shrink(code, 4 * KIB);
	}
	assert_string_equal(name_at(code, 0x5008, 60), "hot");
}

static void append_words(struct byte_vec *bytes, const uint64_t *words, size_t n)
{
	assert_ok(byte_vec_append(bytes, (const char *)words, n * sizeof(*words)));
}

/* A load with much code, a record of another kind, and a move. */
static void make_jitdump(struct byte_vec *bytes)
{
	static const char name_and_code[6001] = "moved";

	append_words(bytes, (uint64_t[]){ pair_key(1, 0x4a695444), 48, 0, 0, 0, 0 }, 6);
	append_words(bytes, (uint64_t[]){ pair_key(56 + sizeof(name_and_code), 0), 10, 0, 0x100, 0x100, 0x20, 0 }, 7);
	assert_ok(byte_vec_append(bytes, name_and_code, sizeof(name_and_code)));
	append_words(bytes, (uint64_t[]){ pair_key(16, 3), 15 }, 2);
	append_words(bytes, (uint64_t[]){ pair_key(64, 1), 20, 0, 0x500, 0x100, 0x500, 0x20, 0 }, 8);
}

static void files_read_the_same_wherever_they_are_cut(void **state)
{
	static const char map[] = "100 20 moved\nbad\n0x500 0x20 moved\n600 20 unfinished";
	_cleanup_(byte_vec_done) struct byte_vec dump = {};

	make_jitdump(&dump);
	for (size_t step = 1; step < 200; step++) {
		_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
		_cleanup_(jit_parser_done) struct jit_parser parser = {};
		struct cursor bytes = step % 2 ? cursor_over(dump.items, dump.n) : cursor_over(map, strlen(map));

		while (bytes.left > 0)
			(step % 2 ? jit_parse_jitdump : jit_parse_perf_map)(
				&parser, cursor_take(&bytes, MIN((step + 1) / 2, bytes.left)),
				(struct jit_period){ .latest_ns = 100, .is_our_clock = true }, code);
		assert_string_equal(name_at(code, 0x11f, 10), "moved");
		assert_string_equal(name_at(code, 0x500, 20), "moved");
		assert_string_equal(name_at(code, 0x500, 19), step % 2 ? "" : "moved");
		assert_string_equal(name_at(code, 0x600, 30), "");
	}
}

static void a_damaged_jitdump_keeps_the_records_before_the_damage(void **state)
{
	const size_t second_record = 48 + 56 + 6001;

	for (unsigned seed = 0; seed < 500; seed++) {
		_cleanup_(code_map_freep) struct code_map *code = must(code_map_new(IMAGE_JIT, ""));
		_cleanup_(jit_parser_done) struct jit_parser parser = {};
		_cleanup_(byte_vec_done) struct byte_vec dump = {};
		unsigned random_state = seed;

		make_jitdump(&dump);
		for (int i = 0; i < 3; i++)
			dump.items[second_record + (size_t)rand_r(&random_state) % 24] = (char)rand_r(&random_state);
		jit_parse_jitdump(&parser, cursor_over(dump.items, dump.n),
				  (struct jit_period){ .latest_ns = 100, .is_our_clock = true }, code);
		assert_string_equal(name_at(code, 0x100, 10), "moved");
	}
}

RUN_TESTS(TEST(forgotten_names_come_back_and_are_never_wrong), TEST(sampled_code_is_forgotten_last),
	  TEST(retired_images_wait_for_names_while_history_has_them_and_there_is_room),
	  TEST(a_late_name_reaches_a_sample_however_many_addresses_followed_it),
	  TEST(a_sample_from_the_time_of_a_change_gets_neither_name),
	  TEST(late_news_renames_only_the_samples_that_it_is_about),
	  TEST(a_frame_for_later_never_gets_the_name_of_the_moment),
	  TEST(code_that_has_gone_names_only_earlier_samples), TEST(files_read_the_same_wherever_they_are_cut),
	  TEST(a_damaged_jitdump_keeps_the_records_before_the_damage));
