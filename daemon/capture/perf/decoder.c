#include "daemon/capture/perf/decoder.h"

#include <sys/mman.h>

#include "common/clock.h"

/* Throttling ends at the next tick, but a counter that was scheduled out meanwhile reports that late. */
#define THROTTLE_MAX_NS (10 * NS_PER_MS)

/* Multiplexed groups take turns of a few milliseconds. One that was off the PMU for longer than both of these allow was
 * shut out, and a single sample cannot stand for that time. */
#define TURN_WAIT_MAX_NS (250 * NS_PER_MS)
#define GROUPS_IN_TURN_MAX 64

void decoder_done(struct decoder *decoder)
{
	stream_vec_done(&decoder->streams);
	index_hash_done(&decoder->by_id);
	counted_thread_hash_done(&decoder->threads);
	counter_totals_hash_done(&decoder->thread_readings);
	deferred_chain_hash_done(&decoder->deferred_chains);
}

/* perf asks software events for precision too, and they ignore it. */
static bool is_of_pmu(const struct perf_event_attr *attr)
{
	return attr->type != PERF_TYPE_SOFTWARE && attr->type != PERF_TYPE_TRACEPOINT &&
	       attr->type != PERF_TYPE_BREAKPOINT;
}

static void prepare_for_skid(struct stream *stream, enum precise_pmu pmu)
{
	bool has_interrupt_registers = stream->format.sample_type & PERF_SAMPLE_REGS_INTR;

	stream->skid.may_mix_registers =
		pmu == PRECISE_PMU_IBS || (pmu == PRECISE_PMU_LEGACY_PEBS && !has_interrupt_registers);
}

void decoder_set_pmu(struct decoder *decoder, enum precise_pmu pmu)
{
	decoder->pmu = pmu;
	decoder->knows_pmu = true;
	VEC_FOREACH(stream, &decoder->streams)
		prepare_for_skid(stream, pmu);
}

int decoder_add_stream(struct decoder *decoder, uint64_t id, uint32_t event, const struct perf_event_attr *attr)
{
	bool is_clock = attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
	struct stream stream = {
		.event = event,
		.format = sample_format_of(attr),
		.period = attr->freq ? 1 : attr->sample_period,
		.has_trailer = attr->sample_id_all,
		.excludes_idle = attr->exclude_idle && is_clock,
		.wants_build_ids = attr->build_id,
		.is_clock = is_clock,
		.takes_samples = attr->sample_period != 0,
		.is_precise = attr->precise_ip > 0 && is_of_pmu(attr),
		.counts_by_thread = attr->inherit && attr->sample_type & PERF_SAMPLE_READ,
		.is_scaled = true,
		.skid.has_kernel_chains = attr->sample_type & PERF_SAMPLE_CALLCHAIN && !attr->exclude_callchain_kernel,
	};
	int r;

	if (attr->freq && attr->sample_freq)
		stream.interval_ns = NS_PER_S / attr->sample_freq;
	else if (is_clock)
		stream.interval_ns = attr->sample_period;
	if (is_clock)
		stream.period = stream.interval_ns;
	if (!decoder->knows_pmu)
		decoder_set_pmu(decoder, precise_pmu_here());
	prepare_for_skid(&stream, decoder->pmu);
	decoder->wants_build_ids |= stream.wants_build_ids;
	decoder->counts_by_thread |= stream.counts_by_thread;

	r = stream_vec_push(&decoder->streams, stream);
	if (r < 0)
		return r;
	return index_hash_put(&decoder->by_id, id, (uint32_t)decoder->streams.n - 1);
}

struct stream *decoder_find_stream(struct decoder *decoder, uint64_t id)
{
	const uint32_t *index = index_hash_get(&decoder->by_id, id);

	return index ? &decoder->streams.items[*index] : NULL;
}

void decoder_note_loss(struct decoder *decoder, uint64_t id)
{
	struct stream *stream = decoder_find_stream(decoder, id);

	if (stream)
		stream->last_loss = ++decoder->n_losses;
}

static uint64_t u64_at(struct cursor bytes, size_t offset)
{
	struct cursor field = cursor_slice(bytes, offset, sizeof(uint64_t));

	return cursor_u64(&field);
}

/* All streams keep their id in the same place. The records that perf makes up have id 0 and the first
 * stream's layout. */
struct stream *decoder_stream_of(struct decoder *decoder, struct cursor bytes)
{
	struct stream *first = decoder->streams.items;
	uint64_t type = first->format.sample_type;
	size_t offset;

	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
		return first;
	if (record_header(bytes).type == PERF_RECORD_SAMPLE) {
		offset = sizeof(struct perf_event_header);
		if (!(type & PERF_SAMPLE_IDENTIFIER))
			offset += fields_size(type,
					      PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
	} else {
		offset = bytes.left - sizeof(uint64_t);
		if (!(type & PERF_SAMPLE_IDENTIFIER))
			offset -= fields_size(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
	}
	return decoder_find_stream(decoder, u64_at(bytes, offset)) ?: first;
}

/* What follows the pid and the tid in a trailer. */
#define TRAILER_FROM_TIME                                                                                              \
	(PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

static uint64_t time_in(const struct stream *stream, struct cursor bytes)
{
	uint64_t type = stream->format.sample_type;

	if (!(type & PERF_SAMPLE_TIME))
		return 0;
	if (record_header(bytes).type == PERF_RECORD_SAMPLE)
		return u64_at(bytes,
			      sizeof(struct perf_event_header) +
				      fields_size(type, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
	if (!stream->has_trailer)
		return 0;
	return u64_at(bytes, bytes.left - fields_size(type, TRAILER_FROM_TIME));
}

uint32_t decoder_tid_of(struct decoder *decoder, struct cursor bytes)
{
	size_t after = fields_size(decoder_stream_of(decoder, bytes)->format.sample_type, TRAILER_FROM_TIME);
	struct cursor field = cursor_slice(bytes, bytes.left - after - sizeof(uint32_t), sizeof(uint32_t));

	return cursor_u32(&field);
}

uint64_t decoder_time_of(struct decoder *decoder, struct cursor bytes)
{
	return time_in(decoder_stream_of(decoder, bytes), bytes);
}

/* Without memory, a thread's counts go unread. */
static struct counted_thread *begin_thread(struct decoder *decoder, uint32_t tid, uint64_t n_losses)
{
	struct counted_thread *thread = counted_thread_hash_ensure(&decoder->threads, tid);

	if (thread)
		*thread = (struct counted_thread){ .serial = ++decoder->last_serial, .n_losses = n_losses };
	return thread;
}

/* Of the stream's counter that counts for the thread. Valid until the next call; NULL without memory. */
static struct counter_totals *find_reading(struct decoder *decoder, struct stream *stream, bool by_thread, uint32_t tid)
{
	const struct counted_thread *thread;
	struct counter_totals *reading;

	if (!by_thread)
		return &stream->reading;
	thread = counted_thread_hash_get(&decoder->threads, tid);
	if (!thread)
		thread = begin_thread(decoder, tid, 0);
	if (!thread)
		return NULL;
	reading = counter_totals_hash_ensure(&decoder->thread_readings,
					     pair_key((uint32_t)(stream - decoder->streams.items), thread->serial));
	if (reading)
		reading->n_losses = MAX(reading->n_losses, thread->n_losses);
	return reading;
}

/* How much longer the counter was enabled than running since its last sample, as a factor. */
static double take_scale(struct counter_totals *last, const struct sample_extras *extras)
{
	uint64_t enabled_ns = ns_minus(extras->enabled_ns, last->enabled_ns);
	uint64_t running_ns = ns_minus(extras->running_ns, last->running_ns);
	uint64_t waited_ns = ns_minus(enabled_ns, running_ns);

	last->enabled_ns = extras->enabled_ns;
	last->running_ns = extras->running_ns;
	if (waited_ns == 0 || running_ns == 0)
		return 1;
	if (waited_ns > TURN_WAIT_MAX_NS && waited_ns / GROUPS_IN_TURN_MAX > running_ns)
		return 1;
	return (double)enabled_ns / (double)running_ns;
}

static uint64_t scaled(uint64_t weight, double scale)
{
	double result = (double)weight * scale + 0.5;

	return result < (double)INT64_MAX ? (uint64_t)result : weight;
}

/* Appends each member's growth since the leader's last sample, and scales all weights. Returns how many there are. */
static size_t weigh_by_readings(struct decoder *decoder, struct stream *leader, uint32_t tid,
				const struct sample_extras *extras, struct sample_weight weights[EVENTS_MAX])
{
	struct counter_totals *reading = find_reading(decoder, leader, leader->counts_by_thread, tid);
	size_t n_weights = 1;
	bool follows_loss;
	double scale;

	if (!reading)
		return n_weights;
	scale = take_scale(reading, extras);
	follows_loss = leader->last_loss > reading->n_losses;
	reading->n_losses = decoder->n_losses;

	for (struct cursor counts = extras->counts; counts.left > 0;) {
		struct group_count count = sample_take_count(&leader->format, &counts);
		struct stream *member = decoder_find_stream(decoder, count.id);

		/* A member that takes samples of its own is counted by those. */
		if (!member || member == leader || member->event == EVENT_NONE || member->takes_samples)
			continue;
		reading = find_reading(decoder, member, leader->counts_by_thread, tid);
		if (!reading)
			continue;
		if (count.value > reading->count && !follows_loss && n_weights < EVENTS_MAX)
			weights[n_weights++] = (struct sample_weight){ member->event, count.value - reading->count };
		reading->count = count.value;
	}

	if (leader->is_scaled && scale > 1) {
		decoder->n_scaled++;
		for (size_t i = 0; i < n_weights; i++)
			weights[i].weight = scaled(weights[i].weight, scale);
	}
	return n_weights;
}

static void add_deferred_chain(const struct decoder *decoder, uint64_t cookie, struct record *record)
{
	const struct deferred_chain *chain =
		deferred_chain_hash_get(&decoder->deferred_chains, (struct deferred_key){ cookie, record->tid });
	struct sample *sample = &record->sample;

	if (chain && record->time_ns >= chain->since_ns)
		sample->user_chain = chain->addresses;
	/* Otherwise it would pass for a kernel thread's whole stack. */
	if (sample->in_kernel && sample->user_chain.left == 0 && sample->registers.left == 0)
		sample->kernel_chain_cut = true;
}

static bool has_two_moments(const struct decoder *decoder, const struct stream *stream, uint16_t misc)
{
	/* IBS can be asked for without :p, and falls back to the interrupt's address when it has no valid one. */
	if (decoder->pmu == PRECISE_PMU_IBS)
		return misc & PERF_RECORD_MISC_EXACT_IP;
	return stream->is_precise;
}

static int feed_sample(struct decoder *decoder, struct stream *stream, struct cursor bytes,
		       const struct record_sink *sink)
{
	uint64_t type = stream->format.sample_type, mended_registers[64];
	struct sample_weight weights[EVENTS_MAX];
	struct sample_extras extras;
	struct record record;
	struct sample *sample = &record.sample;
	size_t n_weights = 1;
	int r;

	r = sample_read(&stream->format, bytes, &record, &extras);
	if (r < 0 || stream->event == EVENT_NONE)
		return r;
	sample->is_never_idle = stream->excludes_idle;
	sample->is_of_clock = stream->is_clock;
	if (extras.deferred_cookie != 0)
		add_deferred_chain(decoder, extras.deferred_cookie, &record);
	if (!sample->in_guest && has_two_moments(decoder, stream, record_header(bytes).misc) &&
	    !skid_separate(&stream->skid, sample, mended_registers))
		decoder->n_mixed_registers++;

	weights[0] =
		(struct sample_weight){ stream->event, type & PERF_SAMPLE_PERIOD ? extras.period : stream->period };
	if (type & PERF_SAMPLE_READ)
		n_weights = weigh_by_readings(decoder, stream, record.tid, &extras, weights);
	sample->weights = cursor_over(weights, n_weights * sizeof(*weights));
	record_sink_put(sink, &record);
	return 0;
}

/* A device's minor number has 20 bits, and an inode's generation 32. */
static bool could_be_inode(struct cursor identity)
{
	struct inode_id inode;

	cursor_copy(&identity, &inode, sizeof(inode));
	return inode.minor >> 20 == 0 && inode.generation >> 32 == 0;
}

/* The kernel can leak the flag from another program's counter into a record that has an inode, so it is only believed
 * where it was asked for. perf also sets it by itself: on what it makes up for processes that already ran, at time 0
 * and under another counter's id, and on what 'perf inject' rewrites. */
static bool has_build_id(const struct decoder *decoder, const struct stream *stream, uint16_t misc, uint64_t time_ns,
			 struct cursor identity)
{
	if (!(misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
		return false;
	return stream->wants_build_ids || (decoder->wants_build_ids && time_ns == 0) || !could_be_inode(identity);
}

int decoder_read_map(struct decoder *decoder, struct cursor bytes, struct record *ret)
{
	const struct stream *stream = decoder_stream_of(decoder, bytes);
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
		if (has_build_id(decoder, stream, header.misc, record.time_ns, bytes)) {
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
	struct stream *stream = decoder_find_stream(decoder, cursor_u64(body));

	if (!stream || !stream->throttled_ns)
		return 0;
	span_ns = MIN(ns_minus(time_ns, stream->throttled_ns), THROTTLE_MAX_NS);
	stream->throttled_ns = 0;
	record->type = RECORD_THROTTLED;
	record->event = stream->event == EVENT_NONE ? 0 : stream->event;
	record->n_samples = stream->interval_ns ? MAX(span_ns / stream->interval_ns, 1) : 1;
	return 1;
}

static void read_throttle(struct decoder *decoder, struct cursor *body)
{
	uint64_t time_ns = cursor_u64(body);
	struct stream *stream = decoder_find_stream(decoder, cursor_u64(body));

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
		if (header.type == PERF_RECORD_FORK && decoder->counts_by_thread)
			begin_thread(decoder, record->tid, decoder->n_losses);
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
	struct stream *stream = decoder_stream_of(decoder, bytes);
	struct perf_event_header header = record_header(bytes);
	struct cursor body = bytes;
	struct record record;
	int r;

	cursor_take(&body, sizeof(header));
	if (header.type == PERF_RECORD_SAMPLE)
		return feed_sample(decoder, stream, bytes, sink);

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

void decoder_renumber(struct decoder *decoder, const uint32_t numbers[EVENTS_MAX])
{
	VEC_FOREACH(stream, &decoder->streams)
		if (stream->event != EVENT_NONE)
			stream->event = numbers[stream->event];
}
