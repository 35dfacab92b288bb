/* protocol: all that the loop and its helper processes say to each other.
 *
 *   loop --request--> opener --job and files--> symbol worker        loop --request--> writer, downloader, renamer
 *     ^------answer-----'                            |                 ^------answer-----'
 *     '---------------------answer-------------------'
 *
 * An answer has the type and the id of its request. requests.h sees to it that each request gets one reply in time.
 * The loop never holds a file, since even closing one can block. The opener holds them, known by their stamps, and
 * attaches the descriptors to each job that it passes on to a worker. */
#pragma once

#include <linux/perf_event.h>

#include "common/hash.h"
#include "daemon/capture/record.h"
#include "daemon/code/address-range.h"
#include "daemon/code/debug-clues.h"
#include "daemon/runtime/interpreter-kind.h"

/* A helper is this executable again, with its role as argv[0]. */
#define OPENER_ROLE "profd-opener"
#define WORKER_ROLE "profd-symbols"
#define READER_ROLE "profd-reader"
#define DOWNLOAD_ROLE "profd-download"
#define WRITER_ROLE "profd-store"
#define RENAMER_ROLE "profd-renamer"

/* Where the downloader leaves debug files. */
#define FETCH_CACHE_VARIABLE "DEBUGINFOD_CACHE_PATH"

/* Every helper's socket to the loop. */
#define HELPER_LOOP_FD 3

/* The opener's further descriptors: its socket to the counter port, the loop's inotify instance, and a socket for each
 * worker, by its enum helper. A worker has the other end of one of those. */
#define OPENER_COUNTERS_FD (HELPER_LOOP_FD + 1)
#define OPENER_NOTICES_FD (HELPER_LOOP_FD + 2)
#define OPENER_JOBS_FD(worker) (HELPER_LOOP_FD + 3 + (worker))
#define WORKER_JOBS_FD (HELPER_LOOP_FD + 1)

/* Each comment has the request's body, and after the arrow that of the answer. */
enum message_type {
	/* To the opener. */
	MESSAGE_LIST_PIDS,      /* a cgroup's path or "" -> 32-bit pids */
	MESSAGE_READ_PROCESS,   /* process_request -> snapshot_header, and what follows that */
	MESSAGE_LOOK_UP_CGROUP, /* a 64-bit id -> its path or "" */
	MESSAGE_OPEN_FILE,      /* open_request, a path -> open_reply */
	MESSAGE_RELEASE_FILE,   /* release_request; no answer */
	MESSAGE_READ_JIT,       /* jit_request, the path of a jitdump file or "" -> jit_reply, bytes */
	MESSAGE_RELEASE_JIT,    /* a 64-bit serial; no answer */
	MESSAGE_READ_MEMORY,    /* memory_request -> memory_reply, bytes */
	MESSAGE_LIST_BPF,     /* nothing -> for each function of a BPF program, its 64-bit start and end and its name */
	MESSAGE_OPEN_COUNTER, /* counter_request, a cgroup's path or "" -> a 32-bit error, a descriptor */
	MESSAGE_OPEN_COPIER,  /* copier_request -> a 32-bit error, a descriptor */
	MESSAGE_OPEN_REPORTER, /* a cgroup's id or 0, in 64 bits -> a 32-bit error, the ring's descriptor */
	MESSAGE_OPEN_VISITS,   /* visits_request, a cgroup's path or "" -> visits_reply, a socket for visit-format.h */
	MESSAGE_PING,          /* nothing -> a 32-bit error if the opener has no descriptor to spare */

	/* Only from the counter port, on which a thread of the loop's process may wait. MESSAGE_OPEN_COUNTER may come
	 * from there too, and then with the descriptor of its group's leader. */
	MESSAGE_LOOK_UP_TRACEPOINT, /* its system, its name -> tracepoint_reply */

	/* To a symbol worker, mostly by way of the opener. */
	MESSAGE_JOB,        /* job, 64-bit addresses -> job_reply, and what enum job_kind says */
	MESSAGE_DEBUG_FILE, /* a descriptor that may have symbols for the next job; no answer */

	/* To the reader, by way of the opener, which attaches the process's memory. */
	MESSAGE_INSPECT, /* reader_job, a runtime_symbol for each that the runtime lists -> reader_reply,
			  * interpreter_facts
			  */
	MESSAGE_LOOK_UP, /* reader_job, interpreter_facts, function_refs -> reader_reply, and what enum finding says */
	MESSAGE_WALK,    /* reader_job, interpreter_facts, for each sample a walk_start and its stack -> reader_reply,
			    walks_header */

	/* To the writer, which answers each with a writer_report. daemon/store/ has these types. */
	MESSAGE_STORE_OPEN,   /* writer_settings. The first request to each writer, and again when the limits change. */
	MESSAGE_STORE_WRITE,  /* a batch */
	MESSAGE_STORE_VERIFY, /* nothing */
	MESSAGE_STORE_CLOSE,  /* nothing. It is answered once the store is closed. */
	MESSAGE_STORE_TIDIED, /* a notice from the writer, which answers no request */

	/* Each of these has a process to itself, which is killed once it has answered. So ask one at a time. */
	MESSAGE_DOWNLOAD, /* a build_id -> a 32-bit error: 0 if the debug file is now in the cache */
	MESSAGE_RENAME,   /* nothing -> rename_reply */

	/* In place of an answer that the opener cannot give, with the request's id: a 32-bit error. */
	MESSAGE_FAILURE,
};

/* Counters */

struct counter_request {
	struct perf_event_attr attr;
	int64_t cpu;
};

struct tracepoint_reply {
	int32_t error;
	uint32_t id;
};

/* One for history's counters, and one for each recording session's. */
#define COPIER_INSTANCES 5

enum copier_part {
	COPIER_RECIPES, /* the map to write them in */
	COPIER_OUTPUT,  /* an event with `attr` on `cpu`, which the instance writes to from now on */
	COPIER_PROGRAM,
};

struct copier_request {
	enum copier_part part;
	uint32_t instance, cpu;
	uint64_t attempt; /* it grows with each set of counters, so that a late request for an earlier one is refused */
	struct perf_event_attr attr;
};

/* Visits */

struct visits_request {
	uint32_t stack_size;
};

struct visits_reply {
	int32_t error;
	int32_t bpf_error; /* why the method is VISIT_PROC */
	enum visit_method method;
};

/* Processes */

enum snapshot_depth {
	SNAPSHOT_IDENTITY,     /* parent, user, executable and command line */
	SNAPSHOT_FULL,         /* also maps and threads */
	SNAPSHOT_COMMAND_LINE, /* nothing else */
};

struct process_request {
	uint32_t pid, depth;
};

/* The files from /proc follow, each as a 32-bit length and its contents, and then a snapshot_thread for each thread. */
struct snapshot_header {
	uint32_t pid;
	uint32_t depth;
	int32_t error;          /* -ESRCH if the process has gone */
	uint32_t files_uid;     /* the owner of its files in /proc, which is root unless it is dumpable */
	uint32_t has_own_users; /* it is in a user namespace other than ours */
	uint32_t users_owner;   /* who made the outermost one around it; UINT32_MAX if that is not known */
	uint64_t read_begin_ns, read_end_ns;
	uint64_t suspended_ns; /* CLOCK_BOOTTIME less CLOCK_MONOTONIC, modulo 2^64 */
};

struct snapshot_thread {
	uint32_t tid;
	char name[TASK_NAME_SIZE];
};

#define COMMAND_LINE_MAX 4096

/* A process's code is read in blocks, and a little beyond, since an instruction may straddle two. */
#define MEMORY_BLOCK_SIZE (16 * KIB)
#define MEMORY_READ_SIZE (MEMORY_BLOCK_SIZE + 256)

struct memory_request {
	uint32_t pid, tid;
	uint64_t address;
};

struct memory_reply {
	uint64_t read_ns;
};

/* Files */

#define REACH_TASKS_MAX 4

/* One state of one file. */
struct file_stamp {
	uint64_t device, inode, size;
	uint64_t modified_wall_ns, changed_wall_ns;
	uint32_t owner;
	uint32_t is_served; /* by a program, which may give other bytes at each read */
	uint64_t path;      /* a digest of the one that it was opened by */
};

enum file_source {
	FILE_MAPPED,   /* by a live process, or one that died a moment ago */
	FILE_RECORDED, /* named in a recording */
	FILE_VDSO,
	FILE_VDSO_32, /* copied from the process, since ours is another */
	FILE_KALLSYMS,
	FILE_GONE, /* only in history: a job has nothing but its clues, and the debug files */
};

/* Tasks through which a mapped file may be reached: the one that ran it, then its ancestors. 0 ends the list. */
struct reach {
	uint32_t tids[REACH_TASKS_MAX];
};

struct open_request {
	enum file_source source;
	struct reach reach;
	uint64_t start, end;
	struct inode_id inode;
	uint64_t mapped_ns;
};

struct open_reply {
	int32_t error;
	uint32_t same_inode; /* always so for FILE_MAPPED */
	struct file_stamp stamp;
	/* While a file is held, no other can get its inode number. If nothing has changed it either, a later mapping of
	 * that number is of the same bytes. This is the file's watch in the loop's inotify instance, or 0 if it has
	 * none. */
	uint32_t watch;
	/* So is its process's root, so that holding them keeps nothing from being unmounted. */
	uint32_t is_on_root_mount;
};

/* In place of a watch that has ended: any file may have changed. */
#define WATCH_ALL UINT32_MAX

/* Each successful open is one hold, so a release cannot cancel an open whose reply is still on its way. */
struct release_request {
	struct file_stamp stamp;
	uint64_t n_holds;
};

/* For the next bytes of a program's perf map or jitdump file. */
struct jit_request {
	uint64_t serial; /* the opener keeps its place in the file under this, until it is released */
	uint32_t pid, tid, uid;
	uint64_t began_wall_ns, ended_wall_ns;
	uint64_t recorded_wall_ns; /* a process that has had the pid since then is the recorded one; 0 if none is */
	bool is_for_recording;
	bool reuses_addresses; /* of generated code that an earlier program of the process had */
	bool is_search;     /* for the next of the bytes that have been read before, to find forgotten names in them */
	bool truncates_map; /* so all of the map is the program's own once it has been written to */
	bool prefers_dump;
};

struct jit_reply {
	uint64_t read_begin_ns, read_end_ns;
	uint64_t modified_wall_ns; /* 0 if there is no file */
	bool is_jitdump, has_more;
	bool is_abandoned;                    /* it has grown beyond what is read */
	bool begins_again, begins_in_a_line;  /* the file is new or rewritten */
	bool skips_backlog;                   /* only the end of the map is read */
	bool is_search_complete;              /* a search that has no more bytes may also have been given up */
	bool is_search_put_off;               /* it has used up its allowance */
	bool skips_old_lines;                 /* which may be an earlier program's */
	bool is_successors;                   /* it was written after the program had ended, and is not read */
	uint32_t told_to_keep_frame_pointers; /* a set of runtimes, by the process's options */
};

/* Jobs */

#define SEGMENTS_MAX 16
#define PLTS_MAX 4
#define SITES_PER_JOB 65536

/* What a file's DWARF says about the file into which dwz has moved part of it. */
struct shared_clues {
	struct build_id build_id;
	char path[235]; /* not always terminated */
};

#define SPLIT_PATHS_MAX 8

/* The files of split DWARF that a job's first addresses need. */
struct split_clues {
	uint32_t n_addresses;
	char paths[2044]; /* each is terminated, and an empty one ends them */
};

/* Each kind has a worker of its own, so that a slow symbol table never holds up the samples that wait for a load, nor
 * slow DWARF the names. In an answer, a text is a 32-bit index among the answer's texts, followed by the string the
 * first time. */
enum job_kind {
	/* An elf_layout, and the descriptor of the unwind tables. With addresses, which are as late-rule.h has them,
	 * it is instead each address again and its late_rule. That answer may end early.
	 * -EMEDIUMTYPE for an assembly of .NET. */
	JOB_LOAD,
	/* A name_summary. Then, for each address, its 32-bit distance from its function's start, and its name as a
	 * text. */
	JOB_NAME,
	/* For each address, a 32-bit count of levels. Each level, outermost first, is a function and a file as texts,
	 * and a 32-bit line. -ENOENT if the debug file, or the one that it shares, is missing.
	 * -EINPROGRESS and split_clues, with which the job should come again. */
	JOB_LOCATE,
	N_JOB_KINDS,
};

struct job {
	enum job_kind kind;
	enum file_source source;
	bool is_for_recording;
	bool is_without_files;       /* it skips the opener, and gets -EAGAIN if the worker needs them */
	bool may_use_fetched;        /* they are on history's disk, which otherwise cannot hold up names */
	bool is_for_several_devices; /* so no debug file will do that is only for the file of this job */
	bool has_local_debug_files;  /* such ones come with it; set by the opener */
	bool may_ask_for_split_files;
	struct file_stamp stamp;
	uint64_t content_seed;
	struct digest image_key;
	struct debug_clues clues;
	struct shared_clues shared_clues;
	struct split_clues split_clues;
	uint64_t kernel_text; /* where _text was when the addresses were recorded, or 0 for this boot */
};

struct job_reply {
	int32_t error;
	uint32_t has_local_debug_files; /* as in the job */
};

/* Kernel code that tells what a CPU was doing when a sample has no pid. */
enum landmark_kind {
	LANDMARK_NONE,
	LANDMARK_SOFTIRQ,
	LANDMARK_HARDIRQ,
	LANDMARK_TASK, /* only tasks other than the idle one run it */
};

struct landmark {
	struct address_range range;
	uint32_t kind;
};

/* Those that are not in use have empty ranges, and come last. */
struct landmarks {
	struct landmark all[12];
};

struct name_summary {
	uint8_t has_debug_file, has_dwarf;
	struct shared_clues shared_clues;
	struct address_range kernel_core;
	struct landmarks landmarks;
};

struct code_segment {
	uint64_t file_offset, size, address;
};

enum plt_kind {
	PLT_JUMPS,    /* stubs that only jump */
	PLT_LAZY,     /* stubs that may push an index for the loader */
	PLT_LAZY_IBT, /* the same, each behind an endbr */
};

struct plt {
	struct address_range range;
	uint64_t kind;
};

/* Unused entries are zero. */
struct elf_layout {
	struct digest content;
	struct code_segment segments[SEGMENTS_MAX];
	struct plt plts[PLTS_MAX];
	struct address_range entry; /* empty unless it is a program or a loader */
	struct debug_clues clues;
	uint32_t runtimes;                                  /* that it holds, as a set (see runtime.h) */
	uint16_t has_stale_frame_pointers;                  /* in its Go code, as go-table.h describes */
	uint16_t has_late_rules;                            /* its instructions can be read */
	struct runtime_symbol symbols[RUNTIME_SYMBOLS_MAX]; /* that its interpreter_kind lists, if it holds one */
};

/* The reader */

#define FUNCTIONS_PER_JOB 256

struct reader_job {
	uint32_t tid;         /* any thread of the process */
	uint32_t runtime;     /* its bit */
	uint64_t deadline_ns; /* a job that has been given up may still reach the next reader */

	/* Tells one program's memory from that of the next to have the thread's id. The opener fills it in for an
	 * inspection, and refuses any other job that has the wrong one. */
	uint64_t address_space;

	uint64_t serial; /* of the interpreter, under which the reader keeps what it has read */
	uint32_t uid;    /* whose bounds that counts against */

	/* It is about the same thread as the last, whose memory the reader has kept open, and so spares the opener. */
	uint32_t is_without_file;
};

struct reader_reply {
	int32_t error; /* -ESRCH if the process has gone */
	uint32_t busy_us;
	uint64_t address_space; /* the job's */
};

/* The answer may end early. For each function, one of these as 32 bits. The name and the file follow as strings. The
 * lines are a 32-bit number of line_ranges, and then those. */
enum finding {
	FOUND_NOTHING,
	FOUND_NAMES,
	FOUND_NAMES_AND_LINES,
	FOUND_PLACE, /* after the strings: `line`, `n_inlined` and `inlined` of a function_text */
};

/* It may have fewer walks than were asked for. The functions follow, each a 64-bit key and two strings: its name and
 * its file. Each walk is then a walk_exit, a 32-bit number of walked_frames, and those. Their functions count from 0.
 */
struct walks_header {
	uint32_t n_functions, n_walks;
};

/* The renamer */

struct rename_reply {
	uint8_t has_renamed; /* it has stored some names */
	uint8_t has_met_damage;
};

/* Who answers */

/* The process that answers a request. It follows from the request's type, and for a job from the job's kind. */
enum helper {
	HELPER_LOADER = JOB_LOAD,
	HELPER_NAMER = JOB_NAME,
	HELPER_LOCATOR = JOB_LOCATE,
	HELPER_READER = N_JOB_KINDS,
	N_WORKERS,
	HELPER_OPENER = N_WORKERS,
	HELPER_WRITER,
	HELPER_DOWNLOADER,
	HELPER_RENAMER,
	N_HELPERS,
};

/* A confined process that gets its jobs by way of the opener. */
static inline bool helper_is_worker(enum helper helper)
{
	return helper < HELPER_OPENER;
}

/* `head` is the beginning of the request's body. */
enum helper protocol_helper_for(enum message_type type, const void *head);

/* How long the helper may take over a request. */
uint64_t protocol_time_limit_ns(enum helper helper);
