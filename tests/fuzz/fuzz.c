#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>

#include "common/clock.h"
#include "common/hash.h"
#include "common/io.h"
#include "common/text.h"

#define SEED_FILE_MAX (4 * MIB)

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);

/* 2026-10-25 12:00 UTC, the day on which the clocks go back. */
uint64_t fuzz_wall_offset_ns = UINT64_C(1792929600) * NS_PER_S;
uint64_t fuzz_now_ns;

static const char *seed_directory;
static struct byte_vec seed;

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret)
{
	uint64_t ns = fuzz_now_ns + (clock == CLOCK_REALTIME ? fuzz_wall_offset_ns : 0);

	*ret = (struct timespec){ (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	return 0;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
	abort();
}

struct cursor take_until(struct cursor *input, const char *end)
{
	const uint8_t *found = input->left > 0 ? memmem(input->at, input->left, end, strlen(end)) : NULL;
	struct cursor part = cursor_take(input, found ? (size_t)(found - input->at) : input->left);

	cursor_take(input, found ? strlen(end) : 0);
	return part;
}

void *copy_of(struct cursor bytes)
{
	void *copy = malloc(bytes.left ?: 1);

	expect(copy);
	cursor_copy(&bytes, copy, bytes.left);
	return copy;
}

char *text_of(struct cursor bytes)
{
	char *text = strndup(bytes.at ? (const char *)bytes.at : "", bytes.left);

	expect(text);
	return text;
}

int file_of(struct cursor bytes)
{
	static int fd = -1;

	if (fd < 0)
		fd = memfd_create("input", MFD_CLOEXEC);
	expect(ftruncate(fd, (off_t)bytes.left) == 0);
	expect(bytes.left == 0 || pwrite(fd, bytes.at, bytes.left, 0) == (ssize_t)bytes.left);
	return fd;
}

bool is_safe_to_show(const char *text)
{
	static const uint32_t least[] = { 0x20, 0xa0, 0x800, 0x10000 };

	for (const uint8_t *at = (const uint8_t *)text; *at;) {
		unsigned n_more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
		uint32_t code = *at++ & (n_more == 0 ? 0xff : 0x7f >> (n_more + 1));

		if (at[-1] >= 0xf8 || (n_more == 0 && code >= 0x7f))
			return false;
		for (unsigned i = 0; i < n_more; i++, at++) {
			if (*at >> 6 != 2)
				return false;
			code = code << 6 | (*at & 0x3f);
		}
		if (code < least[n_more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
			return false;
	}
	return true;
}

void seed_put(const void *bytes, size_t size)
{
	expect(byte_vec_append(&seed, bytes, size) == 0);
}

void seed_put_text(const char *text)
{
	seed_put(text, strlen(text));
}

void seed_put_file(const char *path)
{
	expect(read_file_at(AT_FDCWD, path, SEED_FILE_MAX, &seed) == 0);
}

void seed_replace(size_t offset, const void *bytes, size_t size)
{
	expect(byte_vec_splice(&seed, offset, size, bytes, size) == 0);
}

size_t seed_size(void)
{
	return seed.n;
}

void seed_save(void)
{
	_cleanup_close_ int fd = -1;
	static unsigned n_seeds;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%03u", seed_directory, n_seeds++);
	fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	expect(fd >= 0 && write_all(fd, seed.items, seed.n) == 0);
	if (!fuzz_input(BYTES_OF(seed))) {
		fprintf(stderr, "The seed %s is not a valid input. Bring it up to date with its parser.\n", path);
		exit(EXIT_FAILURE);
	}
	seed.n = 0;
}

void seed_texts(uint8_t parser, const char *const *texts)
{
	for (; *texts; texts++) {
		SEED_PUT(uint8_t, parser);
		seed_put_text(*texts);
		seed_save();
	}
}

static void ignore_log(int priority, const char *message)
{
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
	/* An input must take the same path each time. */
	hash_seed = 1;
	/* It has summer time, and needs no file. */
	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", true);
	text_setup();
	log_set_sink(ignore_log);
	if (*argc < 3 || !streq((*argv)[1], "--seeds"))
		return 0;
	seed_directory = (*argv)[2];
	fuzz_make_seeds(*argv + 3);
	exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz_input(cursor_over(data, size));
	return 0;
}
