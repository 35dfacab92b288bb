/* jobs: has the symbol workers read the files, first for their unwind tables and later for the names of their sites.
 * Each kind of job has a worker and a queue, and one job under way at a time. A file on a dead mount would hold up all
 * the others, so a slow job makes way, and files that have been slow go last. */
#pragma once

#include "daemon/catalog/code-files.h"
#include "daemon/catalog/fetcher.h"

#define KALLSYMS_HIDDEN_MESSAGE                                                                                        \
	"Kernel frames have no names: /proc/kallsyms hides its addresses. That takes CAP_SYSLOG, and "                 \
	"kernel.kptr_restrict below 2."

struct job_queue {
	struct code_file_list files;
	bool is_busy;   /* the first file is with the worker */
	size_t n_sites; /* in that job */
};

struct jobs {
	const struct catalog_context *context;
	struct code_files *files;
	struct fetcher fetcher;
	struct job_queue queues[N_JOB_KINDS];
	struct split_clues split_clues; /* for the next job of the file that needs them */
	const struct code_file *split_file;
	uint64_t slow_device; /* of the last job that had to make way, until another there succeeds */
	bool has_new_dsos;
};

/* It must not move afterwards. */
void jobs_init(struct jobs *jobs, const struct catalog_context *context, struct code_files *files);
void jobs_done(struct jobs *jobs);

/* For a file that is held and unread. */
void jobs_load(struct jobs *jobs, struct code_file *file);

/* For a late rule (late-rule.h) that the dso lacks. False if none will come. */
bool jobs_request_rule(struct jobs *jobs, struct dso *dso, uint64_t address);

/* Sends the addresses that want names or lines to the workers. Each job has its price, so call it only when those will
 * soon be needed. */
void jobs_request_names(struct jobs *jobs);

/* Only for the names of one file. */
void jobs_request_names_of(struct jobs *jobs, struct code_file *file);

/* Only for files that have just been read, whose debug files may go with their container at any moment. */
void jobs_request_first_names(struct jobs *jobs);

/* Has the files that lack debug information, and have been used since then, named again if some has turned up. */
void jobs_look_for_debug_files(struct jobs *jobs, uint64_t used_since_ns);

/* The sites that wait for a name or a line. */
size_t jobs_count_unanswered(const struct jobs *jobs);

static inline bool jobs_are_busy(const struct jobs *jobs, enum job_kind kind)
{
	return jobs->queues[kind].is_busy;
}
