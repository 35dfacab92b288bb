#include "daemon/capture/perf/sample-format.h"

#define DEFAULT_MAX_STACK 127

struct sample_format sample_format_of(const struct perf_event_attr *attr)
{
	return (struct sample_format){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.registers_mask = attr->sample_regs_user,
		.interrupt_registers_mask = attr->sample_regs_intr,
		.branch_sample_type = attr->branch_sample_type,
		.max_stack = attr->sample_max_stack ?: DEFAULT_MAX_STACK,
	};
}

static uint64_t optional_u64(struct cursor *cursor, uint64_t present, uint64_t field)
{
	return present & field ? cursor_u64(cursor) : 0;
}

static void read_counts(uint64_t read_format, struct cursor *body, struct sample_extras *extras)
{
	/* A counter that is read alone has its value here instead, which says no more than the period. */
	uint64_t n_counts = cursor_u64(body);
	size_t details_size = fields_size(read_format, PERF_FORMAT_ID | PERF_FORMAT_LOST);

	extras->enabled_ns = optional_u64(body, read_format, PERF_FORMAT_TOTAL_TIME_ENABLED);
	extras->running_ns = optional_u64(body, read_format, PERF_FORMAT_TOTAL_TIME_RUNNING);
	if (read_format & PERF_FORMAT_GROUP)
		extras->counts = cursor_take_array(body, n_counts, sizeof(uint64_t) + details_size);
	else
		cursor_take(body, details_size);
}

struct group_count sample_take_count(const struct sample_format *format, struct cursor *counts)
{
	struct group_count count;

	count.value = cursor_u64(counts);
	count.id = optional_u64(counts, format->read_format, PERF_FORMAT_ID);
	optional_u64(counts, format->read_format, PERF_FORMAT_LOST);
	return count;
}

/* Markers divide the chain into runs of addresses. */
static void read_callchain(struct cursor *body, struct sample *sample, struct sample_extras *extras)
{
	struct cursor chain = cursor_take_array(body, cursor_u64(body), sizeof(uint64_t)), *run = NULL;

	while (chain.left > 0) {
		uint64_t entry = cursor_u64(&chain);

		if (entry < (uint64_t)PERF_CONTEXT_MAX) {
			if (run)
				run->left += sizeof(entry);
			continue;
		}
		run = NULL;
		if (entry == (uint64_t)PERF_CONTEXT_KERNEL)
			run = &sample->kernel_chain;
		else if (entry == (uint64_t)PERF_CONTEXT_USER)
			run = &sample->user_chain;
		else if (entry == CONTEXT_USER_DEFERRED)
			extras->deferred_cookie = cursor_u64(&chain);
		if (run)
			*run = cursor_over(chain.at, 0);
	}
}

static void skip_branches(uint64_t branch_sample_type, struct cursor *body)
{
	uint64_t n_branches = cursor_u64(body);

	optional_u64(body, branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX);
	cursor_take_array(body, n_branches,
			  sizeof(struct perf_branch_entry) + fields_size(branch_sample_type, BRANCH_HAS_COUNTERS));
}

/* Vector registers, and then predicate registers. */
static void skip_simd_registers(struct cursor *body)
{
	struct {
		uint64_t n_registers, n_words;
	} kinds[2];

	cursor_copy(body, kinds, sizeof(kinds));
	ARRAY_FOREACH(kind, kinds)
		cursor_take_array(body, kind->n_registers, MIN(kind->n_words, UINT16_MAX) * sizeof(uint64_t));
}

static struct cursor take_registers(struct cursor *body, uint64_t mask, uint64_t *ret_abi)
{
	uint64_t abi = cursor_u64(body);
	struct cursor values = {};

	if (abi != PERF_SAMPLE_REGS_ABI_NONE)
		values = cursor_take(body, fields_size(mask, UINT64_MAX));
	if (abi & REGISTERS_HAVE_SIMD)
		skip_simd_registers(body);
	*ret_abi = abi & ~REGISTERS_HAVE_SIMD;
	return values;
}

static void read_stack(struct cursor *body, struct sample *sample, struct sample_extras *extras)
{
	struct cursor start = *body, copy;
	uint64_t room = cursor_u64(body);

	if (room == 0)
		return;
	/* Only the part that the kernel could read is fresh. */
	copy = cursor_take(body, room);
	sample->stack = cursor_take(&copy, cursor_u64(body));
	body->failed |= copy.failed;
	extras->stack_field = cursor_take(&start, start.left - body->left);
}

static uint64_t read_cgroup_id(const struct sample_format *format, struct cursor *body)
{
	uint64_t type = format->sample_type, unused;

	cursor_take(body, fields_size(type, PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
	if (type & PERF_SAMPLE_REGS_INTR)
		take_registers(body, format->interrupt_registers_mask, &unused);
	optional_u64(body, type, PERF_SAMPLE_PHYS_ADDR);
	return cursor_u64(body);
}

int sample_read(const struct sample_format *format, struct cursor bytes, struct record *ret,
		struct sample_extras *ret_extras)
{
	unsigned mode = record_header(bytes).misc & PERF_RECORD_MISC_CPUMODE_MASK;
	uint64_t type = format->sample_type;
	struct sample *sample = &ret->sample;

	*ret = (struct record){ .type = RECORD_SAMPLE };
	*ret_extras = (struct sample_extras){};
	sample->in_kernel = mode != PERF_RECORD_MISC_USER;
	sample->in_guest = sample->in_kernel && mode != PERF_RECORD_MISC_KERNEL;

	cursor_take(&bytes, sizeof(struct perf_event_header) + fields_size(type, PERF_SAMPLE_IDENTIFIER));
	sample->ip = optional_u64(&bytes, type, PERF_SAMPLE_IP);
	ret->pid = cursor_u32(&bytes);
	ret->tid = cursor_u32(&bytes);
	ret->time_ns = cursor_u64(&bytes);
	cursor_take(&bytes, fields_size(type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	sample->cpu = type & PERF_SAMPLE_CPU ? (uint16_t)cursor_u64(&bytes) : CPU_UNKNOWN;
	ret_extras->period = optional_u64(&bytes, type, PERF_SAMPLE_PERIOD);
	if (type & PERF_SAMPLE_READ)
		read_counts(format->read_format, &bytes, ret_extras);
	if (type & PERF_SAMPLE_CALLCHAIN)
		read_callchain(&bytes, sample, ret_extras);
	sample->kernel_chain_cut = sample->kernel_chain.left / sizeof(uint64_t) >= format->max_stack;
	if (type & PERF_SAMPLE_RAW)
		cursor_take(&bytes, cursor_u32(&bytes));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(format->branch_sample_type, &bytes);
	if (type & PERF_SAMPLE_REGS_USER)
		sample->registers = take_registers(&bytes, format->registers_mask, &sample->registers_abi);
	if (sample->registers_abi != PERF_SAMPLE_REGS_ABI_NONE)
		sample->registers_mask = format->registers_mask;
	if (type & PERF_SAMPLE_STACK_USER)
		read_stack(&bytes, sample, ret_extras);
	if (type & PERF_SAMPLE_CGROUP)
		sample->cgroup_id = read_cgroup_id(format, &bytes);
	return bytes.failed ? -EBADMSG : 0;
}
