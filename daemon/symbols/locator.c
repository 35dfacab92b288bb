#include "daemon/symbols/locator.h"

#include "daemon/files/regular-file.h"
#include "daemon/symbols/answer-texts.h"
#include "daemon/symbols/dwarf/dwarf-index.h"
#include "daemon/symbols/elf/debug-match.h"

/* A program that runs once is asked about when it is first seen, and before its file is let go. */
#define JOBS_OF_A_BRIEF_PROGRAM 2

struct lines {
	struct dwarf_index *index;
	unsigned n_jobs;
};

void locator_free_table(void *table)
{
	if (table)
		dwarf_index_free(((struct lines *)table)->index);
	free(table);
}

static int read_index(const struct job *job, int fd, const struct debug_files *debug_files, struct dwarf_index **ret)
{
	_cleanup_(elf_file_done) struct elf_file file = {}, debug = {}, shared = {};
	bool is_gone = job->source == FILE_GONE;
	struct elf_file *source = &file;
	struct shared_clues clues;
	int r;

	if (!is_gone) {
		r = elf_file_open(&file, fd);
		if (r < 0)
			return r;
	}
	if (!elf_file_has_dwarf(&file)) {
		source = &debug;
		r = debug_match_file(is_gone ? job->clues : debug_clues_of(&file), debug_files, &debug);
		if (r < 0)
			return r;
	}
	clues = debug_shared_clues(source);
	if (clues.build_id.size > 0) {
		r = debug_match_shared(&clues, debug_files, &shared);
		if (r < 0)
			return r;
	}
	r = dwarf_index_new(source, &shared, ret);
	if (r < 0 || is_gone)
		return r;
	return job_check_file(job, fd);
}

static int put_level(struct index_hash *indexes, const struct source_level *level, struct byte_vec *out)
{
	int r = answer_put_known(indexes, level->function, out);

	if (r == 0)
		r = answer_put_made(source_level_show(level), out);
	if (r < 0)
		return r;
	r = answer_put_text(indexes, level->file, out);
	if (r < 0)
		return r;
	return answer_put_u32(level->line, out);
}

static bool has_path(const struct split_clues *clues, const char *path)
{
	for (const char *other = clues->paths; *other; other += strlen(other) + 1)
		if (streq(other, path))
			return true;
	return false;
}

static int ask_for_split_files(struct dwarf_index *index, struct cursor addresses, struct byte_vec *out)
{
	struct split_clues clues = {};
	size_t n_paths = 0, size = 0;

	for (; addresses.left > 0; clues.n_addresses++) {
		_cleanup_free_ char *path = dwarf_index_split_path(index, cursor_u64(&addresses));

		if (!path || strlen(path) + 1 >= sizeof(clues.paths) || has_path(&clues, path))
			continue;
		if (n_paths == SPLIT_PATHS_MAX || size + strlen(path) + 1 >= sizeof(clues.paths))
			break;
		memcpy(clues.paths + size, path, strlen(path) + 1);
		size += strlen(path) + 1;
		n_paths++;
	}
	if (n_paths == 0)
		return 0;
	return byte_vec_append(out, (const char *)&clues, sizeof(clues)) < 0 ? -ENOMEM : -EINPROGRESS;
}

struct opened_files {
	struct elf_file items[DEBUG_FILES_MAX];
	size_t n;
};

static void opened_files_done(struct opened_files *files)
{
	while (files->n > 0)
		elf_file_done(&files->items[--files->n]);
}

static int put_levels(struct dwarf_index *index, const struct debug_files *split_files, struct cursor addresses,
		      struct byte_vec *out)
{
	_cleanup_(opened_files_done) struct opened_files files = {};
	_cleanup_(index_hash_done) struct index_hash indexes = {};
	struct source_level levels[INLINE_DEPTH_MAX];
	int r = 0;

	/* They are neither programs nor libraries, which is no matter here. */
	for (; split_files && files.n < split_files->n; files.n++)
		(void)elf_file_open(&files.items[files.n], split_files->fds[files.n]);
	while (r == 0 && addresses.left > 0) {
		size_t n = dwarf_index_find(index, cursor_u64(&addresses), (struct split_files){ files.items, files.n },
					    levels);

		r = answer_put_u32((uint32_t)n, out);
		for (size_t i = 0; i < n && r == 0; i++)
			r = put_level(&indexes, &levels[i], out);
	}
	return r;
}

int locator_answer(struct table_cache *cache, const struct job *job, int fd, const struct debug_files *debug_files,
		   struct cursor addresses, struct byte_vec *out)
{
	struct lines *lines = table_cache_take(cache, job->image_key);
	int r = 0;

	if (!lines && job->is_without_files)
		return -EAGAIN;
	if (!lines) {
		lines = calloc(1, sizeof(*lines));
		if (!lines)
			return -ENOMEM;
		r = read_index(job, fd, debug_files, &lines->index);
	}
	if (r < 0) {
		locator_free_table(lines);
		return r;
	}
	if (lines->n_jobs++ == JOBS_OF_A_BRIEF_PROGRAM && !job->is_for_recording)
		dwarf_index_condense(lines->index);
	if (job->may_ask_for_split_files)
		r = ask_for_split_files(lines->index, addresses, out);
	if (r == 0)
		r = put_levels(lines->index, job->split_clues.n_addresses > 0 ? debug_files : NULL, addresses, out);
	table_cache_put(cache, job->image_key, lines, dwarf_index_bytes(lines->index));
	return r;
}
