/* summary: a profile's totals, and its samples ranked by function, process, thread, image, unit, container, user,
 * reason for waiting or line. */
#pragma once

#include "common/log.h"
#include "common/profile.h"

bool function_is_mark(const struct profile *profile, const struct profile_function *function, const char *name);

/* [truncated] and [inferred] are remarks on a stack rather than places in it. */
bool function_is_outer_mark(const struct profile *profile, uint32_t function);

/* Whether it is the innermost frame of a wait, which gives the reason. */
bool function_is_wait(const struct profile *profile, const struct profile_function *function);

/* As letters, which stand for them in tagged labels. */
enum frame_kind {
	KIND_PROCESS = 'p',
	KIND_NATIVE = 'n',
	KIND_KERNEL = 'k',
	KIND_JIT = 'j',
	KIND_INLINED = 'i',
	KIND_MARK = 'm', /* such as [truncated] */
};

enum frame_kind function_kind(const struct profile *profile, const struct profile_function *function);

/* As in folded lines, such as "_[k]". */
const char *frame_kind_suffix(enum frame_kind kind);

/* UNKNOWN_NAME if it has none. */
const char *function_image_path(const struct profile *profile, const struct profile_function *function);

/* Whether it is an interpreter's function whose source file is known. */
bool function_is_of_language(const struct profile *profile, const struct profile_function *function);

/* What tells it from other functions of its name: that source file, or else its image. */
const char *function_home(const struct profile *profile, const struct profile_function *function);

/* The end of that path. A source file keeps its folder, since each package has a views.py. But a folder with a digit in
 * its name is left out, since that is mostly a release's, and changes. */
const char *function_home_name(const struct profile *profile, const struct profile_function *function);

struct totals {
	uint64_t samples, weight;
	uint64_t truncated_samples, inferred_samples;
	uint64_t frames, unnamed_frames; /* summed over all samples, without the inlined ones */
};

struct totals profile_totals(const struct profile *profile);

/* The sum of the squared weights of the independent samples in a stack, from which its sampling noise follows. Samples
 * of wall time differ in weight, and one visit stands for those that were skipped after it. */
double stack_weight_squares(const struct profile *profile, const struct profile_stack *stack);

enum grouping {
	BY_FUNCTION,
	BY_PROCESS,
	BY_THREAD,
	BY_IMAGE,
	BY_UNIT,
	BY_CONTAINER,
	BY_USER,
	BY_REASON,
	BY_CPU,
	BY_CGROUP,
	BY_PARENT,
	BY_LINE
};

#define GROUPING_NAMES "function, line, process, thread, image, unit, container, user, reason, cpu, cgroup or parent"

extern const char *const grouping_names[BY_LINE + 1];

int grouping_parse(const char *text, enum grouping *ret, struct complaint *why);

static inline bool grouping_is_by_code(enum grouping grouping)
{
	return grouping == BY_FUNCTION || grouping == BY_IMAGE || grouping == BY_LINE;
}

static inline enum detail detail_for(enum grouping grouping)
{
	return grouping == BY_LINE ? DETAIL_ADDRESSES : DETAIL_THREADS;
}

/* Those that tell the grouping's things apart, also in a brief answer. */
static inline const struct profile_stack_vec *stacks_for(const struct profile *profile, enum grouping grouping)
{
	return !grouping_is_by_code(grouping) && profile->task_totals.n > 0 ? &profile->task_totals : &profile->stacks;
}

/* The name that a grouping which is not by code goes by. Valid until the next call. */
const char *task_label(const struct profile *profile, enum grouping grouping, const struct profile_task *task);

/* Functions and images are counted apart for each process name, so that a hundred compiler runs make one row. */
struct ranked_row {
	uint32_t function; /* the first one met, when grouping by image */
	uint32_t line;
	uint32_t task; /* the first one met, or else one with a command line */
	uint32_t n_processes;
	bool has_merged_processes; /* which count as one */
	uint32_t last_stack;       /* plus one; a recursive function counts once in its total */
	uint32_t last_task;        /* plus one */
	uint64_t self, total;
};

DEFINE_VEC(ranking, struct ranked_row);

struct ranking_choice {
	enum grouping grouping;
	bool is_by_total;
	uint64_t max_rows; /* 0 until it is given or chosen */
};

/* Heaviest first. */
int profile_rank(const struct profile *profile, enum grouping grouping, struct ranking *out);

void ranking_sort_by_total(struct ranking *ranking);

/* Below this, one sample more or less changes a share by over five points. */
#define JUDGED_SAMPLES_MIN 20

/* Whether the samples are only a handful. */
bool profile_is_too_small(const struct profile *profile);

/* A task of the profile's one process, or NULL if it has several. */
const struct profile_task *profile_only_process(const struct profile *profile);

/* Gives the frame of a stand-in such as [hidden], plus one; 0 without memory. */
uint32_t profile_add_mark(struct profile *profile, const char *name);
