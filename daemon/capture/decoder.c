#include "daemon/capture/decoder.h"

#include <sys/mman.h>

#include "common/clock.h"

/* Throttling ends at the next tick, but a counter that was scheduled out meanwhile reports that late. */
#define THROTTLE_MAX_NS (10 * NS_PER_MS)

#define DEFAULT_MAX_STACK 127

void decoder_done(struct decoder *decoder)
{
	stream_vec_done(&decoder->streams);
	index_hash_done(&decoder->by_id);
}

int decoder_add_stream(struct decoder *decoder, uint64_t id, uint32_t event, const struct perf_event_attr *attr)
{
	bool is_clock = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	struct stream stream = {
		.event = event,
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.registers_mask = attr->sample_regs_user,
		.interrupt_registers_mask = attr->sample_regs_intr,
		.period = attr->freq ? 1 : attr->sample_period,
		.max_stack = attr->sample_max_stack ?: DEFAULT_MAX_STACK,
		.has_trailer = attr->sample_id_all,
		.excludes_idle = attr->exclude_idle && attr->type == PERF_TYPE_SOFTWARE &&
				 attr->config == PERF_COUNT_SW_CPU_CLOCK,
		.wants_build_ids = attr->build_id,
	};

	if (attr->freq && attr->sample_freq)
		stream.interval_ns = NS_PER_S / attr->sample_freq;
	else if (is_clock)
		stream.interval_ns = attr->sample_period;
	if (is_clock)
		stream.period = stream.interval_ns;
	return stream_vec_push(&decoder->streams, stream)
		       ?: index_hash_put(&decoder->by_id, id, (uint32_t)decoder->streams.n - 1);
}

static struct stream *stream_by_id(struct decoder *decoder, uint64_t id)
{
	const uint32_t *index = index_hash_get(&decoder->by_id, id);

	return index ? &decoder->streams.items[*index] : NULL;
}

void decoder_note_loss(struct decoder *decoder, uint64_t id)
{
	struct stream *stream = stream_by_id(decoder, id);

	if (stream)
		stream->follows_loss = true;
}

/* The room that these fields take, at eight bytes for each one present. */
static size_t size_of(uint64_t flags, uint64_t fields)
{
	return sizeof(uint64_t) * (size_t)__builtin_popcountll(flags & fields);
}

static uint64_t optional_u64(struct cursor *cursor, uint64_t flags, uint64_t field)
{
	return flags & field ? cursor_u64(cursor) : 0;
}

static uint64_t u64_at(struct cursor bytes, size_t offset)
{
	struct cursor field = cursor_slice(bytes, offset, sizeof(uint64_t));

	return cursor_u64(&field);
}

/* All streams keep their id in the same place. The records that perf makes up have id 0 and the first stream's layout.
 */
static struct stream *stream_of(struct decoder *decoder, struct cursor bytes)
{
	struct stream *first = decoder->streams.items;
	uint64_t type = first->sample_type;
	size_t offset;

	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return first;
	if (record_header(bytes).type == PERF_RECORD_SAMPLE) {
		offset = sizeof(struct perf_event_header);
		if (!(type & PERF_SAMPLE_IDENTIFIER))
			offset += size_of(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
	} else {
		offset = bytes.left - sizeof(uint64_t);
		if (!(type & PERF_SAMPLE_IDENTIFIER))
			offset -= size_of(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
	}
	return stream_by_id(decoder, u64_at(bytes, offset)) ?: first;
}

static uint64_t time_in(const struct stream *stream, struct cursor bytes)
{
	uint64_t type = stream->sample_type;

	if (!(type & PERF_SAMPLE_TIME))
		return 0;
	if (record_header(bytes).type == PERF_RECORD_SAMPLE)
		return u64_at(bytes, sizeof(struct perf_event_header) +
					     size_of(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
	if (!stream->has_trailer)
		return 0;
	return u64_at(bytes, bytes.left - size_of(type, PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
								PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
}

uint64_t decoder_time_of(struct decoder *decoder, struct cursor bytes)
{
	return time_in(stream_of(decoder, bytes), bytes);
}

/* Appends each member's growth since the leader's last sample. */
static size_t read_counts(struct decoder *decoder, struct stream *leader, struct cursor *body,
			  struct sample_weight weights[EVENTS_MAX], size_t n_weights)
{
	uint64_t format = leader->read_format;
	uint64_t n_counts = cursor_u64(body);

	cursor_take(body, size_of(format, PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	if (!(format & PERF_FORMAT_GROUP)) {
		cursor_take(body, size_of(format, PERF_FORMAT_ID | PERF_FORMAT_LOST));
		return n_weights;
	}
	for (uint64_t i = 0; i < n_counts && !body->failed; i++) {
		uint64_t count = cursor_u64(body);
		struct stream *member = stream_by_id(decoder, optional_u64(body, format, PERF_FORMAT_ID));

		optional_u64(body, format, PERF_FORMAT_LOST);
		if (!member || member == leader || member->event == EVENT_NONE)
			continue;
		if (count > member->last_count && !leader->follows_loss && n_weights < EVENTS_MAX)
			weights[n_weights++] = (struct sample_weight){ member->event, count - member->last_count };
		member->last_count = count;
	}
	leader->follows_loss = false;
	return n_weights;
}

/* Markers divide the chain into runs of addresses. */
static void read_callchain(const struct stream *stream, struct cursor *body, struct sample *sample)
{
	struct cursor chain = cursor_take_array(body, cursor_u64(body), sizeof(uint64_t)), *run = NULL;

	while (chain.left > 0) {
		uint64_t entry = cursor_u64(&chain);

		if (entry >= (uint64_t)PERF_CONTEXT_MAX) {
			run = entry == (uint64_t)PERF_CONTEXT_KERNEL ? &sample->kernel_chain
			      : entry == (uint64_t)PERF_CONTEXT_USER ? &sample->user_chain
								     : NULL;
			if (run)
				*run = cursor_over(chain.at, 0);
		} else if (run) {
			run->left += sizeof(entry);
		}
	}
	sample->kernel_chain_cut = sample->kernel_chain.left / sizeof(uint64_t) >= stream->max_stack;
}

static void skip_raw_data_and_branches(const struct stream *stream, struct cursor *body)
{
	if (stream->sample_type & PERF_SAMPLE_RAW)
		cursor_take(body, cursor_u32(body));
	if (stream->sample_type & PERF_SAMPLE_BRANCH_STACK) {
		uint64_t n_branches = cursor_u64(body);

		optional_u64(body, stream->branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX);
		cursor_take_array(body, n_branches, sizeof(struct perf_branch_entry));
	}
}

static void read_user_state(const struct stream *stream, struct cursor *body, struct sample *sample)
{
	uint64_t room;

	sample->registers_abi = optional_u64(body, stream->sample_type, PERF_SAMPLE_REGS_USER);
	if (sample->registers_abi != PERF_SAMPLE_REGS_ABI_NONE) {
		sample->registers_mask = stream->registers_mask;
		sample->registers = cursor_take(body, size_of(stream->registers_mask, UINT64_MAX));
	}
	room = optional_u64(body, stream->sample_type, PERF_SAMPLE_STACK_USER);
	if (room > 0) {
		/* Only the part that the kernel could read is fresh. */
		struct cursor copy = cursor_take(body, room);

		sample->stack = cursor_take(&copy, cursor_u64(body));
		body->failed |= copy.failed;
	}
}

static uint64_t read_cgroup_id(const struct stream *stream, struct cursor *body)
{
	uint64_t type = stream->sample_type;

	if (!(type & PERF_SAMPLE_CGROUP))
		return 0;
	cursor_take(body, size_of(type, PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION));
	if (optional_u64(body, type, PERF_SAMPLE_REGS_INTR) != PERF_SAMPLE_REGS_ABI_NONE)
		cursor_take(body, size_of(stream->interrupt_registers_mask, UINT64_MAX));
	optional_u64(body, type, PERF_SAMPLE_PHYS_ADDR);
	return cursor_u64(body);
}

static int feed_sample(struct decoder *decoder, struct stream *stream, struct cursor body, uint16_t misc,
		       const struct record_sink *sink)
{
	uint64_t type = stream->sample_type;
	struct record record = { .type = RECORD_SAMPLE };
	struct sample *sample = &record.sample;
	struct sample_weight weights[EVENTS_MAX];
	size_t n_weights = 1;

	sample->in_kernel = (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	sample->in_guest = sample->in_kernel && (misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_KERNEL;
	sample->is_never_idle = stream->excludes_idle;
	optional_u64(&body, type, PERF_SAMPLE_IDENTIFIER);
	sample->ip = optional_u64(&body, type, PERF_SAMPLE_IP);
	record.pid = cursor_u32(&body);
	record.tid = cursor_u32(&body);
	record.time_ns = cursor_u64(&body);
	cursor_take(&body, size_of(type, PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID));
	sample->cpu = type & PERF_SAMPLE_CPU ? (uint16_t)cursor_u64(&body) : CPU_UNKNOWN;
	weights[0] =
		(struct sample_weight){ stream->event, type & PERF_SAMPLE_PERIOD ? cursor_u64(&body) : stream->period };
	if (type & PERF_SAMPLE_READ)
		n_weights = read_counts(decoder, stream, &body, weights, n_weights);
	if (type & PERF_SAMPLE_CALLCHAIN)
		read_callchain(stream, &body, sample);
	skip_raw_data_and_branches(stream, &body);
	read_user_state(stream, &body, sample);
	sample->cgroup_id = read_cgroup_id(stream, &body);
	if (body.failed)
		return -EBADMSG;

	sample->weights = cursor_over(weights, n_weights * sizeof(*weights));
	if (stream->event != EVENT_NONE)
		record_sink_put(sink, &record);
	return 0;
}

int decoder_read_map(struct decoder *decoder, struct cursor bytes, struct record *ret)
{
	const struct stream *stream = stream_of(decoder, bytes);
	struct perf_event_header header = record_header(bytes);
	struct record record = { .type = RECORD_MAP, .time_ns = time_in(stream, bytes) };
	struct map_record *map = &record.map;
	bool executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);

	cursor_take(&bytes, sizeof(header));
	record.pid = cursor_u32(&bytes);
	record.tid = cursor_u32(&bytes);
	map->start = cursor_u64(&bytes);
	map->end = map->start + cursor_u64(&bytes);
	map->file_offset = cursor_u64(&bytes);
	if (header.type == PERF_RECORD_MMAP2) {
		/* The kernel can leak this flag from another program's event into ours. */
		if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID && stream->wants_build_ids) {
			uint8_t size = (uint8_t)cursor_u32(&bytes);

			map->build_id.size = MIN(size, BUILD_ID_MAX);
			cursor_copy(&bytes, map->build_id.bytes, BUILD_ID_MAX);
		} else {
			cursor_copy(&bytes, &map->inode, sizeof(map->inode));
		}
		executable = cursor_u32(&bytes) & PROT_EXEC;
		cursor_u32(&bytes);
	}
	map->path = cursor_string(&bytes);
	if (bytes.failed)
		return -EBADMSG;
	*ret = record;
	return executable && map->start < map->end;
}

/* The period that was under way ended in a sample, so only the following ones are missing. */
static int read_unthrottle(struct decoder *decoder, struct cursor *body, struct record *record)
{
	uint64_t time_ns = cursor_u64(body), span_ns;
	struct stream *stream = stream_by_id(decoder, cursor_u64(body));

	if (!stream || !stream->throttled_ns)
		return 0;
	span_ns = MIN(ns_minus(time_ns, TAKE(stream->throttled_ns, 0)), THROTTLE_MAX_NS);
	record->type = RECORD_THROTTLED;
	record->n_samples = stream->interval_ns ? MAX(span_ns / stream->interval_ns, 1) : 1;
	return 1;
}

static void read_throttle(struct decoder *decoder, struct cursor *body)
{
	uint64_t time_ns = cursor_u64(body);
	struct stream *stream = stream_by_id(decoder, cursor_u64(body));

	if (stream)
		stream->throttled_ns = time_ns;
}

static void read_kernel_code(struct cursor *body, struct record *record)
{
	bool has_gone;

	record->type = RECORD_KERNEL_CODE;
	record->kernel_code.start = cursor_u64(body);
	record->kernel_code.end = record->kernel_code.start + cursor_u32(body);
	cursor_u16(body);
	has_gone = cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	record->kernel_code.name = has_gone ? NULL : cursor_string(body);
}

/* 1 if there is a record to pass on. */
static int read_other(struct decoder *decoder, struct perf_event_header header, struct cursor *body,
		      struct record *record)
{
	switch (header.type) {
	case PERF_RECORD_COMM:
		record->type = header.misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_RENAME;
		record->pid = cursor_u32(body);
		record->tid = cursor_u32(body);
		record->name = cursor_string(body);
		return 1;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->type = header.type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
		record->pid = cursor_u32(body);
		record->fork.parent_pid = cursor_u32(body);
		record->tid = cursor_u32(body);
		record->fork.parent_tid = cursor_u32(body);
		record->fork.predates_recording = header.misc & PERF_RECORD_MISC_FORK_EXEC;
		return 1;
	case PERF_RECORD_CGROUP:
		record->type = RECORD_CGROUP;
		record->cgroup.id = cursor_u64(body);
		record->cgroup.path = cursor_string(body);
		return 1;
	case PERF_RECORD_KSYMBOL:
		read_kernel_code(body, record);
		return 1;
	case PERF_RECORD_LOST:
		decoder_note_loss(decoder, cursor_u64(body));
		record->type = RECORD_LOST;
		record->n_samples = cursor_u64(body);
		return 1;
	case PERF_RECORD_LOST_SAMPLES:
		/* Without a time it is perf's own summary of the LOST records before it. */
		record->type = RECORD_LOST;
		record->n_samples = cursor_u64(body);
		return record->time_ns != 0;
	case PERF_RECORD_THROTTLE:
		read_throttle(decoder, body);
		return 0;
	case PERF_RECORD_UNTHROTTLE:
		return read_unthrottle(decoder, body, record);
	default:
		return 0;
	}
}

int decoder_feed(struct decoder *decoder, struct cursor bytes, const struct record_sink *sink)
{
	struct stream *stream = stream_of(decoder, bytes);
	struct perf_event_header header = record_header(bytes);
	struct cursor body = bytes;
	struct record record;
	int r;

	cursor_take(&body, sizeof(header));
	if (header.type == PERF_RECORD_SAMPLE)
		return feed_sample(decoder, stream, body, header.misc, sink);

	if (header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) {
		if ((header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER)
			return 0;
		r = decoder_read_map(decoder, bytes, &record);
	} else {
		record = (struct record){ .time_ns = time_in(stream, bytes) };
		r = read_other(decoder, header, &body, &record);
	}
	if (r < 0 || body.failed)
		return -EBADMSG;
	if (r > 0)
		record_sink_put(sink, &record);
	return 0;
}
