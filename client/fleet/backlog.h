/* backlog: the parts that Pyroscope has failed on without blaming them, kept to be sent again.
 * Its answer to an outage and to a profile that breaks it is the same, so only other parts tell the two apart. A part
 * gets a strike when it fails although the server has taken another since its last try. An outage gives no strikes,
 * however long it lasts. `n_taken` is the number of parts that the server has taken so far. A zeroed backlog
 * is empty. */
#pragma once

#include "client/fleet/bookmark.h"

#define BACKLOG_MAX 256

struct held_part {
	struct series_part part;
	struct bookmark bookmark; /* just before it */
	uint64_t tried_ns, n_taken_when_tried;
	unsigned n_strikes;
};

DEFINE_VEC(held_part_vec, struct held_part);

struct backlog {
	struct held_part_vec parts; /* oldest first */
};

void backlog_done(struct backlog *backlog);

/* Takes the part's body, unless it fails. -ENOBUFS if it is full. */
int backlog_add(struct backlog *backlog, const struct bookmark *bookmark, struct series_part *part, uint64_t n_taken,
		uint64_t now_ns);

/* Moves the later parts. */
void backlog_remove(struct backlog *backlog, struct held_part *held);

/* The oldest part that is worth trying before any new one, or NULL. */
struct held_part *backlog_find_due(const struct backlog *backlog, uint64_t n_taken, uint64_t now_ns);

/* The part to try while there is no new one, or NULL. Unless `is_hurried`, one with strikes gets a rest. */
struct held_part *backlog_find_spare(const struct backlog *backlog, bool is_hurried, uint64_t now_ns);

/* Notes another failure. Returns whether that was a strike. */
bool held_part_fail(struct held_part *held, uint64_t n_taken, uint64_t now_ns);

/* Whether it has kept failing through minutes in which the server took others. */
bool held_part_is_hopeless(const struct held_part *held);
