/* The catalog's parts: mapping.c opens mappings, catalog.c keeps the files, and catalog-jobs.c has them read. */
#pragma once

#include <sys/queue.h>

#include "daemon/image/catalog.h"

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
	struct image *image;
	unsigned n_mappings;
	uint64_t n_holds; /* 0 once the opener has let it go */
	uint64_t used_ns;
	unsigned n_lost_jobs; /* that a worker died over, or never got */
	uint64_t retry_ns;    /* when to try the last of them again, or 0 */
	bool names_wanted;    /* it is in the queue of JOB_NAME */
	TAILQ_ENTRY(code_file) by_use, in_queue;
	char path[];
};

TAILQ_HEAD(code_file_list, code_file);
DEFINE_HASH(code_file_hash, struct digest, struct code_file *);
DEFINE_HASH(mapping_hash, struct digest, struct mapping *);
DEFINE_HASH(opening_hash, uint64_t, struct mapping *);

struct lane {
	struct code_file_list queue; /* its head is with the worker if `serial` is set */
	uint64_t serial;
};

struct catalog {
	struct catalog_host host;
	bool is_recording, same_kernel;
	struct recording_origin origin;
	uint64_t now_ns, last_serial;

	struct opening_hash opening; /* by cookie */
	struct mapping_hash shared;  /* the vDSO, the kernel and a recording's files need opening only once */
	struct image *kernel;

	struct code_file_hash files;
	struct code_file_list held, released; /* least recently used first */
	size_t n_held, max_held, n_released;
	struct image_hash images;

	struct lane lanes[N_JOB_KINDS];
	size_t n_naming; /* the sites in the JOB_NAME under way */
};

/* Takes over one hold. NULL without memory. */
struct code_file *catalog_hold_file(struct catalog *catalog, enum file_source source, const struct file_stamp *stamp,
				    const char *path);
void catalog_use_file(struct catalog *catalog, struct code_file *file);

/* A new reference to the image of this content and path. `layout` is NULL for a file that was not read. */
struct image *catalog_intern_image(struct catalog *catalog, const char *path, const struct elf_layout *layout);

/* Takes over the reference. */
void code_file_set_image(struct code_file *file, struct image *image);
void code_file_drop_image(struct code_file *file);

/* The sites that wait for names from this very file. */
static inline size_t code_file_count_unanswered(const struct code_file *file)
{
	return file->image && file->image->file == file ? image_count_unanswered(file->image) : 0;
}

void catalog_queue_load(struct catalog *catalog, struct code_file *file);
void catalog_retry_lost_job(struct catalog *catalog, struct code_file *file);
int catalog_open_kernel(struct catalog *catalog);
