/* The catalog's parts: mapping.c opens mappings, catalog.c keeps the files, and catalog-jobs.c has them read in the
 * order that catalog-order.c chooses. catalog-watched.c knows those that need no opening. jit.c and kernel-code.c look
 * after the code that has no file, and jit-bounds.c after the memory for its names. */
#pragma once

#include <sys/queue.h>

#include "daemon/catalog/code-map.h"
#include "daemon/catalog/jit.h"

#define NO_DEVICE UINT64_MAX

enum file_state {
	FILE_UNREAD,
	FILE_LOADING, /* queued, or with the worker */
	FILE_READ,    /* it has its image, even if reading failed */
};

struct code_file {
	struct digest key; /* of stamp and path */
	struct file_stamp stamp;
	enum file_source source;
	enum file_state state;
	struct dso *dso;
	unsigned n_mappings;
	uint64_t n_holds;                 /* 0 once the opener has let it go */
	const struct mapping *opened_for; /* last; NULL if that one has ended */
	uint64_t used_ns, orphaned_ns;
	uint32_t watch; /* 0 unless it has been held and unchanged since `watched_ns` */
	uint64_t watched_ns;
	struct digest inode_key;
	unsigned n_lost_jobs; /* that a worker died over, or never got */
	uint64_t retry_ns;    /* when to try the last of them again, or 0 */
	uint64_t fetching_until_ns;
	bool wants_search; /* for a debug file */
	bool is_queued[N_JOB_KINDS];
	unsigned n_yields;
	TAILQ_ENTRY(code_file) by_use, in_queue[N_JOB_KINDS];
	char path[];
};

TAILQ_HEAD(code_file_list, code_file);
DEFINE_HASH(code_file_hash, struct digest, struct code_file *);
DEFINE_HASH(mapping_hash, struct digest, struct mapping *);
DEFINE_HASH(opening_hash, uint64_t, struct mapping *);

DEFINE_HASH(jit_hash, uint64_t, struct jit *);

struct lane {
	struct code_file_list queue; /* its head is with the worker if `serial` is set */
	uint64_t serial;
	size_t n_sites; /* in the job under way */
};

struct catalog {
	struct catalog_host host;
	struct catalog_fetcher fetcher;
	bool is_recording, is_frozen, same_kernel, has_new_images, has_module_frames;
	struct recording_origin origin;
	uint64_t now_ns, last_serial;

	struct opening_hash opening; /* by cookie */
	struct mapping_hash shared;  /* the vDSO, the kernel and a recording's files need opening only once */
	struct dso *kernel;
	struct code_map *bpf;
	struct jit_hash jits;    /* by serial */
	size_t n_jit_bytes_read; /* since all of them were last bounded */

	struct code_file_hash files;
	struct code_file_list held, released; /* least recently used first */
	size_t n_held, max_held, n_released;
	struct dso_hash images;

	struct code_file_hash watched; /* by inode and path */
	uint64_t changes_read_ns, n_changes;

	struct lane lanes[N_JOB_KINDS];
	uint64_t slow_device; /* of the last job that had to make way, until another there succeeds */
};

/* Takes over one hold. NULL without memory. */
struct code_file *catalog_hold_file(struct catalog *catalog, enum file_source source, const struct file_stamp *stamp,
				    const char *path);
void catalog_use_file(struct catalog *catalog, struct code_file *file);

void catalog_watch(struct catalog *catalog, struct code_file *file, struct inode_id inode, uint32_t watch);
void catalog_unwatch(struct catalog *catalog, struct code_file *file);

/* The file that a mapping made at that time is certain to be of, or NULL. */
struct code_file *catalog_find_watched(struct catalog *catalog, struct inode_id inode, const char *path,
				       uint64_t mapped_ns);

/* These give a new reference, or NULL without memory. */
struct dso *catalog_intern_image(struct catalog *catalog, const struct code_file *file,
				 const struct elf_layout *layout);
struct dso *catalog_intern_unread_image(struct catalog *catalog, const char *path);

/* Takes over the reference. */
void code_file_set_image(struct code_file *file, struct dso *dso);
void code_file_drop_image(struct code_file *file);

/* The sites that wait for names from this very file. */
static inline size_t code_file_count_unanswered(const struct code_file *file)
{
	if (!file->dso || file->dso->file != file)
		return 0;
	return MAX(dso_count_unanswered(file->dso, JOB_NAME), dso_count_unanswered(file->dso, JOB_LOCATE));
}

static inline bool code_file_is_queued(const struct code_file *file)
{
	return memchr(file->is_queued, true, sizeof(file->is_queued));
}

/* Returns the head of the queue, which is not empty. */
struct code_file *catalog_put_least_suspect_first(struct catalog *catalog, enum job_kind kind);

void catalog_queue_load(struct catalog *catalog, struct code_file *file);
void catalog_retry_lost_job(struct catalog *catalog, struct code_file *file);
int catalog_open_kernel(struct catalog *catalog);
bool was_recorded_on_this_kernel(const struct recording_origin *origin);

void jit_free(struct jit *jit);
uint32_t jit_uid(const struct jit *jit);
size_t jit_bytes(const struct jit *jit);

/* The log tells which bound it was for: so many bytes for `whom`. */
void jit_shrink(struct jit *jit, size_t max_bytes, const char *whom, size_t bound_bytes);

void catalog_bound_jit(const struct catalog *catalog, struct jit *jit);
void catalog_bound_all_jits(const struct catalog *catalog);
size_t catalog_count_reading_jits(const struct catalog *catalog);
void catalog_expire_jits(struct catalog *catalog);
