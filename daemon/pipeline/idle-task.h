/* idle-task: tells what a CPU did in a sample that has no pid.
 * An interrupt runs on whichever task it finds, so on an otherwise idle CPU its samples are the idle task's, like those
 * of true idleness. Only their kernel frames differ. A task outside our pid namespace has no pid either. */
#pragma once

#include "common/hash.h"
#include "daemon/capture/record.h"
#include "daemon/roles/protocol.h"

#define SOFTIRQ_NAME "[softirq]"
#define HARDIRQ_NAME "[hardirq]"

static inline const char *interrupt_name(enum landmark_kind kind)
{
	if (kind == LANDMARK_SOFTIRQ)
		return SOFTIRQ_NAME;
	return HARDIRQ_NAME;
}

static inline bool sample_may_be_idle(const struct record *record)
{
	const struct sample *sample = &record->sample;

	return record->pid == 0 && !sample->is_never_idle && sample->in_kernel && sample->registers.left == 0 &&
	       sample->user_chain.left == 0;
}

struct activity {
	enum landmark_kind kind;    /* LANDMARK_NONE for true idleness */
	struct cursor kernel_chain; /* of an interrupt, without the idle loop that it has interrupted */
};

/* For a sample that may be idle. */
struct activity activity_of_sample(const struct sample *sample, const struct landmarks *landmarks);

/* The counts that a group's members had at a clock's idle samples, which wait for the CPU's next sample of a task. Most
 * are of the task that ran before the CPU went idle, so totals would be too low without them. Zeroed to begin with. */
struct member_counts {
	uint64_t by_event[EVENTS_MAX];
};

DEFINE_HASH(carried_counts, uint64_t, struct member_counts); /* by CPU and leader */

void carried_counts_add(struct carried_counts *carried, const struct sample *idle);

/* The sample's weights with what was carried for it, which is then gone. They may lie in `room`. */
struct cursor carried_counts_take(struct carried_counts *carried, const struct sample *sample,
				  struct sample_weight room[EVENTS_MAX]);
