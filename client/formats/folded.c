#include <inttypes.h>

#include "client/analysis/call-walk.h"
#include "client/formats/diff.h"
#include "client/formats/format.h"
#include "client/formats/quantity.h"

struct folder {
	const struct strtab *labels;
	size_t n_columns;
	double units[N_SIDES];      /* the weight that counts as one */
	double remainders[N_SIDES]; /* carried from line to line, so that rounding keeps the total */
	struct byte_vec line;
	struct u64_vec lengths; /* of the line, up to and with the separator after each depth's label */
	FILE *out;
};

static void folder_done(struct folder *folder)
{
	byte_vec_done(&folder->line);
	u64_vec_done(&folder->lengths);
}

static void print_line(struct folder *folder, const struct call *call)
{
	uint64_t counts[N_SIDES] = {};

	for (size_t column = 0; column < folder->n_columns; column++) {
		double weight = (double)call->selves[column] + folder->remainders[column];

		counts[column] = call->selves[column] > 0 ? (uint64_t)(weight / folder->units[column]) : 0;
		folder->remainders[column] = weight - (double)counts[column] * folder->units[column];
	}
	if (counts[BEFORE] + counts[AFTER] == 0)
		return;
	fwrite(folder->line.items, 1, folder->line.n - 1, folder->out);
	for (size_t column = 0; column < folder->n_columns; column++)
		fprintf(folder->out, " %" PRIu64, counts[column]);
	fputc('\n', folder->out);
}

static int fold_call(void *userdata, const struct call *call)
{
	struct folder *folder = userdata;
	const char *label = strtab_get(folder->labels, call->label);

	if (call->depth == 0)
		return u64_vec_push(&folder->lengths, 0);
	folder->lengths.n = call->depth;
	folder->line.n = VEC_LAST(&folder->lengths);
	if (byte_vec_append(&folder->line, label, strlen(label)) < 0 || byte_vec_push(&folder->line, ';') < 0 ||
	    u64_vec_push(&folder->lengths, folder->line.n) < 0)
		return -ENOMEM;
	print_line(folder, call);
	return 0;
}

/* Each profile has a column of counts, in its own unit. */
static int fold(const struct profile *profiles, const double *units, size_t n_profiles, FILE *out)
{
	_cleanup_(call_walk_done) struct call_walk walk;
	_cleanup_(folder_done) struct folder folder = { .labels = &walk.labels, .n_columns = n_profiles, .out = out };

	call_walk_init(&walk, (struct call_style){ .order = CALLS_BY_NAME });
	for (size_t column = 0; column < n_profiles; column++) {
		folder.units[column] = units[column];
		folder.remainders[column] = units[column] / 2;
		if (call_walk_add(&walk, &profiles[column], column) < 0)
			return -ENOMEM;
	}
	return call_walk_run(&walk, 0, fold_call, &folder);
}

int format_folded(const struct profile *profile, FILE *out)
{
	return fold(profile, &(double){ (double)profile->period }, 1, out);
}

int format_diff_folded(const void *what, FILE *out)
{
	const struct profile *profiles = ((const struct diff *)what)->profiles;
	const struct profile *before = &profiles[BEFORE], *after = &profiles[AFTER];
	double period = (double)(after->stacks.n > 0 ? after->period : before->period);
	const double units[N_SIDES] = { period * profile_seconds(before) / profile_seconds(after), period };

	return fold(profiles, units, N_SIDES, out);
}
