#define ZLIB_CONST
#include <zlib.h>

#include "client/analysis/extract.h"
#include "client/formats/format.h"
#include "client/formats/period-text.h"
#include "common/pprof-fields.h"
#include "common/pprof.h"

/* Added to the window's size, this asks zlib for gzip's framing. */
#define WITH_GZIP_HEADER 16
#define DEFAULT_MEMORY_LEVEL 8

int gzip(const struct byte_vec *bytes, struct byte_vec *out)
{
	z_stream stream = { .next_in = (const Bytef *)bytes->items, .avail_in = (uInt)bytes->n };
	int r = -ENOMEM;

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + WITH_GZIP_HEADER, DEFAULT_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = (uInt)deflateBound(&stream, bytes->n);
	if (byte_vec_reserve(out, stream.avail_out) == 0) {
		stream.next_out = (Bytef *)out->items + out->n;
		r = deflate(&stream, Z_FINISH) == Z_STREAM_END ? 0 : -ENOMEM;
		out->n += stream.total_out;
	}
	deflateEnd(&stream);
	return r;
}

/* NULL without memory. */
static char *list_notes(const struct profile *profile, const struct filter *filter)
{
	_cleanup_free_ char *of_period = profile_notes(profile, filter, MERGED_PROCESSES | MERGED_THREADS);
	const struct coverage *coverage = &profile->coverage;
	char *notes;

	if (!of_period || asprintf(&notes, "%s%s%s\n%s", of_period, *coverage->host ? PPROF_HOST_NOTE : "",
				   coverage->host, coverage->is_whole_run ? PPROF_WHOLE_RUN_NOTE : "") < 0)
		return NULL;
	return notes;
}

int format_pprof(const struct profile *profile, const struct filter *filter, FILE *out)
{
	struct extraction all = { .stacks = profile->stacks.items,
				  .n_stacks = profile->stacks.n,
				  .tasks = TASKS_BY_NAME_AND_ID };
	_cleanup_free_ char *notes = list_notes(profile, filter);
	_cleanup_(byte_vec_done) struct byte_vec plain = {}, packed = {};
	_cleanup_(profile_done) struct profile shown = {};

	if (!notes || profile_extract(profile, all, &shown) < 0 || pprof_encode_for_others(&shown, notes, &plain) < 0 ||
	    gzip(&plain, &packed) < 0)
		return -ENOMEM;
	fwrite(packed.items, 1, packed.n, out);
	return 0;
}
