#include "daemon/query/span-source.h"

struct boot_id span_read_boot(struct period *period, const struct span *span)
{
	const struct slice *slice = period->query->slice;
	struct stored_epoch epoch;
	struct boot_id boot;

	if (slice) {
		STRING_SET(boot.text, slice->parts.items[span->epoch - 1].boot);
		return boot;
	}
	store_read_epoch(&period->store, span->epoch, &epoch);
	STRING_SET(boot.text, epoch.boot);
	return boot;
}

int span_read_dictionary(struct period *period, const struct span *span, enum dictionary kind, struct segment *segment)
{
	_cleanup_(columns_done) struct columns columns = {};
	const struct slice_part *part;
	int r;

	if (!period->query->slice)
		return store_read_dictionary(&period->store, span->epoch, kind, segment);
	part = &period->query->slice->parts.items[span->epoch - 1];
	r = columns_unpack(kind == DICTIONARY_TASKS ? part->tasks : part->code, &columns);
	if (r < 0)
		return r;
	if (kind == DICTIONARY_TASKS)
		return task_dictionary_read(&columns, segment);
	return code_dictionary_read(&columns, segment);
}

struct cursor span_read_blob(struct period *period, const struct span *span, enum block_blob kind,
			     struct byte_vec *buffer)
{
	if (period->query->slice)
		return period->query->slice->blocks.items[span->counts_key].blobs[kind];
	return store_read_blob(&period->store, span->counts_key, kind, buffer);
}
