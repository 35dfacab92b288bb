#include "daemon/store/loop/batch.h"

/* The writer joins batches by the minute. */
#define BATCH_GRID_S 60

/* A batch ends with the second in which it reaches this, so that the rings do not fill up while it is packed. */
#define BATCH_SAMPLES 16384

/* About 10 ms of work. */
#define SLICE_NODES 16384
#define SLICED_FROM_SAMPLES 4096

/* An epoch's dictionaries stay in memory until it ends. Shorter epochs would store the same stacks more often. */
#define EPOCH_NS (6 * 3600 * NS_PER_S)
#define EPOCH_NODES_MAX (192 * 1024)
#define EPOCH_TASKS_MAX (16 * 1024)
#define EPOCH_UNPACKED_BYTES_MAX (8 * MIB)
#define EPOCHS_PER_STORE 8

/* An epoch that has ended gets late names for at least this long, which lets a worker die and be tried again. */
#define EARLIER_CODE_NS (300 * NS_PER_S)

/* The three sizes are for up to so many CPUs. A larger machine gets them twice, or once for every so many if that is
 * more, since a dictionary that cannot hold what runs would be written anew with each batch. */
#define SMALL_MACHINE_CPUS 4
#define CPUS_PER_EPOCH_SIZE 16

void batcher_init(struct batcher *batcher, const struct event_list *events, uint64_t store_bytes_max)
{
	*batcher = (struct batcher){ .events = events, .store_bytes_max = store_bytes_max };
}

void batcher_start_over(struct batcher *batcher)
{
	uint32_t epoch_number = batcher->epoch_number;

	code_writer_done(&batcher->earlier_code);
	code_writer_done(&batcher->code);
	task_writer_done(&batcher->tasks);
	ARRAY_FOREACH(recent, batcher->recent)
		stack_map_done(&recent->map);
	batcher_init(batcher, batcher->events, batcher->store_bytes_max);
	batcher->epoch_number = epoch_number + 1;
}

static void begin_next_epoch(struct batcher *batcher)
{
	struct code_writer code = TAKE(batcher->code, (struct code_writer){});

	batcher_start_over(batcher);
	code_writer_retire(&code);
	batcher->earlier_code = code;
}

struct batch_head batch_plan(const struct history *history, const struct event_list *events, uint64_t from_at,
			     uint64_t until_at, bool *ret_is_empty)
{
	const struct stretch_vec *stretches = &history->timebase.stretches;
	uint32_t sampled_events = ~event_list_of_waits(events);
	uint64_t kept_at = MAX(from_at, history->begin_at), second;
	const struct stretch *stretch = &stretches->items[VEC_PARTITION(each, stretches, each->end_at <= kept_at)];
	struct batch_head head = { .times = { MAX(kept_at, stretch->begin_at), 0, stretch->wall_offset_s, 1 },
				   .n_sleeps = stretch->n_sleeps,
				   .absent_events = stretch->absent_events };

	until_at = MIN(MIN(until_at, stretch->end_at),
		       grid_floor(head.times.begin_at, stretch->wall_offset_s, BATCH_GRID_S) + BATCH_GRID_S * NS_PER_S);
	/* Threads that only sleep on are no reason to wake the disk. */
	*ret_is_empty = history->last_wait_at < head.times.begin_at / NS_PER_S * NS_PER_S;
	for (second = head.times.begin_at / NS_PER_S; second * NS_PER_S < until_at && head.n_samples < BATCH_SAMPLES;
	     second++) {
		struct tally tally = history_tally(history, (uint32_t)second, sampled_events);

		head.n_samples += tally.taken;
		if (!tally_is_empty(&tally))
			*ret_is_empty = false;
	}
	head.times.end_at = MIN(until_at, second * NS_PER_S);
	return head;
}

DEFINE_VEC(written_task_vec, struct written_task);

struct packer {
	struct batcher *batcher;
	const struct segment *segment;
	struct stack_map *stacks;
	struct written_task_vec tasks; /* for each of the segment's */
	struct block_writer block;
	struct byte_vec parts[N_PARTS];
};

static void packer_done(struct packer *packer)
{
	written_task_vec_done(&packer->tasks);
	block_writer_done(&packer->block);
	ARRAY_FOREACH(part, packer->parts)
		byte_vec_done(part);
}

static struct frame frame_of(const struct packer *packer, const struct stack_node *node)
{
	return (struct frame){ segment_image(packer->segment, node->image), node->site };
}

static uint32_t extend_stack(void *userdata, uint32_t caller, const struct stack_node *node)
{
	struct packer *packer = userdata;

	return code_writer_add(&packer->batcher->code, caller, frame_of(packer, node));
}

static void prefetch_new_frames(const struct packer *packer, uint32_t stack,
				void (*prefetch)(const struct code_writer *writer, struct frame frame))
{
	while (stack != 0 && !stack_map_has(packer->stacks, stack)) {
		const struct stack_node *node = stack_tree_node(&packer->segment->stacks, stack);

		prefetch(&packer->batcher->code, frame_of(packer, node));
		stack = node->caller;
	}
}

/* The dictionary's id for the stack, or 0 without memory. On a large machine each new frame misses the caches two or
 * three times, and this way the misses of a stack's frames overlap. */
static uint32_t write_stack(struct packer *packer, uint32_t stack)
{
	prefetch_new_frames(packer, stack, code_writer_prefetch_site);
	prefetch_new_frames(packer, stack, code_writer_prefetch_function);
	return stack_map_get(packer->stacks, stack);
}

/* Some of the row's seconds are in the block. */
static int add_row(struct packer *packer, const struct row *row, uint64_t suspended_ns)
{
	const struct task *original = &packer->segment->tasks.items[row->key.task];
	uint32_t block_first = (uint32_t)(packer->block.times.begin_at / NS_PER_S);
	uint32_t first = MAX(row->key.second, block_first);
	uint32_t last = MIN(row->key.second + row->n_repeats, (uint32_t)((packer->block.times.end_at - 1) / NS_PER_S));
	struct written_task *task = &packer->tasks.items[row->key.task];
	struct block_row added = {
		.stack = write_stack(packer, row->key.stack),
		.step = (uint16_t)(first - block_first),
		.n_repeats = (uint16_t)(last - first),
		.cpu = row->key.cpu,
		.samples = row->samples,
		.weight = row->weight,
	};
	struct member_key key;
	int r;

	if (task->task == 0)
		*task = task_writer_add(&packer->batcher->tasks, original, suspended_ns);
	if (task->task == 0 || added.stack == 0)
		return -ENOMEM;
	key = (struct member_key){ .event = row->key.event,
				   .wait_reason = original->wait_reason,
				   .program = task->program,
				   .task = task->task };
	r = block_writer_add_member(&packer->block, key, &added.member);
	if (r < 0)
		return r;
	return block_writer_add_row(&packer->block, &added);
}

static int map_stacks(struct packer *packer, const struct history *history, const struct segment *segment)
{
	uint64_t number = history->n_dropped + (uint64_t)(segment - history->segments.items);
	struct segment_stacks *recent = &packer->batcher->recent[number % ARRAY_SIZE(packer->batcher->recent)];

	packer->segment = segment;
	packer->stacks = &recent->map;
	recent->map.translate = extend_stack;
	recent->map.userdata = packer;
	if (recent->segment_number == number)
		return stack_map_resume(&recent->map, &segment->stacks);
	recent->segment_number = number;
	return stack_map_begin(&recent->map, &segment->stacks);
}

static bool has_any_of(const struct block_times *times, uint32_t first_second, uint32_t last_second)
{
	return last_second >= times->begin_at / NS_PER_S && first_second <= (times->end_at - 1) / NS_PER_S;
}

static int add_tallies(struct packer *packer, const struct segment *segment, enum tally_kind kind)
{
	uint32_t events = tallied_events(packer->batcher->events, kind);
	const struct block_times *times = &packer->block.times;

	HASH_FOREACH(slot, &segment->tallies) {
		uint32_t second = slot->key.second;

		if (!has_any_of(times, second, second) || !(events >> slot->key.event & 1))
			continue;
		if (block_writer_add_tally(&packer->block, second - (uint32_t)(times->begin_at / NS_PER_S), kind,
					   &slot->value) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_segment(struct packer *packer, const struct history *history, const struct segment *segment)
{

	const struct block_times times = packer->block.times;
	int r;

	if (!has_any_of(&times, segment->first_second, segment->last_second))
		return 0;
	r = map_stacks(packer, history, segment);
	if (r < 0)
		return r;
	packer->tasks.n = 0;
	if (written_task_vec_extend_to(&packer->tasks, segment->tasks.n) < 0)
		return -ENOMEM;

	for (enum tally_kind kind = 0; kind < N_TALLY_KINDS; kind++) {
		r = add_tallies(packer, segment, kind);
		if (r < 0)
			return r;
	}
	VEC_FOREACH(row, &segment->rows) {
		if (!has_any_of(&times, row->key.second, row->key.second + row->n_repeats))
			continue;
		r = add_row(packer, row, history->timebase.suspended_ns);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Empties `images`. */
static int list_builds(struct image_vec *images, struct byte_vec *out)
{
	VEC_FOREACH(entry, images) {
		const struct image *image = *entry;
		struct stored_build build = { image->clues, image->has_debug_file };

		if (image->has_dwarf || (build.clues.build_id.size == 0 && !*build.clues.link))
			continue;
		if (byte_vec_append(out, (const char *)&build, sizeof(build)) < 0)
			return -ENOMEM;
		if (byte_vec_append(out, image->path, strlen(image->path) + 1) < 0)
			return -ENOMEM;
	}
	images->n = 0;
	return 0;
}

static int list_events(const struct batcher *batcher, struct byte_vec *out)
{
	for (size_t i = 0; i < batcher->events->n; i++) {
		struct stored_event event = {};

		if (!(batcher->absent_events >> i & 1))
			event = stored_event_of(batcher->events, i);
		if (byte_vec_append(out, (const char *)&event, sizeof(event)) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The writer packs it tightly when it joins the pieces. */
static int pack_dictionary(struct batcher *batcher, struct columns *columns, struct byte_vec *out)
{
	int r = columns_pack(columns, PACK_FAST, out);

	batcher->unpacked_bytes += columns_bytes(columns);
	batcher->dictionary_bytes += out->n;
	columns_clear(columns);
	return r;
}

static int pack_parts(struct packer *packer, const struct history *history)
{
	struct batcher *batcher = packer->batcher;
	struct byte_vec *parts = packer->parts;
	int r;

	if (batcher->n_batches == 0 && list_events(batcher, &parts[PART_EVENTS]) < 0)
		return -ENOMEM;
	VEC_FOREACH(segment, &history->segments) {
		r = add_segment(packer, history, segment);
		if (r < 0)
			return r;
	}
	r = list_builds(&batcher->code.new_images, &parts[PART_BUILDS]);
	if (r < 0)
		return r;
	r = block_writer_pack(&packer->block, parts);
	if (r < 0)
		return r;

	code_writer_restate(&batcher->earlier_code);
	code_writer_restate(&batcher->code);
	r = pack_dictionary(batcher, &batcher->earlier_code.columns, &parts[PART_EARLIER_CODE]);
	if (r < 0)
		return r;
	/* From then on, its names are the renamer's business. */
	if (packer->block.times.begin_at >= batcher->epoch_begin_at + EARLIER_CODE_NS &&
	    code_writer_is_settled(&batcher->earlier_code)) {
		code_writer_done(&batcher->earlier_code);
		batcher->earlier_code = (struct code_writer){};
	}
	r = pack_dictionary(batcher, &batcher->tasks.columns, &parts[PART_TASKS]);
	if (r < 0)
		return r;
	return pack_dictionary(batcher, &batcher->code.columns, &parts[PART_CODE]);
}

/* A block cannot span two epochs, so one ends between minutes if it can. */
static bool epoch_is_over(const struct batcher *batcher, const struct block_times *next)
{
	struct cpuset cpus = event_cpus(&batcher->events->events[0]);
	unsigned n_cpus = cpuset_count(&cpus);
	uint64_t slack = (grid_floor(next->begin_at, next->wall_offset_s, BATCH_GRID_S) == next->begin_at ? 2 : 3) *
			 MAX(n_cpus / CPUS_PER_EPOCH_SIZE, n_cpus > SMALL_MACHINE_CPUS ? 2U : 1U);

	return 2 * batcher->code.stacks.nodes.n > slack * EPOCH_NODES_MAX ||
	       2 * (batcher->tasks.n_tasks - batcher->n_waiting_tasks) > slack * EPOCH_TASKS_MAX ||
	       2 * batcher->unpacked_bytes > slack * EPOCH_UNPACKED_BYTES_MAX ||
	       batcher->dictionary_bytes > batcher->store_bytes_max / EPOCHS_PER_STORE ||
	       (batcher->n_batches > 0 && next->begin_at / EPOCH_NS != batcher->epoch_begin_at / EPOCH_NS);
}

static void begin_batch(struct batcher *batcher, const struct batch_head *head)
{
	if ((!batcher->has_begun_batch && epoch_is_over(batcher, &head->times)) ||
	    (batcher->n_batches > 0 && head->absent_events != batcher->absent_events))
		begin_next_epoch(batcher);
	batcher->has_begun_batch = true;
	batcher->absent_events = head->absent_events;
	if (batcher->n_batches == 0)
		batcher->epoch_begin_at = head->times.begin_at;
}

/* A slice counts only new nodes, so each gets further. A failure is left for batcher_pack() to meet. */
bool batcher_work_ahead(struct batcher *batcher, const struct history *history, struct batch_head head)
{
	struct packer packer = { .batcher = batcher };
	size_t n_nodes_max;

	if (head.n_samples < SLICED_FROM_SAMPLES)
		return false;
	begin_batch(batcher, &head);
	n_nodes_max = batcher->code.stacks.nodes.n + SLICE_NODES;
	VEC_FOREACH(segment, &history->segments) {
		if (!has_any_of(&head.times, segment->first_second, segment->last_second) ||
		    map_stacks(&packer, history, segment) < 0)
			continue;
		VEC_FOREACH(row, &segment->rows)
			if (has_any_of(&head.times, row->key.second, row->key.second + row->n_repeats) &&
			    write_stack(&packer, row->key.stack) != 0 && batcher->code.stacks.nodes.n > n_nodes_max)
				return true;
	}
	return false;
}

static int pack(struct batcher *batcher, const struct history *history, struct batch_head head, struct byte_vec *out)
{
	_cleanup_(packer_done) struct packer packer = { .batcher = batcher };
	int r;

	block_writer_init(&packer.block, head.times);
	r = pack_parts(&packer, history);
	if (r < 0)
		return r;

	batcher->n_waiting_tasks = (uint32_t)MIN(history->n_waiters, batcher->tasks.n_tasks);
	head.epoch_number = batcher->epoch_number;
	head.number = batcher->n_batches++;
	for (size_t i = 0; i < N_PARTS; i++)
		head.sizes[i] = packer.parts[i].n;
	if (byte_vec_append(out, (const char *)&head, sizeof(head)) < 0)
		return -ENOMEM;
	ARRAY_FOREACH(part, packer.parts)
		if (byte_vec_append(out, part->items, part->n) < 0)
			return -ENOMEM;
	return 0;
}

int batcher_pack(struct batcher *batcher, const struct history *history, struct batch_head head, struct byte_vec *out)
{
	int r;

	begin_batch(batcher, &head);
	batcher->has_begun_batch = false;
	r = pack(batcher, history, head, out);
	/* The dictionaries may have entries that no batch will hold. */
	if (r < 0)
		batcher_start_over(batcher);
	return r;
}
