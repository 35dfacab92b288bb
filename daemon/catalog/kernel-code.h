/* kernel-code: frames in the kernel. Its own code never moves, and /proc/kallsyms names it. Modules and BPF programs
 * come and go, and take each other's addresses. */
#pragma once

#include "daemon/catalog/code-map.h"
#include "daemon/catalog/jobs.h"

struct kernel_code {
	const struct catalog_context *context;
	struct code_files *files;
	struct jobs *jobs;

	struct dso *dso;
	struct code_file *kallsyms; /* NULL until it is open */
	bool is_opening;
	bool has_module_frames; /* that have not been asked about */
	struct code_map *bpf;
	struct image *named; /* a site for each function that has come as a name, with the name's id as its address */
};

/* Whether the recording is of the kernel that runs here. */
bool was_recorded_on_this_kernel(const struct recording_origin *origin);

/* Call kernel_code_done() also after a failure. */
int kernel_code_init(struct kernel_code *kernel, const struct catalog_context *context, struct code_files *files,
		     struct jobs *jobs);
void kernel_code_done(struct kernel_code *kernel);

struct frame kernel_code_frame(struct kernel_code *kernel, uint64_t address, uint64_t time_ns);

/* For a frame from /proc, which hides addresses. With "" it has no name either. */
struct frame kernel_code_frame_named(struct kernel_code *kernel, const char *name);

/* NULL while the kernel's symbols are being read, which the first call starts with a frame at `address`. If they cannot
 * be read, there are no landmarks. */
const struct landmarks *kernel_code_landmarks(struct kernel_code *kernel, uint64_t address);

/* For RECORD_KERNEL_CODE. */
void kernel_code_announce(struct kernel_code *kernel, const struct record *record);

/* Asks for the BPF programs that were loaded before the records began. */
int kernel_code_list_earlier(struct kernel_code *kernel);

/* Frames outside the kernel's core have names only while their module is loaded, so this asks for those. */
void kernel_code_request_module_names(struct kernel_code *kernel);

/* A module has come or gone, after the samples read so far. */
void kernel_code_forget_modules(struct kernel_code *kernel);

/* After code_files_expire(). */
void kernel_code_expire(struct kernel_code *kernel);
