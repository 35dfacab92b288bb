/* series: cuts one window's profile into the parts that Pyroscope takes, service by service.
 * The order depends only on names, so a later process can take up a window where another stopped. */
#pragma once

#include "common/profile.h"

/* Pyroscope's defaults are 16,000 samples, 4 MiB and 1,000 frames, and a burst of 2 MB. */
#define PART_SAMPLES_MAX 16000
#define PART_BYTES_MAX MIB
#define PART_DEPTH_MAX 1000

struct service_name {
	char text[128];
};

/* The same for each start of a service, since a server keeps every name that it has seen. */
struct service_name service_of(const char *unit, const char *container, const char *executable);
struct service_name service_of_task(const struct profile *profile, const struct profile_task *task);

/* How far a window has been sent. Zeroed, it is at the beginning. */
struct series_position {
	struct service_name service;
	uint64_t stack_key; /* the last of that service; UINT64_MAX if that was all */
	unsigned n_parts;   /* of that service */
};

struct series_entry {
	uint64_t stack_key;
	uint32_t service, stack;
};

DEFINE_VEC(series_entry_vec, struct series_entry);

/* Zeroed apart from the profile to begin with. */
struct series {
	const struct profile *profile;
	struct strtab services;
	struct series_entry_vec entries; /* by the service's name, and then by key */
};

int series_build(struct series *series);
void series_done(struct series *series);

struct series_part {
	struct byte_vec body; /* gzipped pprof */
	size_t plain_size, n_stacks;
	struct series_position after;
};

void series_part_done(struct series_part *part);

/* 1 and the part that follows the position, or 0 at the end. `ret` starts zeroed. */
int series_next_part(const struct series *series, const struct series_position *position, size_t stacks_max,
		     struct series_part *ret);
