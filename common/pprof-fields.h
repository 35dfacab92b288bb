/* pprof-fields: the members of a profile that pprof has no field for, which travel as labels and as comments.
 * The encoder and the decoder go by the same tables, so a new member needs only a row, and a line in docs/socket.md. */
#pragma once

#include <stddef.h>

#include "common/profile.h"

struct pprof_field {
	const char *key;
	size_t offset; /* of the member */
	enum {
		PPROF_STRING, /* a string's id, in 32 bits */
		PPROF_U32,
		PPROF_U64
	} type;
};

/* The comments that have the coverage and the buckets as JSON begin with these. */
#define PPROF_COVERAGE "coverage="
#define PPROF_BUCKETS "buckets="

/* In a file for other programs, these two notes are read back. The first is followed by the name. */
#define PPROF_HOST_NOTE "Host: "
#define PPROF_WHOLE_RUN_NOTE "This is the whole run of a command."

/* The labels that have the counts of a task's total. */
#define PPROF_TASK_SAMPLES "task_samples"
#define PPROF_TASK_WEIGHT "task_weight"

#define PPROF_N_LABELS 16
#define PPROF_N_COMMENTS 9

extern const struct pprof_field pprof_labels[PPROF_N_LABELS];     /* of struct profile_task */
extern const struct pprof_field pprof_comments[PPROF_N_COMMENTS]; /* of struct profile, as "key=value" */

static inline uint64_t pprof_field_get(const struct pprof_field *field, const void *base)
{
	const void *member = (const char *)base + field->offset;

	if (field->type == PPROF_U64)
		return *(const uint64_t *)member;
	return *(const uint32_t *)member;
}

static inline void pprof_field_set(const struct pprof_field *field, void *base, uint64_t value)
{
	void *member = (char *)base + field->offset;

	if (field->type == PPROF_U64)
		*(uint64_t *)member = value;
	else
		*(uint32_t *)member = (uint32_t)value;
}
