#include "daemon/image/namer.h"

#include "common/clock.h"
#include "daemon/image/demangle.h"
#include "daemon/image/file-open.h"

#define CACHE_BYTES_MAX (32 * MIB)
#define CACHE_ENTRIES_MAX 256
#define KEEP_NS (120 * NS_PER_S)

void namer_done(struct namer *namer)
{
	VEC_FOREACH(entry, &namer->cache)
		symtab_done(&entry->symtab);
	cached_symtab_vec_done(&namer->cache);
}

static void drop_oldest(struct namer *namer)
{
	symtab_done(&namer->cache.items[0].symtab);
	cached_symtab_vec_splice(&namer->cache, 0, 1, NULL, 0);
}

bool namer_expire(struct namer *namer, uint64_t now_ns)
{
	size_t bytes = 0;

	VEC_FOREACH(entry, &namer->cache)
		bytes += symtab_bytes(&entry->symtab);
	/* The newest stays however large it is, since more of its addresses are sure to follow. */
	while (namer->cache.n > CACHE_ENTRIES_MAX || (namer->cache.n > 1 && bytes > CACHE_BYTES_MAX)) {
		bytes -= symtab_bytes(&namer->cache.items[0].symtab);
		drop_oldest(namer);
	}
	while (namer->cache.n > 0 && ns_minus(now_ns, namer->cache.items[0].used_ns) > KEEP_NS)
		drop_oldest(namer);
	return namer->cache.n > 0;
}

int job_check_file(const struct job *job, int fd)
{
	struct file_stamp now;
	int r = file_stamp_of(fd, &now);

	if (r < 0)
		return r;
	return now.size == job->stamp.size && now.modified_wall_ns == job->stamp.modified_wall_ns ? 0 : -ESTALE;
}

static int read_symtab(const struct job *job, int fd, const struct debug_files *debug_files, struct symtab *symtab)
{
	if (job->source == FILE_KALLSYMS)
		return symtab_read_kallsyms(symtab, fd, job->kernel_text);
	return symtab_read_elf(symtab, fd, debug_files) ?: job_check_file(job, fd);
}

/* Makes the job's table the last in the cache. */
static int fetch(struct namer *namer, const struct job *job, int fd, const struct debug_files *debug_files)
{
	struct cached_symtab fetched = { .image_key = job->image_key };
	size_t index = 0;
	int r = cached_symtab_vec_reserve(&namer->cache, 1);

	if (r < 0)
		return r;
	while (index < namer->cache.n &&
	       memcmp(&namer->cache.items[index].image_key, &job->image_key, sizeof(job->image_key)) != 0)
		index++;
	if (index < namer->cache.n) {
		fetched = namer->cache.items[index];
		cached_symtab_vec_splice(&namer->cache, index, 1, NULL, 0);
	} else {
		r = read_symtab(job, fd, debug_files, &fetched.symtab);
	}
	if (r < 0) {
		symtab_done(&fetched.symtab);
		return r;
	}
	fetched.used_ns = monotonic_ns();
	return cached_symtab_vec_push(&namer->cache, fetched);
}

int namer_answer(struct namer *namer, const struct job *job, int fd, const struct debug_files *debug_files,
		 struct cursor addresses, struct byte_vec *out)
{
	_cleanup_(index_hash_done) struct index_hash indexes = {};
	int r = fetch(namer, job, fd, debug_files);

	while (r == 0 && addresses.left > 0) {
		uint64_t address = cursor_u64(&addresses), start;
		const char *symbol = symtab_find(&VEC_LAST(&namer->cache).symtab, address, &start);
		const uint32_t *known = index_hash_get(&indexes, (uintptr_t)symbol);
		uint32_t answer[] = { (uint32_t)MIN(address - start, UINT32_MAX), known ? *known : indexes.n };
		_cleanup_free_ char *name = known ? NULL : demangle(symbol ?: "");

		r = byte_vec_append(out, (const char *)answer, sizeof(answer));
		if (r == 0 && !known)
			r = !name ? -ENOMEM : index_hash_put(&indexes, (uintptr_t)symbol, indexes.n) ?: byte_vec_append(out, name, strlen(name) + 1);
	}
	return r;
}
