/* pprof: a profile in pprof's wire format, which is how it crosses the socket. docs/socket.md says how the parts that
 * pprof has no field for are carried. */
#pragma once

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
