/* pprof: a profile in pprof's wire format, which is how it crosses the socket. docs/socket.md says how the parts that
 * pprof has no field for are carried. */
#pragma once

#include <stddef.h>

#include "common/profile.h"

/* Adds the strings that the encoding needs to the profile's table. */
int pprof_encode(struct profile *profile, struct byte_vec *out);

/* For a profile whose stacks are too many to hold at once: appends only the samples of those that it has. Call it for
 * each slice of them, and then pprof_encode() with the last. */
int pprof_encode_stacks(struct profile *profile, struct byte_vec *out);

/* For other programs, which are left nothing to symbolize or demangle again. Each line of `notes` is a comment. */
int pprof_encode_for_others(struct profile *profile, const char *notes, struct byte_vec *out);

/* -EBADMSG unless the bytes are a profile from pprof_encode(). `profile` starts empty and is the caller's to free, also
 * after a failure. */
int pprof_decode(const void *data, size_t size, struct profile *profile);

/* Private to the encoder and the decoder: the members that travel as labels and as comments. */
struct pprof_field {
	const char *key;
	size_t offset;
	enum {
		PPROF_STRING,
		PPROF_U32,
		PPROF_U64
	} type;
};

#define PPROF_COVERAGE "coverage="
#define PPROF_TASK_SAMPLES "task_samples"
#define PPROF_TASK_WEIGHT "task_weight"

#define PPROF_N_LABELS 12
#define PPROF_N_COMMENTS 8

extern const struct pprof_field pprof_labels[PPROF_N_LABELS];     /* of struct profile_task */
extern const struct pprof_field pprof_comments[PPROF_N_COMMENTS]; /* of struct profile, as "key=value" */
