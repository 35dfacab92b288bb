/* mapping: what one MMAP2 record, or one line of /proc/PID/maps, mapped, and the way from that to its file and its dso.
 * Forks and splits of the range share it. Neither a path nor an inode number is a lasting key, so each mapping is
 * opened and checked on its own, unless it is of a watched file. The file is read only once a sample needs it. */
#pragma once

#include "daemon/catalog/jobs.h"

struct mapping;

DEFINE_HASH(mapping_hash, struct digest, struct mapping *);

struct mappings {
	const struct catalog_context *context;
	struct code_files *files;
	struct jobs *jobs;
	struct mapping_hash shared;   /* the vDSO and a recording's files need opening only once */
	LIST_HEAD(, mapping) opening; /* each holds a reference */
	size_t n_opening;
};

void mappings_init(struct mappings *mappings, const struct catalog_context *context, struct code_files *files,
		   struct jobs *jobs);

/* Whoever else has a mapping must have let it go. */
void mappings_done(struct mappings *mappings);

/* NULL without memory. */
struct mapping *mapping_new(struct mappings *mappings, const struct map_record *map, uint64_t mapped_ns);
struct mapping *mapping_ref(struct mapping *mapping);
void mapping_unref(struct mapping *mapping);
const char *mapping_path(const struct mapping *mapping);

bool mapping_is_untried(const struct mapping *mapping);

/* Whether mapping_open() on behalf of this process would do anything. */
bool mapping_wants_opening(const struct mapping *mapping, uint32_t pid);
void mapping_open(struct mapping *mapping, uint32_t pid, struct reach reach);

/* NULL while an answer is pending. A file that cannot be read has a dso too, without rules or names. Generated code has
 * one that only says so, since its frames are each process's own. */
struct dso *mapping_dso(struct mapping *mapping);

/* NULL unless its file has been read. This has nothing opened or read. */
const struct dso *mapping_loaded_dso(const struct mapping *mapping);

/* For a caller that cannot wait any longer. NULL without memory. */
struct dso *mapping_unread_dso(struct mapping *mapping);
