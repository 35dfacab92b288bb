#include "daemon/capture/visit-decoder.h"

#include <linux/perf_event.h>

#include "common/clock.h"

/* For each of perf's register numbers that a sample needs, the word of the kernel's struct pt_regs. */
#ifdef __aarch64__
static const uint8_t register_words[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
					  17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 };
#define REGISTERS_MASK ((UINT64_C(1) << 33) - 1)
#else
/* ax, bx, cx, dx, si, di, bp, sp and ip; then r8 to r15. */
static const uint8_t register_words[] = { 10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0 };
#define REGISTERS_MASK UINT64_C(0xff01ff)
#endif

/* What the functions below return, beside errors. */
enum {
	NOT_YET,
	GIVEN,
};

static struct wait_finding finding_of(struct visit_head head)
{
	return (struct wait_finding){ .state = head.state, .cpu = head.cpu };
}

static void give_copy(const struct visit_decoder *decoder, const struct visit_copy *copy, struct cursor parts)
{
	struct record record = {
		.type = RECORD_WAIT, .time_ns = copy->time_ns, .pid = copy->pid, .tid = copy->head.tid
	};
	struct cursor kernel = cursor_take(&parts, copy->kernel_size);
	struct sample *sample = &record.sample;
	uint64_t registers[ARRAY_SIZE(register_words)];

	record.finding = finding_of(copy->head);
	record.finding.flags = copy->flags;
	record.finding.files = copy->files;
	record.finding.n_files = copy->n_files;
	record.finding.n_switches = copy->n_switches;
	record.finding.identity = copy->identity;
	*sample = (struct sample){
		.cpu = copy->head.cpu,
		.in_kernel = true,
		.is_off_cpu = true,
		.is_never_idle = true,
		.kernel_chain_cut = (copy->flags & COPY_LACKS_STACK) != 0,
		.cgroup_id = copy->cgroup_id,
	};
	if (copy->flags & COPY_HAS_NAMES)
		sample->kernel_names = kernel;
	else
		sample->kernel_chain = kernel;

	if (copy->flags & COPY_HAS_REGISTERS) {
		bool is_32_bit = VISIT_IS_32_BIT(copy->registers[VISIT_MODE]);

		for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
			registers[i] = copy->registers[register_words[i]];
		sample->registers_abi = is_32_bit ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64;
		sample->registers_mask = REGISTERS_MASK;
		sample->registers = cursor_over(registers, sizeof(registers));
		sample->stack = cursor_take(&parts, copy->stack_size);
		sample->copy = parts;
		record.finding.futex_value = (uint32_t)copy->registers[VISIT_ARGUMENT_2];
	}
	record_sink_put(&decoder->sink, &record);
}

static bool has_sound_frames(const struct visit_copy *copy, struct cursor parts)
{
	if (!(copy->flags & COPY_HAS_NAMES))
		return copy->kernel_size % sizeof(uint64_t) == 0;
	return copy->kernel_size == 0 || parts.at[copy->kernel_size - 1] == '\0';
}

static int take_copy(const struct visit_decoder *decoder, struct cursor *bytes, uint64_t until_ns)
{
	struct visit_copy copy;
	struct cursor parts;
	uint64_t size;

	cursor_copy(bytes, &copy, sizeof(copy));
	size = (uint64_t)copy.kernel_size + copy.stack_size + copy.frames_size;
	if (size > VISIT_RECORD_SIZE_MAX)
		return -EBADMSG;
	parts = cursor_take(bytes, size);
	if (bytes->failed || copy.time_ns > until_ns)
		return NOT_YET;
	if (!has_sound_frames(&copy, parts))
		return -EBADMSG;
	give_copy(decoder, &copy, parts);
	return GIVEN;
}

static int take_end(struct visit_decoder *decoder, struct cursor *bytes, uint64_t until_ns)
{
	struct record record = { .type = RECORD_VISIT };
	struct visit_end end;

	cursor_copy(bytes, &end, sizeof(end));
	if (bytes->failed || end.time_ns > until_ns)
		return NOT_YET;
	if (end.period_ns == 0 || end.period_ns > NS_PER_S || end.begin_ns > end.time_ns ||
	    end.n_parts > VISIT_PARTS_MAX)
		return -EBADMSG;
	record.time_ns = end.time_ns;
	record.visit = (struct thread_visit){ end.begin_ns, end.period_ns, end.n_parts, end.part, decoder->event };
	record_sink_put(&decoder->sink, &record);
	decoder->n_visits++;
	decoder->cpu_ns = end.cpu_ns;
	return GIVEN;
}

int visit_decoder_feed(struct visit_decoder *decoder, struct cursor *bytes, uint64_t until_ns)
{
	/* There can be thousands of these, so they share a record. */
	struct record same = { .type = RECORD_SAME_WAIT };
	struct visit_head head;

	while (bytes->left >= sizeof(head)) {
		struct cursor rest = *bytes;
		int r = GIVEN;

		memcpy(&head, rest.at, sizeof(head));
		if (head.type == VISIT_END) {
			r = take_end(decoder, &rest, until_ns);
		} else if (head.type > VISIT_END || head.state == THREAD_RUNNING || head.state >= N_THREAD_STATES) {
			r = -EBADMSG;
		} else if (head.type == VISIT_COPY) {
			r = take_copy(decoder, &rest, until_ns);
		} else {
			cursor_take(&rest, sizeof(head));
			same.tid = head.tid;
			same.finding = finding_of(head);
			record_sink_put(&decoder->sink, &same);
		}
		if (r != GIVEN)
			return r;

		*bytes = rest;
	}
	return 0;
}
