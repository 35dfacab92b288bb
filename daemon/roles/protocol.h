/* protocol: what the loop asks about files, and what the opener and the symbol workers answer.
 * The loop never holds a file: even closing one can block. The opener holds them, known by their stamps, and attaches
 * the descriptor to each job that it passes on to a worker. */
#pragma once

#include "common/hash.h"
#include "common/vec.h"
#include "daemon/capture/record.h"
#include "daemon/code/address-range.h"
#include "daemon/code/debug-clues.h"

#define REACH_TASKS_MAX 4
#define SEGMENTS_MAX 16
#define PLTS_MAX 4
#define SITES_PER_JOB 65536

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

/* The path follows. */
struct open_request {
	uint64_t cookie;
	enum file_source source;
	struct reach reach;
	uint64_t start, end;
	struct inode_id inode;
	uint64_t mapped_ns;
};

struct open_reply {
	uint64_t cookie;
	int32_t error;
	uint32_t same_inode; /* always so for FILE_MAPPED */
	struct file_stamp stamp;
	uint64_t watch; /* or 0 */
};

/* Each successful open is one hold, so a release cannot cancel an open whose reply is still on its way. */
struct release_request {
	struct file_stamp stamp;
	uint64_t n_holds;
};

/* For the next bytes of a program's perf map or jitdump file. The path of the latter follows, or "". */
struct jit_request {
	uint64_t serial; /* the opener keeps its place in the file under this, until it is released */
	uint32_t pid, tid, uid;
	uint64_t began_wall_ns, ended_wall_ns;
	uint64_t recorded_wall_ns; /* a process that has had the pid since then is the recorded one; 0 if none is */
	bool is_for_recording;
	bool reuses_addresses; /* of generated code that an earlier program of the process had */
	bool is_search;     /* for the next of the bytes that have been read before, to find forgotten names in them */
	bool truncates_map; /* so all of the map is the program's own once it has been written to */
};

/* The bytes follow. */
struct jit_reply {
	uint64_t serial;
	uint64_t read_begin_ns, read_end_ns, modified_wall_ns;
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

/* What a file's DWARF says about the file into which dwz has moved part of it. */
struct shared_clues {
	struct build_id build_id;
	char path[235]; /* not always terminated */
};

/* Each kind has a worker of its own, so that a slow symbol table never holds up the samples that wait for a load, nor
 * slow DWARF the names. */
enum job_kind {
	JOB_LOAD,   /* answered by a struct elf_layout and the unwind tables' descriptor */
	JOB_NAME,   /* addresses follow; answered as namer.h describes */
	JOB_LOCATE, /* addresses follow; answered as locator.h describes */
	N_JOB_KINDS,
};

struct job {
	uint64_t serial;
	enum job_kind kind;
	enum file_source source;
	bool is_for_recording;
	bool is_without_files;       /* it skips the opener, and gets -EAGAIN unless the worker has the table */
	bool may_use_fetched;        /* they are on history's disk, which otherwise cannot hold up names */
	bool is_for_several_devices; /* so no debug file will do that is only for the file of this job */
	bool has_local_debug_files;  /* such ones come with it; set by the opener */
	struct file_stamp stamp;
	uint64_t content_seed;
	struct digest image_key;
	struct debug_clues clues;
	struct shared_clues shared_clues;
	uint64_t kernel_text; /* where _text was when the addresses were recorded, or 0 for this boot */
};

struct job_reply {
	uint64_t serial;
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
	uint32_t runtimes;                 /* that it holds, as a set (see runtime.h) */
	uint32_t has_stale_frame_pointers; /* in its Go code, as go-table.h describes */
};
