/* catalog: the loop's view of code files: mapping -> file -> image.
 * Neither a path nor an inode number is a lasting key, so a mapping is opened and checked on its own, unless it is
 * of a watched file. Mappings that turn out to be one file share it, and files of one content and path share an image.
 * A file is read only once a sample needs it. Nothing here blocks: requests go to a host, and its answers come back
 * through the calls at the end. */
#pragma once

#include "daemon/capture/recording/recording.h"
#include "daemon/catalog/dso.h"
#include "daemon/roles/message.h"

#define KALLSYMS_HIDDEN_MESSAGE                                                                                        \
	"Kernel frames have no names: /proc/kallsyms hides its addresses. That takes CAP_SYSLOG, and "                 \
	"kernel.kptr_restrict below 2."

struct catalog;

/* What one MMAP2 record, or one line of /proc/PID/maps, mapped. Forks and splits of the range share it. */
struct mapping;

struct catalog_host {
	int (*open)(void *userdata, const struct open_request *request, const char *path);
	void (*release)(void *userdata, const struct release_request *request);
	/* At most one job of each kind is under way. */
	int (*start_job)(void *userdata, const struct job *job, const uint64_t *addresses, size_t n_addresses);
	int (*read_jit)(void *userdata, const struct jit_request *request, const char *dump_path);
	void (*release_jit)(void *userdata, uint64_t serial);
	void *userdata;
	/* As file_watch_read(). Only a host whose answers have watches needs it. */
	int (*read_changes)(void *userdata, struct u32_vec *ended);
};

/* `origin` is NULL unless the mappings come from a recording. */
int catalog_new(struct catalog_host host, const struct recording_origin *origin, size_t max_held_files,
		struct catalog **ret);
void catalog_free(struct catalog *catalog);

/* For a forked copy, which cannot reach the helpers: from now on, no file is opened or read. */
void catalog_freeze(struct catalog *catalog);

/* It returns true if it will try to get the debug file of that build. Files are held meanwhile. */
struct catalog_fetcher {
	bool (*fetch)(void *userdata, const struct build_id *id);
	void *userdata;
};

void catalog_set_fetcher(struct catalog *catalog, struct catalog_fetcher fetcher);
void catalog_fetching_ended(struct catalog *catalog);

/* NULL without memory. */
struct mapping *mapping_new(struct catalog *catalog, const struct map_record *map, uint64_t mapped_ns);
struct mapping *mapping_ref(struct mapping *mapping);
void mapping_unref(struct mapping *mapping);
const char *mapping_path(const struct mapping *mapping);

bool mapping_is_untried(const struct mapping *mapping);

/* Whether mapping_open() on behalf of this process would do anything. */
bool mapping_wants_opening(const struct mapping *mapping, uint32_t pid);
void mapping_open(struct mapping *mapping, uint32_t pid, struct reach reach);

/* NULL while the answer is pending. A file that cannot be read has an image too, without rules or names.
 * Generated code has one that only says so, since its frames are each process's own. */
struct dso *mapping_dso(struct mapping *mapping);

/* For a caller that cannot wait any longer. NULL without memory. */
struct dso *mapping_unread_dso(struct mapping *mapping);

/* Whether the frame's name is on its way, which this sees to. */
bool catalog_await_name(struct catalog *catalog, struct frame frame);

struct frame catalog_kernel_frame(struct catalog *catalog, uint64_t address, uint64_t time_ns);

/* NULL while the kernel's symbols are being read, which the first call starts with a frame at `address`. If they cannot
 * be read, there are no landmarks. */
const struct landmarks *catalog_landmarks(struct catalog *catalog, uint64_t address);

/* For RECORD_KERNEL_CODE. */
void catalog_announce_kernel_code(struct catalog *catalog, const struct record *record);

/* For what bpf_list_functions() found. */
void catalog_add_earlier_kernel_code(struct catalog *catalog, struct cursor list);

/* A module has come or gone, after the samples read so far. */
void catalog_forget_modules(struct catalog *catalog);

/* Reads the files of JITs that lack names, in case those have been written since. */
void catalog_look_for_jit_names(struct catalog *catalog);

/* Sends the addresses that want names to the worker. */
void catalog_request_names(struct catalog *catalog);

/* Only those outside the kernel's core, which have names only while their module is loaded. */
void catalog_request_module_names(struct catalog *catalog);

/* Only those of files that have just been read, whose debug files may go with their container at any moment. */
void catalog_request_first_names(struct catalog *catalog);

size_t catalog_names_pending(const struct catalog *catalog);

/* Has the files that lack debug information, and have been used since then, named again if some has turned up. */
void catalog_look_for_debug_files(struct catalog *catalog, uint64_t used_since_ns);

/* Lets go of files that nothing has used for a while. */
void catalog_expire(struct catalog *catalog, uint64_t now_ns);

/* Drops the unwind rules that are kept for programs which have ended. */
void catalog_forget_unused(struct catalog *catalog);

struct catalog_counts {
	size_t images, files_held, opening;
};
struct catalog_counts catalog_counts(const struct catalog *catalog);

void catalog_file_opened(struct catalog *catalog, const struct open_reply *reply);

void catalog_jit_was_read(struct catalog *catalog, struct cursor answer);

bool catalog_is_busy(const struct catalog *catalog, enum job_kind kind);

/* False if the message answers no job that is under way. */
bool catalog_job_answered(struct catalog *catalog, enum job_kind kind, const struct message *message);

/* The worker died over its job; `fate` completes "The symbol worker ...". */
void catalog_job_failed(struct catalog *catalog, enum job_kind kind, const char *fate);

/* A job that has been delayed for so long may have to go to the back of the queue. The caller stops its worker. */
bool catalog_job_should_yield(const struct catalog *catalog, enum job_kind kind, uint64_t delay_ns);
void catalog_yield_job(struct catalog *catalog, enum job_kind kind);
