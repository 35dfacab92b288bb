#include "daemon/image/jit-parse.h"
#include "tests/unit/support/test.h"

DEFINE_CLEANUP(struct announced *, announced_free);

static void add(struct announced *code, uint64_t start, uint64_t end, const char *name, uint64_t earliest_ns,
		uint64_t latest_ns)
{
	announced_add(code, &(struct announcement){ { start, end }, name, earliest_ns, latest_ns });
}

static const char *name_of(struct frame frame)
{
	return strtab_get(&frame.image->texts, frame_site(frame)->name);
}

static const char *name_at(struct announced *code, uint64_t address, uint64_t time_ns)
{
	return name_of(announced_frame(code, address, time_ns, 0));
}

static void a_sample_from_the_time_of_a_change_gets_neither_name(void **state)
{
	_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_JIT, ""));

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
	_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_JIT, ""));
	struct frame before, after, across, unannounced;

	add(code, 0x100, 0x200, "old", 10, 10);
	before = announced_frame(code, 0x110, 20, 0);
	across = announced_frame(code, 0x120, 20, 0);
	announced_frame(code, 0x120, 40, 0);
	after = announced_frame(code, 0x130, 40, 0);
	unannounced = announced_frame(code, 0x300, 40, 0);
	assert_true(announced_lacks_names(code));

	add(code, 0x100, 0x200, "new", 30, 30);
	add(code, 0x300, 0x400, "late", 50, 60);
	announced_rename(code);
	assert_string_equal(name_of(before), "old");
	assert_string_equal(name_of(across), "");
	assert_string_equal(name_of(after), "new");
	assert_string_equal(name_of(unannounced), "late");
	assert_false(announced_lacks_names(code));
}

static void a_frame_for_later_never_gets_the_name_of_the_moment(void **state)
{
	_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_JIT, ""));
	struct frame replaced, unchanged;

	add(code, 0x100, 0x300, "old", 10, 20);
	announced_rename(code);
	unchanged = announced_frame_for_later(code, 0x200, 70, 0);
	announced_rename(code);
	assert_string_equal(name_of(unchanged), "old");

	replaced = announced_frame_for_later(code, 0x100, 70, 0);
	assert_string_equal(name_of(replaced), "");
	add(code, 0x100, 0x200, "new", 50, 60);
	announced_rename(code);
	assert_string_equal(name_of(replaced), "new");
}

static void code_that_has_gone_names_only_earlier_samples(void **state)
{
	_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_KERNEL, ""));

	add(code, 0x100, 0x200, "filter", 10, 10);
	add(code, 0x100, 0x200, NULL, 30, 30);
	assert_string_equal(name_at(code, 0x100, 5), "");
	assert_string_equal(name_at(code, 0x100, 20), "filter");
	assert_string_equal(name_at(code, 0x100, 40), "");
	announced_expire(code, 100);
	assert_false(announced_covers(code, 0x100));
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
		_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_JIT, ""));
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
		_cleanup_(announced_freep) struct announced *code = must(announced_new(IMAGE_JIT, ""));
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

RUN_TESTS(TEST(a_sample_from_the_time_of_a_change_gets_neither_name),
	  TEST(late_news_renames_only_the_samples_that_it_is_about),
	  TEST(a_frame_for_later_never_gets_the_name_of_the_moment),
	  TEST(code_that_has_gone_names_only_earlier_samples), TEST(files_read_the_same_wherever_they_are_cut),
	  TEST(a_damaged_jitdump_keeps_the_records_before_the_damage));
