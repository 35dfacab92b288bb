#include "daemon/symbols/elf/debug-match.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>

static bool has_section(const struct elf_file *file, const char *name)
{
	return elf_file_find_section(file, name, &(GElf_Shdr){});
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
	return has_section(file, ".debug_info") || has_section(file, ".zdebug_info");
}

static uint32_t checksum_of(int fd)
{
	static uint8_t block[64 * KIB];
	uint32_t checksum = 0;
	ssize_t n_read;

	for (off_t offset = 0; (n_read = pread(fd, block, sizeof(block), offset)) > 0; offset += n_read)
		checksum = lzma_crc32(block, (size_t)n_read, checksum);
	return checksum;
}

static bool has_build_id(const struct elf_file *file, struct build_id wanted)
{
	struct build_id found = elf_file_build_id(file);

	return memcmp(&wanted, &found, sizeof(wanted)) == 0;
}

struct debug_clues debug_clues_of(const struct elf_file *file)
{
	struct debug_clues clues = { .build_id = elf_file_build_id(file) };

	STRING_SET(clues.link, dwelf_elf_gnu_debuglink(file->elf, &clues.checksum) ?: "");
	return clues;
}

/* The debug link's checksum takes reading the whole debug file, so it is only for a file without a build id. */
static bool is_same_build(const struct debug_clues *clues, const struct elf_file *debug, int debug_fd)
{
	if (clues->build_id.size > 0)
		return has_build_id(debug, clues->build_id);
	return *clues->link && checksum_of(debug_fd) == clues->checksum;
}

/* A link may lead back to the stripped file itself, which has neither. */
int debug_match_file(struct debug_clues clues, const struct debug_files *candidates, struct elf_file *ret)
{
	for (int needs_dwarf = 1; needs_dwarf >= 0; needs_dwarf--)
		for (size_t i = 0; i < candidates->n; i++) {
			_cleanup_(elf_file_done) struct elf_file debug = {};

			if (elf_file_open(&debug, candidates->fds[i]) == 0 &&
			    (needs_dwarf ? elf_file_has_dwarf(&debug) : has_section(&debug, ".symtab")) &&
			    is_same_build(&clues, &debug, candidates->fds[i])) {
				*ret = TAKE(debug, (struct elf_file){});
				return 0;
			}
		}
	return -ENOENT;
}

struct shared_clues debug_shared_clues(const struct elf_file *file)
{
	struct cursor link = elf_section_cursor(elf_file_read_section(file, ".gnu_debugaltlink"));
	struct shared_clues clues = {};

	STRING_SET(clues.path, cursor_string(&link));
	clues.build_id.size = (uint8_t)MIN(link.left, BUILD_ID_MAX);
	cursor_copy(&link, clues.build_id.bytes, clues.build_id.size);
	return clues;
}

int debug_match_shared(const struct shared_clues *clues, const struct debug_files *candidates, struct elf_file *ret)
{
	for (size_t i = 0; i < candidates->n; i++) {
		_cleanup_(elf_file_done) struct elf_file shared = {};

		/* It is neither a program nor a library, which is no matter here. */
		(void)elf_file_open(&shared, candidates->fds[i]);
		if (has_build_id(&shared, clues->build_id)) {
			*ret = TAKE(shared, (struct elf_file){});
			return 0;
		}
	}
	return -ENOENT;
}
