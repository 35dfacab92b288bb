#include "daemon/capture/perf/pairing.h"

#include "daemon/capture/bpf/copier.h"

/* A timer that fires very late, as when a hypervisor has taken the CPU, skips periods too. It then is off its beat. */
#define JITTER_NS 50000

/* As attr_for_copier() has it. */
struct output_head {
	struct perf_event_header header;
	uint64_t id;
	uint32_t pid, tid;
	uint64_t time_ns;
	uint32_t cpu, reserved;
};

void pairing_done(struct pairing *pairing)
{
	byte_vec_done(&pairing->held);
	stack_pieces_done(&pairing->pieces);
}

bool pairing_hold(struct pairing *pairing, const struct cpu_counters *cpu, struct cursor record)
{
	struct output_head head;
	struct cursor raw, first_word;

	cursor_copy(&record, &head, sizeof(head));
	if (cpu->copier.fd < 0 || head.header.type != PERF_RECORD_SAMPLE || head.id != cpu->copier.id)
		return false;
	raw = cursor_take(&record, cursor_u32(&record));
	if (!pairing->is_among_pieces || head.tid != pairing->tid)
		stack_pieces_clear(&pairing->pieces);
	pairing->tid = head.tid;
	pairing->held.n = 0;
	first_word = raw;
	pairing->is_among_pieces = cursor_u64(&first_word) == STACK_PIECE_MARK;
	if (pairing->is_among_pieces)
		stack_pieces_add(&pairing->pieces, raw);
	else if (!raw.failed)
		(void)byte_vec_append(&pairing->held, (const char *)raw.at, raw.left);
	return true;
}

void pairing_break(struct pairing *pairing, struct cpu_counters *cpu)
{
	pairing->held.n = 0;
	pairing->is_among_pieces = false;
	VEC_FOREACH(counter, &cpu->counters)
		counter->count_at_sample = 0;
}

static uint64_t count_dropped(const struct counter *counter, struct copier_record record)
{
	uint64_t growth = record.count - counter->count_at_sample, n_periods, on_beat;

	if (!counter->samples_each_period || counter->count_at_sample == 0 || record.period == 0 ||
	    record.count < counter->count_at_sample)
		return 0;
	n_periods = (growth + record.period / 2) / record.period;
	on_beat = n_periods * record.period;
	if (n_periods < 2 || MAX(growth, on_beat) - MIN(growth, on_beat) > MIN(JITTER_NS, record.period / 8))
		return 0;
	return n_periods - 1;
}

struct pair pairing_take(struct pairing *pairing, struct counter *counter, uint32_t tid)
{
	struct pair pair = { .copy = cursor_over(pairing->held.items, pairing->held.n) };
	struct copier_record record;

	pairing->held.n = 0;
	pairing->is_among_pieces = false;
	cursor_copy(&pair.copy, &record, sizeof(record));
	if (pair.copy.failed || tid != pairing->tid) {
		counter->count_at_sample = 0;
		return (struct pair){};
	}
	pair.n_dropped = count_dropped(counter, record);
	counter->count_at_sample = record.count;
	if (!stack_pieces_are_empty(&pairing->pieces))
		pair.pieces = &pairing->pieces;
	/* The kernel pads a record. */
	if (pair.copy.left < sizeof(struct copy_header))
		pair.copy = (struct cursor){};
	return pair;
}
