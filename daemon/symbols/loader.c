#include "daemon/symbols/loader.h"

#include "common/clock.h"
#include "common/sort.h"
#include "daemon/files/regular-file.h"
#include "daemon/symbols/elf/elf-load.h"
#include "daemon/symbols/elf/sampled-code.h"
#include "daemon/symbols/elf/unwind-tables.h"

/* Other files' samples wait meanwhile. */
#define RULES_TIME_MAX_NS (50 * NS_PER_MS)

void loader_free_table(void *table)
{
	sampled_code_free(table);
}

/* A PE file, with a 64-bit header whose directory has an entry for .NET. */
static bool is_managed(int fd)
{
	const size_t header_pointer = 0x3c, magic = 24, managed_entry = magic + 112 + 14 * 8;
	uint8_t bytes[KIB] = {};
	struct cursor file = cursor_over(bytes, sizeof(bytes)), field;

	if (pread(fd, bytes, sizeof(bytes), 0) < 0 || memcmp(bytes, "MZ", 2) != 0)
		return false;
	field = cursor_slice(file, header_pointer, 4);
	field = cursor_slice(file, cursor_u32(&field), managed_entry + 4);
	if (field.failed || memcmp(field.at, "PE\0", 4) != 0 || memcmp(field.at + magic, "\x0b\x02", 2) != 0)
		return false;
	cursor_take(&field, managed_entry);
	return cursor_u32(&field) != 0;
}

static int load(const struct job *job, int fd, struct byte_vec *out, int *ret_tables_fd)
{
	struct elf_layout layout;
	int r = elf_load(fd, job, &layout, ret_tables_fd);

	if (r == -ENOEXEC && is_managed(fd))
		return -EMEDIUMTYPE;
	if (r < 0)
		return r;
	return byte_vec_append(out, (const char *)&layout, sizeof(layout));
}

static int open_code(int fd, struct sampled_code **ret)
{
	_cleanup_(elf_file_done) struct elf_file file = {};
	_cleanup_(range_vec_done) struct range_vec covered = {};
	struct unwind_tables tables;
	int r = elf_file_open(&file, fd);

	if (r < 0)
		return r;
	tables = unwind_tables_find(&file);
	if (unwind_tables_list_functions(&tables, &covered) < 0 || VEC_SORT_BY_KEY(&covered) < 0)
		return -ENOMEM;
	return sampled_code_new(&file, &covered, ret);
}

static int find_rules(struct table_cache *cache, const struct job *job, int fd, struct cursor addresses,
		      struct byte_vec *out)
{
	struct sampled_code *code = table_cache_take(cache, job->image_key);
	uint64_t end_ns;
	int r = code ? 0 : open_code(fd, &code);

	if (r < 0)
		return r;
	end_ns = monotonic_ns() + RULES_TIME_MAX_NS;
	do {
		uint64_t address = cursor_u64(&addresses);
		struct late_rule rule = sampled_code_find_rule(code, fd, address);

		r = byte_vec_append(out, (const char *)&address, sizeof(address));
		if (r == 0)
			r = byte_vec_append(out, (const char *)&rule, sizeof(rule));
	} while (r == 0 && addresses.left > 0 && monotonic_ns() < end_ns);
	table_cache_put(cache, job->image_key, code, sampled_code_bytes(code));
	return r;
}

int loader_answer(struct table_cache *cache, const struct job *job, int fd, struct cursor addresses,
		  struct byte_vec *out, int *ret_tables_fd)
{
	int r = addresses.left > 0 ? find_rules(cache, job, fd, addresses, out) : load(job, fd, out, ret_tables_fd);

	if (r < 0)
		return r;
	return job_check_file(job, fd);
}
