/* Which job goes first. A worker takes one at a time, so a file on a dead mount would hold up all the others. */

#include "common/clock.h"
#include "daemon/catalog/catalog-private.h"

#define YIELD_AFTER_NS (1500 * NS_PER_MS)

enum suspicion {
	NOT_SUSPECT,
	ON_SLOW_DEVICE,
	HAS_BEEN_SLOW
};

static enum suspicion suspicion_of(const struct catalog *catalog, const struct code_file *file)
{
	return file->n_yields > 0                           ? HAS_BEEN_SLOW
	       : file->stamp.device == catalog->slow_device ? ON_SLOW_DEVICE
							    : NOT_SUSPECT;
}

struct code_file *catalog_put_least_suspect_first(struct catalog *catalog, enum job_kind kind)
{
	struct code_file_list *queue = &catalog->lanes[kind].queue;
	struct code_file *best = TAILQ_FIRST(queue);

	for (struct code_file *file = best; file && suspicion_of(catalog, best) != NOT_SUSPECT;
	     file = TAILQ_NEXT(file, in_queue[kind]))
		if (suspicion_of(catalog, file) < suspicion_of(catalog, best))
			best = file;
	TAILQ_REMOVE(queue, best, in_queue[kind]);
	TAILQ_INSERT_HEAD(queue, best, in_queue[kind]);
	return best;
}

/* A job makes way for those that have not been slow, and sooner if it was suspect already. */
bool catalog_job_should_yield(const struct catalog *catalog, enum job_kind kind, uint64_t delay_ns)
{
	const struct code_file *file = TAILQ_FIRST(&catalog->lanes[kind].queue), *other = file;

	if (!file || delay_ns == 0 || catalog->is_recording)
		return false;
	while ((other = TAILQ_NEXT(other, in_queue[kind])))
		if (suspicion_of(catalog, other) <
		    (delay_ns < YIELD_AFTER_NS ? suspicion_of(catalog, file) : HAS_BEEN_SLOW))
			return true;
	return false;
}
