#include "daemon/store/writer/append.h"

#include "daemon/store/database/late-names.h"

/* Its id is 0 if the store does not have it. */
static struct stored_epoch find_epoch(struct sql *store, const struct run *run, int64_t number)
{
	int64_t id =
		SQL_GET(store, "SELECT id FROM epochs WHERE run = ? AND number = ?", SQL_INT(run->id), SQL_INT(number));
	struct stored_epoch epoch = {};

	if (id != 0)
		store_read_epoch(store, id, &epoch);
	return epoch;
}

static struct stored_epoch begin_epoch(struct sql *store, const struct run *run, uint32_t number, int64_t shift_s,
				       struct cursor events)
{
	struct stored_epoch epoch = {
		.run = run->id, .number = number, .boot_ns = shifted(run->boot_at, shift_s), .shift_s = shift_s
	};
	int64_t last_id = SQL_GET(store, "SELECT max(id) FROM epochs");
	struct stored_block last = {};

	if (last_id != 0)
		store_read_epoch(store, last_id, &(struct stored_epoch){});
	/* A lost block may still have the id of an epoch that has gone. */
	store_last_block(store, &last);
	epoch.id = MAX(last_id, last.epoch) + 1;
	STRING_SET(epoch.boot, run->boot);
	for (int i = 0; events.left > 0; i++) {
		struct stored_event event;

		cursor_copy(&events, &event, sizeof(event));
		if (!*event.name)
			continue;
		store_write_event(store, epoch.id, i, &event);
		epoch.n_events++;
	}
	return epoch;
}

static void extend_epoch(struct sql *store, struct stored_epoch *epoch, struct cursor tasks, struct cursor code)
{
	if (tasks.left + code.left > 0)
		store_write_piece(store, epoch, epoch->n_batches, (struct cursor[]){ tasks, code });
	epoch->n_batches++;
	store_write_epoch(store, epoch);
}

static void note_builds(struct sql *store, int64_t epoch, struct cursor builds)
{
	while (builds.left > 0) {
		struct stored_build build;
		struct debug_link link;
		const char *path;

		cursor_copy(&builds, &build, sizeof(build));
		path = cursor_string(&builds);
		link = debug_link_of(&build.clues);
		SQL_RUN(store,
			"INSERT INTO builds(" BUILD_FIELDS ", has_symbols, last_epoch) VALUES(?1, ?2, ?3, ?4, ?5, ?6)"
			" ON CONFLICT DO UPDATE SET has_symbols = min(has_symbols, ?5), last_epoch = ?6, tried = NULL",
			SQL_TEXT(path),
			SQL_BLOB(build.clues.build_id.bytes, MIN(build.clues.build_id.size, BUILD_ID_MAX)),
			SQL_TEXT(link.text), SQL_INT(build.clues.checksum), SQL_INT(build.has_symbols), SQL_INT(epoch));
	}
}

/* Memory may still have what damage has destroyed in the store, and then sends it again. */
static void make_room_from(struct sql *store, uint64_t begin_ns)
{
	struct stored_block last;

	while (store_last_block(store, &last) && last.times.end_at > begin_ns) {
		struct extent extent = store_read_extent(store);

		if (last.tier != TIER_LOST) {
			sql_note_errno(store, -STORE_OUT_OF_STEP);
			return;
		}
		store_delete_block(store, &last);
		store_write_extent(store, (struct extent){ extent.begin_ns, last.previous_ns });
		if (last.times.begin_at < begin_ns)
			store_append_block(store, stored_block_lost(last, last.times.begin_at, begin_ns), NULL);
	}
}

void store_append_batch(struct sql *store, const struct run *run, const struct batch_head *head,
			const struct cursor parts[N_PARTS])
{
	int64_t shift_s = store_shift_of(store, run);
	struct stored_epoch epoch = find_epoch(store, run, head->epoch_number);
	struct stored_block block = { .times = block_times_shifted(head->times, shift_s),
				      .n_sleeps = head->n_sleeps,
				      .n_samples = head->n_samples };

	if (head->number < epoch.n_batches)
		return;
	if (head->number > epoch.n_batches)
		sql_note_errno(store, -STORE_OUT_OF_STEP);
	make_room_from(store, block.times.begin_at);
	if (parts[PART_EARLIER_CODE].left > 0) {
		struct stored_epoch earlier = find_epoch(store, run, (int64_t)head->epoch_number - 1);

		if (earlier.id != 0 && earlier.n_batches != EPOCH_CLOSED)
			extend_epoch(store, &earlier, (struct cursor){}, parts[PART_EARLIER_CODE]);
	}
	if (epoch.id == 0)
		epoch = begin_epoch(store, run, head->epoch_number, shift_s, parts[PART_EVENTS]);
	epoch.ends_run = head->ends_run;
	extend_epoch(store, &epoch, parts[PART_TASKS], parts[PART_CODE]);
	block.epoch = epoch.id;
	store_append_block(store, block, parts);
	note_builds(store, epoch.id, parts[PART_BUILDS]);
}
