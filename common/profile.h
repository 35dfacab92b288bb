/* profile: the answer to a query, as the daemon builds it and profctl renders it.
 * A profile is a list of stacks, each with a task (a thread), a count of samples and a weight. A stack is a run of
 * frames, a frame is a place in a function, and a function belongs to an image (a program, a library or the kernel).
 * It stands alone: strings are ids in its own table, and are valid UTF-8 without control characters. Every other id
 * indexes one of its vectors. A zeroed profile is empty. */
#pragma once

#include "common/buckets.h"
#include "common/coverage.h"
#include "common/measure.h"
#include "common/strtab.h"
#include "common/wait-reason.h"

#define PROFILE_NO_IMAGE UINT32_MAX

/* The usual and the highest rate of "profctl record", in Hz. The kernel's timer goes no faster than that. */
#define SESSION_FREQUENCY 999
#define SESSION_FREQUENCY_MAX 100000

/* The most frames that profd has the kernel walk, however high kernel.perf_event_max_stack is. */
#define KERNEL_CHAIN_MAX 512

/* The most frames that one address stands for. */
#define INLINE_DEPTH_MAX 64

/* Paths of images that are not files. */
#define KERNEL_IMAGE_PATH "[kernel]"
#define JIT_IMAGE_PATH "[jit]"

/* Between the names of functions that share their code. */
#define FOLDED_SEPARATOR " | "

/* Stand-ins for frames, as functions without an image. */
#define TRUNCATED_NAME "[truncated]"
#define INFERRED_NAME "[inferred]"
#define UNKNOWN_NAME "[unknown]"
#define HIDDEN_NAME "[hidden]"   /* a stack that --hide has left nothing of */
#define OUTSIDE_NAME "[outside]" /* the processes outside profd's pid namespace */

/* The name of the threads that old history has merged. */
#define MERGED_NAME "[merged]"

/* How finely an answer tells stacks apart. Each step makes it larger. */
enum detail {
	DETAIL_NAMES,     /* by process name and functions, as folded lines do */
	DETAIL_PROGRAMS,  /* also by unit and container */
	DETAIL_THREADS,   /* also by process and thread */
	DETAIL_ADDRESSES, /* also by the address and the line in each function */
};

extern const char *const detail_names[DETAIL_ADDRESSES + 1];

struct profile_image {
	uint32_t path, build_id;
	uint32_t unread; /* the file could not be read */
};

struct profile_function {
	uint32_t name, image;
	uint32_t named; /* 0 if the name is only a place, such as libfoo.so+0x1a20 */
	uint32_t inlined;
	uint32_t file; /* of its source. Only a language's function has one without DETAIL_ADDRESSES. */
};

struct profile_frame {
	uint64_t address; /* in the image's file */
	uint32_t function, line;
	uint32_t inlined_into; /* a frame plus one, which follows this one in every stack; or 0 */
};

/* A thread, under the names that it had when it was sampled. */
struct profile_task {
	uint64_t process_serial; /* tells apart processes that had the same pid */
	uint32_t pid, tid;
	uint32_t process_name, thread_name, executable, command_line;
	uint32_t unit, container, cgroup;
	uint32_t parents;     /* as in "sh[80] < cron[7] < systemd[1]" */
	uint32_t cpu;         /* in decimal, if the answer tells CPUs apart */
	uint32_t unused;      /* in place of padding */
	uint32_t uid;         /* in decimal */
	uint32_t wait;        /* the name of the reason for which it waits, or "" while it runs */
	uint32_t merged;      /* MERGED_THREADS and MERGED_PROCESSES */
	uint32_t n_processes; /* if it stands for all of its name, in a brief answer */
};

struct profile_stack {
	uint32_t task;
	uint32_t first, depth; /* a run of stack_frames, innermost first */
	uint32_t counts;       /* the first in its list, plus one; 0 unless the profile has buckets */
	uint64_t samples, weight;
};

/* A stack's part in one bucket of time. Its counts are a list, in any order. */
struct profile_count {
	uint32_t bucket;
	uint32_t next; /* plus one, or 0 */
	uint64_t samples, weight;
};

#define PROFILE_BUCKETS_MAX 2000
#define PROFILE_COUNTS_MAX (8 * 1024 * 1024)

#define PARENTS_SEPARATOR " < "

DEFINE_VEC(profile_image_vec, struct profile_image);
DEFINE_VEC(profile_function_vec, struct profile_function);
DEFINE_VEC(profile_frame_vec, struct profile_frame);
DEFINE_VEC(profile_task_vec, struct profile_task);
DEFINE_VEC(profile_stack_vec, struct profile_stack);
DEFINE_VEC(profile_count_vec, struct profile_count);

struct profile {
	uint32_t event;       /* its name */
	enum measure measure; /* of the weights */
	uint64_t period;      /* the weight of a nominal sample */
	struct coverage coverage;
	/* In the period, whatever the filter: the kernel does not say whose samples it dropped. */
	uint64_t samples_taken, samples_lost, samples_throttled;
	uint64_t names_pending;
	/* What asking again would improve in this very answer: its addresses whose names or lines are being read, and
	 * the samples that were counted before the files that unwind them had been loaded. */
	uint64_t frames_pending, samples_pending;
	uint32_t runtimes; /* that its images hold, as bits that docs/socket.md lists */

	struct strtab strings;
	struct profile_image_vec images;
	struct profile_function_vec functions;
	struct profile_frame_vec frames;
	struct profile_task_vec tasks;
	struct profile_stack_vec stacks;
	struct u32_vec stack_frames;
	/* Without frames. Only in a brief answer, whose stacks no longer tell processes of one name apart. */
	struct profile_stack_vec task_totals;

	/* Only if they were asked for, and the samples have times. */
	uint64_t bucket_ns;
	struct time_bucket_vec buckets;
	struct profile_count_vec counts;

	struct digest_hash image_ids, function_ids, task_ids; /* each id plus one, by its entry's digest */
};

void profile_done(struct profile *profile);

/* These give equal things one id. A string is escaped first. Adding an entry moves the others of its kind. */
int profile_add_string(struct profile *profile, const char *string, uint32_t *ret_id);
int profile_add_image(struct profile *profile, struct profile_image image, uint32_t *ret_id);
int profile_add_function(struct profile *profile, struct profile_function function, uint32_t *ret_id);
int profile_add_task(struct profile *profile, struct profile_task task, uint32_t *ret_id);

/* Appends a frame to stack_frames, and then those that it was inlined into. */
int profile_push_frame(struct profile *profile, uint32_t frame);

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
	return strtab_get(&profile->strings, id);
}

static inline enum wait_reason profile_task_reason(const struct profile *profile, const struct profile_task *task)
{
	return task->wait != 0 ? wait_reason_from_name(profile_string(profile, task->wait)) : WAIT_NONE;
}

/* Level 0 is the innermost. */
static inline const struct profile_frame *profile_frame_at(const struct profile *profile,
							   const struct profile_stack *stack, uint32_t level)
{
	return &profile->frames.items[profile->stack_frames.items[stack->first + level]];
}

static inline uint32_t profile_function_at(const struct profile *profile, const struct profile_stack *stack,
					   uint32_t level)
{
	return profile_frame_at(profile, stack, level)->function;
}

static inline const struct profile_count *profile_count_of(const struct profile *profile, uint32_t id)
{
	return id == 0 ? NULL : &profile->counts.items[id - 1];
}

#define COUNT_FOREACH(count, profile, stack)                                                                           \
	for (const struct profile_count *count = profile_count_of(profile, (stack)->counts); count;                    \
	     count = profile_count_of(profile, count->next))

/* The time that rates are over: what was recorded in the period, which leaves out its gaps. */
static inline double profile_seconds(const struct profile *profile)
{
	if (measure_info(profile->measure)->is_total)
		return 1;
	return coverage_recorded_seconds(&profile->coverage);
}

/* A weight for each recorded second, not yet divided by the measure's scale. */
static inline double profile_rate(const struct profile *profile, uint64_t weight)
{
	double seconds = profile_seconds(profile);

	return seconds > 0 ? (double)weight / seconds : 0;
}

/* The samples that there would be if none had been lost or throttled: of all processes, whatever the filter. */
static inline double profile_samples_due(const struct profile *profile)
{
	return (double)(profile->samples_taken + profile->samples_lost + profile->samples_throttled);
}

/* Whether asking again would improve this answer. */
static inline bool profile_has_pending_work(const struct profile *profile)
{
	return profile->frames_pending + profile->samples_pending > 0;
}

/* The functions of an interpreter are in an image such as "[python code]". */
static inline bool image_path_is_language(const char *path)
{
	return *path == '[' && endswith(path, " code]");
}

/* What follows the path's last slash. */
static inline const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* As in folded lines: "_[k]", "_[j]", "_[i]" or "". */
const char *function_suffix(const struct profile *profile, const struct profile_function *function);
