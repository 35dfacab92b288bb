/* Names and lines: from kallsyms or a program's symbols and DWARF, through a worker's answer into an image. A worker
 * may have been taken over by the file that it read, so its answer is an input too. */

#include <fcntl.h>

#include "common/io.h"
#include "common/profile.h"
#include "daemon/files/regular-file.h"
#include "daemon/roles/job-answers.h"
#include "daemon/symbols/elf/debug-match.h"
#include "daemon/symbols/locator.h"
#include "daemon/symbols/namer.h"
#include "tests/fuzz/fuzz.h"

#define N_SITES 24
#define KERNEL_TEXT UINT64_C(0xffffffff81000000)

enum form {
	KALLSYMS,
	PROGRAM,
	DEBUG_FILE, /* of a program that has gone */
	ANSWERS,    /* the names, and then the places */
	N_FORMS
};

struct settings {
	uint64_t first_address, kernel_text;
	uint8_t form, stride;
	uint8_t unused[6];
};

struct answers {
	struct byte_vec names, places;
};

static void answers_done(struct answers *answers)
{
	byte_vec_done(&answers->names);
	byte_vec_done(&answers->places);
}

DEFINE_CLEANUP(struct image *, image_unref);

const char *__asan_default_options(void);

/* A worker has a limit on its memory, and a file that claims a huge section only makes an allocation fail. */
const char *__asan_default_options(void)
{
	return "allocator_may_return_null=1:max_allocation_size_mb=64";
}

static uint64_t address_of(const struct settings *settings, size_t site)
{
	return settings->first_address + site * (settings->stride + 1U);
}

static struct debug_clues clues_of(int fd)
{
	_cleanup_(elf_file_done) struct elf_file file = {};

	return elf_file_open(&file, fd) == 0 ? debug_clues_of(&file) : (struct debug_clues){};
}

static void ask_worker(const struct settings *settings, struct cursor file, struct answers *answers)
{
	_cleanup_(table_cache_done) struct table_cache symtabs = { .free_table = namer_free_table },
						       indexes = { .free_table = locator_free_table };
	struct job job = { .kernel_text = settings->kernel_text };
	struct debug_files debug_files = {};
	uint64_t addresses[N_SITES];
	struct cursor asked = cursor_over(addresses, sizeof(addresses));
	int fd = file_of(file);

	for (size_t i = 0; i < N_SITES; i++)
		addresses[i] = address_of(settings, i);
	expect(file_stamp_of(fd, &job.stamp) == 0);
	if (settings->form == KALLSYMS)
		job.source = FILE_KALLSYMS;
	if (settings->form == DEBUG_FILE) {
		job.source = FILE_GONE;
		job.clues = clues_of(fd);
		debug_files = (struct debug_files){ .fds = { fd }, .n = 1 };
	}
	if (namer_answer(&symtabs, &job, fd, &debug_files, asked, &answers->names) < 0 || settings->form == KALLSYMS)
		return;
	/* The first job may ask for split files, of which the file itself is one. The fourth reads every unit. */
	debug_files = (struct debug_files){ .fds = { fd }, .n = 1 };
	for (int i = 0, r = 0; i < 4 && (r == 0 || r == -EINPROGRESS); i++) {
		job.may_ask_for_split_files = i == 0;
		job.split_clues.n_addresses = i == 1 ? N_SITES : 0;
		answers->places.n = 0;
		r = locator_answer(&indexes, &job, fd, &debug_files, asked, &answers->places);
	}
}

static void check_site(const struct image *image, const struct site *site)
{
	unsigned depth = 0;

	expect(site->name <= image->texts.offsets.n);
	for (uint32_t id = site->place; id != 0; id = image->places.items[id - 1].caller) {
		const struct place *place;

		expect(id <= image->places.n && ++depth <= INLINE_DEPTH_MAX);
		place = &image->places.items[id - 1];
		expect(MAX(place->function, place->file) <= image->texts.offsets.n);
		expect(place->caller == 0 || place->function != 0);
	}
}

/* True if any site got a name. */
static bool take_answers(const struct settings *settings, struct cursor names, struct cursor places)
{
	_cleanup_(image_unrefp) struct image *image =
		image_new(settings->form == KALLSYMS ? IMAGE_KERNEL : IMAGE_ELF, "");
	bool has_names = false;

	expect(image);
	for (size_t i = 0; i < N_SITES; i++)
		expect(image_frame(image, address_of(settings, i)).image);
	cursor_take(&names, sizeof(struct name_summary));
	image_take_names(image, image->sites.items, N_SITES, names);
	image_take_places(image, image->sites.items, N_SITES, places);
	VEC_FOREACH(site, &image->sites) {
		check_site(image, site);
		expect(settings->form == ANSWERS || site->distance <= site->address);
		has_names |= site->name != 0;
	}
	return has_names;
}

bool fuzz_input(struct cursor input)
{
	_cleanup_(answers_done) struct answers answers = {};
	struct settings settings;
	struct cursor names;

	cursor_copy(&input, &settings, sizeof(settings));
	settings.form %= N_FORMS;
	if (settings.form == ANSWERS) {
		names = take_until(&input, PART_END);
		return take_answers(&settings, names, input);
	}
	ask_worker(&settings, input, &answers);
	return take_answers(&settings, BYTES_OF(answers.names), BYTES_OF(answers.places));
}

static void seed_from_program(const char *path)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	_cleanup_(answers_done) struct answers answers = {};
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct settings settings = { .form = PROGRAM };
	struct elf_section text;

	expect(read_file_at(AT_FDCWD, path, MIB, &bytes) == 0 && elf_file_open(&file, file_of(BYTES_OF(bytes))) == 0);
	text = elf_file_read_section(&file, ".text");
	settings.first_address = text.address;
	settings.stride = (uint8_t)(elf_section_cursor(text).left / N_SITES);
	ask_worker(&settings, BYTES_OF(bytes), &answers);
	for (; settings.form <= (elf_file_has_dwarf(&file) ? DEBUG_FILE : PROGRAM); settings.form++) {
		seed_put(&settings, sizeof(settings));
		seed_put(bytes.items, bytes.n);
		seed_save();
	}

	settings.form = ANSWERS;
	seed_put(&settings, sizeof(settings));
	seed_put(answers.names.items, answers.names.n);
	seed_put_text(PART_END);
	seed_put(answers.places.items, answers.places.n);
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	for (uint64_t moved_to = 0; moved_to <= MIB; moved_to += MIB) {
		SEED_PUT(struct settings, moved_to ?: KERNEL_TEXT, moved_to, KALLSYMS, .stride = 15);
		seed_put_text("0000000000000000 A fixed_percpu_data\n"
			      "ffffffff81000000 T _text\nffffffff81000000 T startup_64\n"
			      "ffffffff81000030 t __pfx_idle\nffffffff81000040 W idle\n"
			      "ffffffff81000080 T _etext\nffffffff810000a0 D jiffies\n"
			      "ffffffff810000c0 t mount\t[ext4]\nffffffff810000e0 t $x\t[ext4]\n"
			      "ffffffff81000100 t bpf_prog_filter\t[bpf]\n");
		seed_save();
	}
	for (; *files; files++)
		seed_from_program(*files);
}
