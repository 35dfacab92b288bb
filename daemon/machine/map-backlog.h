/* map-backlog: the map records of a new program, put aside until something needs them. In an exec storm nothing does.
 * Records of many processes lie in one slab, in the order in which they came, which is far cheaper than
 * modelling them. */
#pragma once

#include "daemon/capture/record.h"

struct backlog_slab;

struct backlog_entry {
	struct backlog_entry *next;
	uint64_t time_ns;
	struct map_record map;
};

/* A zeroed one is empty. */
struct map_backlog {
	struct backlog_slab *slab;
	struct backlog_entry *first, *last;
};

void backlog_slab_unref(struct backlog_slab *slab);
void map_backlog_done(struct map_backlog *backlog);

/* False if the record cannot join the earlier ones. `current` holds a reference, and is NULL to begin with. */
bool map_backlog_add(struct map_backlog *backlog, struct backlog_slab **current, const struct record *record);
