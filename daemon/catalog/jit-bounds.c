#include "daemon/catalog/jit-bounds.h"

#include "common/log.h"

#define PROCESS_MIB 32
#define USER_MIB 64
#define ALL_MIB 128

/* A recording is one user's, and has no times by which to tell that a name can be put back. */
#define RECORDING_FACTOR 32

/* Bounding all processes takes a look at each, so it waits for this much of their files. */
#define BOUND_ALL_EVERY_BYTES (64 * KIB)

/* What one user has. */
struct holding {
	size_t n_bytes;
	struct jit_names *largest;
};

DEFINE_HASH(holding_hash, uint32_t, struct holding);

static size_t bytes_of(const struct jit_bounds *bounds, size_t n_mib)
{
	return n_mib * MIB * (bounds->is_for_recording ? RECORDING_FACTOR : 1);
}

/* To an eighth below `from_bytes`, so that it is seldom needed. The log tells that the bound was `bound_bytes` for
 * `whom`. */
static void shrink(struct jit_names *names, size_t from_bytes, const char *whom, size_t bound_bytes)
{
	struct code_map_losses losses = code_map_shrink(names->code, from_bytes - from_bytes / 8);

	if (losses.names && !names->has_logged_forgetting) {
		names->has_logged_forgetting = true;
		log_notice("The names of process %u's generated code have reached the bound of %zu MiB for %s. profd "
			   "forgets some, and looks them up in the JIT's file when their code is sampled.",
			   names->pid, bound_bytes / MIB, whom);
	}
	if (losses.late_names && !names->has_logged_late_names) {
		names->has_logged_late_names = true;
		log_notice("The unnamed addresses in process %u's generated code have reached the bound of %zu MiB for "
			   "%s. Names that it gives later will not reach its oldest samples.",
			   names->pid, bound_bytes / MIB, whom);
	}
}

static void bound_process(const struct jit_bounds *bounds, struct jit_names *names)
{
	size_t max_bytes = bytes_of(bounds, PROCESS_MIB);

	if (code_map_bytes(names->code) > max_bytes)
		shrink(names, max_bytes, "a process", max_bytes);
}

/* Of the user who has most. It has no process if there is none, or no memory to tell. */
static struct holding find_largest_holding(const struct jit_bounds *bounds, size_t *ret_total)
{
	_cleanup_(holding_hash_done) struct holding_hash by_user = {};
	struct holding largest = {};
	struct jit_names *names;

	*ret_total = 0;
	LIST_FOREACH(names, &bounds->all, entry) {
		struct holding *holding = holding_hash_ensure(&by_user, names->uid);
		size_t n_bytes = code_map_bytes(names->code);

		if (!holding)
			return (struct holding){};
		if (!holding->largest || n_bytes > code_map_bytes(holding->largest->code))
			holding->largest = names;
		holding->n_bytes += n_bytes;
		if (holding->n_bytes > largest.n_bytes)
			largest = *holding;
		*ret_total += n_bytes;
	}
	return largest;
}

static void bound_users(struct jit_bounds *bounds)
{
	bounds->n_bytes_read = 0;
	for (;;) {
		size_t total, before;
		struct holding holding = find_largest_holding(bounds, &total);

		if (!holding.largest)
			return;
		before = code_map_bytes(holding.largest->code);
		if (holding.n_bytes > bytes_of(bounds, USER_MIB))
			shrink(holding.largest, before, "a user", bytes_of(bounds, USER_MIB));
		else if (total > bytes_of(bounds, ALL_MIB))
			shrink(holding.largest, before, "all users", bytes_of(bounds, ALL_MIB));
		if (code_map_bytes(holding.largest->code) >= before)
			return;
	}
}

void jit_bounds_note_growth(struct jit_bounds *bounds, struct jit_names *names, size_t n_bytes)
{
	bound_process(bounds, names);
	bounds->n_bytes_read += n_bytes;
	if (bounds->n_bytes_read >= BOUND_ALL_EVERY_BYTES)
		bound_users(bounds);
}

void jit_bounds_enforce(struct jit_bounds *bounds)
{
	struct jit_names *names;

	LIST_FOREACH(names, &bounds->all, entry)
		bound_process(bounds, names);
	bound_users(bounds);
}
