#include "daemon/capture/perf/drain.h"

#include <limits.h>

#include "common/sort.h"

/* An MMAP2 with the longest path, and the LOST record that the kernel may put in front. */
#define SIDEBAND_RECORD_MAX (PATH_MAX + 256)
#define SAMPLE_RECORD_MAX (64 * KIB + 256)

/* Room for about 50 kernel frames. An idle loop has a dozen. */
#define IDLE_RECORD_MAX 512

int drain_init(struct drain *drain, struct counters *counters, struct record_sink sink, uint64_t (*now_ns)(void))
{
	*drain = (struct drain){ .counters = counters, .sink = sink, .now_ns = now_ns, .done_ns = now_ns() };
	for (size_t i = 0; i < counters->cpus.n; i++)
		if (loss_tally_vec_push(&drain->losses, (struct loss_tally){}) < 0)
			return -ENOMEM;
	return 0;
}

void drain_done(struct drain *drain)
{
	byte_vec_done(&drain->sideband_bytes);
	pending_record_vec_done(&drain->sideband_order);
	loss_tally_vec_done(&drain->losses);
}

void drain_take_over(struct drain *drain, const struct drain *earlier)
{
	drain->done_ns = drain->taken_over_ns = earlier->done_ns;
	drain->n_sideband_lost = earlier->n_sideband_lost;
	drain->n_malformed = earlier->n_malformed;
}

static bool is_duplicate(const struct drain *drain, uint64_t time_ns)
{
	return time_ns != 0 && time_ns <= drain->taken_over_ns;
}

static uint64_t lost_count(struct cursor record)
{
	cursor_take(&record, sizeof(struct perf_event_header) + sizeof(uint64_t));
	return cursor_u64(&record);
}

static int keep_sideband(struct drain *drain, struct cursor record, uint64_t time_ns)
{
	struct pending_record pending = { time_ns, drain->sideband_bytes.n, record.left };

	if (record_header(record).type == PERF_RECORD_LOST) {
		drain->n_sideband_lost += lost_count(record);
		return 0;
	}
	return byte_vec_append(&drain->sideband_bytes, (const char *)record.at, record.left)
		       ?: pending_record_vec_push(&drain->sideband_order, pending);
}

static void report_gap(struct drain *drain, uint64_t begin_ns)
{
	record_sink_put(&drain->sink,
			&(struct record){ .type = RECORD_GAP, .time_ns = begin_ns, .gap_end_ns = drain->now_ns() });
}

/* The kernel's LOST record comes too late: it precedes the next record that fits, after samples have been resolved
 * against a wrong model. A ring that came within one record of being full is therefore a gap. */
static void collect_sideband(struct drain *drain, struct ring *ring, uint64_t until_ns)
{
	uint64_t safe_end = ring->position + ring->size - SIDEBAND_RECORD_MAX, safe_until_ns = drain->done_ns;
	struct cursor record;
	int r;

	while ((r = ring_peek(ring, &record)) > 0) {
		uint64_t time_ns = decoder_time_of(&drain->counters->decoder, record);

		if (time_ns > until_ns)
			break;
		r = is_duplicate(drain, time_ns) ? 0 : keep_sideband(drain, record, time_ns);
		if (r < 0)
			break;
		ring_skip(ring, record);
		if (ring->position <= safe_end)
			safe_until_ns = MAX(time_ns, drain->taken_over_ns);
	}
	if (ring_release(ring) > ring->size - SIDEBAND_RECORD_MAX || r < 0)
		report_gap(drain, safe_until_ns);
}

static void feed(struct drain *drain, struct cursor record)
{
	if (decoder_feed(&drain->counters->decoder, record, &drain->sink) < 0)
		drain->n_malformed++;
}

/* How each of our counters' samples begins. */
struct sample_head {
	struct perf_event_header header;
	uint64_t id, ip;
	uint32_t pid, tid;
	uint64_t time_ns;
};

static bool is_in_dropped_mode(const struct cpu_counters *cpu, const struct sample_head *head)
{
	unsigned mode = head->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	bool is_in_guest = mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;

	VEC_FOREACH(counter, &cpu->counters)
		if (counter->id == head->id)
			return is_in_guest ? counter->drops_guest : counter->drops_host;
	return false;
}

struct idle_screen {
	const struct drain *drain;
	bool was_idle;
};

static void pass_on_unless_idle(void *userdata, const struct record *record)
{
	struct idle_screen *screen = userdata;
	const struct idle_judge *judge = &screen->drain->idle_judge;

	screen->was_idle = judge->is_idle && judge->is_idle(judge->userdata, record);
	if (!screen->was_idle)
		record_sink_put(&screen->drain->sink, record);
}

/* True if it was a sample of idleness. */
static bool feed_sample(struct drain *drain, struct cpu_counters *cpu, struct cursor record)
{
	struct idle_screen screen = { .drain = drain };
	struct cursor start = record;
	struct sample_head head;

	cursor_copy(&start, &head, sizeof(head));
	if (is_in_dropped_mode(cpu, &head))
		return false;
	if (head.pid != 0) {
		cpu->turn.n_samples++;
		feed(drain, record);
		return false;
	}
	if (decoder_feed(&drain->counters->decoder, record, &(struct record_sink){ pass_on_unless_idle, &screen }) < 0)
		drain->n_malformed++;
	return screen.was_idle;
}

/* An idle CPU's samples differ only in their time. Decoding them all would be a fifth of an idle profd's cost. */
static void skip_repeats(struct ring *ring, struct cursor skipped, uint64_t until_ns)
{
	const size_t time_offset = offsetof(struct sample_head, time_ns), head_size = sizeof(struct sample_head);
	uint8_t first[IDLE_RECORD_MAX];
	struct cursor next;

	if (skipped.left < head_size || skipped.left > sizeof(first))
		return;
	memcpy(first, skipped.at, skipped.left);
	while (ring_peek(ring, &next) > 0 && next.left == skipped.left) {
		uint64_t time_ns;

		memcpy(&time_ns, next.at + time_offset, sizeof(time_ns));
		if (time_ns > until_ns || memcmp(next.at, first, time_offset) != 0 ||
		    memcmp(next.at + head_size, first + head_size, next.left - head_size) != 0)
			return;
		ring_skip(ring, next);
	}
}

static void report_losses(struct drain *drain, struct loss_tally *tally, uint64_t total, uint64_t time_ns)
{
	if (total <= tally->passed_on)
		return;
	record_sink_put(
		&drain->sink,
		&(struct record){ .type = RECORD_LOST, .time_ns = time_ns, .n_samples = total - tally->passed_on });
	tally->passed_on = total;
}

static void drain_samples(struct drain *drain, struct cpu_counters *cpu, struct loss_tally *tally, uint64_t until_ns)
{
	struct ring *ring = &cpu->samples;
	bool was_full = false;
	struct cursor record;
	int r;

	while ((r = ring_peek(ring, &record)) != 0) {
		bool is_idle = false;
		uint64_t time_ns;

		if (r < 0) {
			drain->n_malformed++;
			ring_release(ring);
			break;
		}
		time_ns = decoder_time_of(&drain->counters->decoder, record);
		if (time_ns > until_ns)
			break;
		if (record_header(record).type == PERF_RECORD_LOST) {
			VEC_FOREACH(counter, &cpu->counters)
				decoder_note_loss(&drain->counters->decoder, counter->id);
			tally->in_records += lost_count(record);
			report_losses(drain, tally, tally->in_records, until_ns);
		} else if (!is_duplicate(drain, time_ns)) {
			if (record_header(record).type == PERF_RECORD_SAMPLE)
				is_idle = feed_sample(drain, cpu, record);
			else
				feed(drain, record);
		}
		ring_skip(ring, record);
		if (is_idle)
			skip_repeats(ring, record, until_ns);
		was_full |= ring_release(ring) > ring->size - SAMPLE_RECORD_MAX;
	}
	/* If the CPU now goes idle, no LOST record will ever follow. */
	if (was_full)
		report_losses(drain, tally, counters_read_losses(drain->counters, cpu), until_ns);
}

void drain_pass(struct drain *drain)
{
	struct cpu_counters_vec *cpus = &drain->counters->cpus;
	uint64_t until_ns = drain->now_ns();

	drain->sideband_bytes.n = drain->sideband_order.n = 0;
	VEC_FOREACH(cpu, cpus)
		collect_sideband(drain, &cpu->sideband, until_ns);
	drain->n_sideband += drain->sideband_order.n;
	if (VEC_SORT_BY_KEY(&drain->sideband_order) < 0) {
		drain->sideband_order.n = 0;
		report_gap(drain, drain->done_ns);
	}
	VEC_FOREACH(pending, &drain->sideband_order)
		feed(drain, cursor_over(drain->sideband_bytes.items + pending->offset, pending->size));
	drain_samples_until(drain, until_ns);
}

void drain_samples_until(struct drain *drain, uint64_t until_ns)
{
	struct cpu_counters_vec *cpus = &drain->counters->cpus;

	for (size_t i = 0; i < cpus->n; i++)
		if (cpus->items[i].samples.control)
			drain_samples(drain, &cpus->items[i], &drain->losses.items[i], until_ns);
	drain->done_ns = until_ns;
}
