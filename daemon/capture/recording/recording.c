#include "daemon/capture/recording/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

#include "common/clock.h"
#include "common/sort.h"

/* In 2100 on the wall clock, which perf can be told to use. History counts its seconds in 32 bits. */
#define TIME_MAX_NS (4102444800 * NS_PER_S)

#define MEMORY_MAX (UINT64_C(4096) * MIB)

/* For each record that is held: its entry in the index, and as much again while that is sorted. */
#define INDEX_COST (2 * sizeof(struct indexed_record))

/* Even a sample of 64 KiB that repeats the one before has a time of its own, and takes more than 8 bytes. */
#define EXPANSION_MAX 8192
#define DECOMPRESSION_BUFFER_SIZE (256 * KIB)

#define PREFETCH_SIZE 2048
#define LARGEST_RECORD 65528

void recording_init(struct recording *recording, struct event_list *events)
{
	uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();

	*recording = (struct recording){
		.events = events,
		.memory_max = MIN(MEMORY_MAX, machine_bytes / 2),
		.begin_ns = FOREVER_NS,
	};
}

static void decompression_done(struct decompression *decompression)
{
	ZSTD_freeDCtx(TAKE_PTR(decompression->context));
	free(TAKE_PTR(decompression->buffer));
	record_splitter_done(&decompression->splitter);
}

void recording_done(struct recording *recording)
{
	if (recording->is_mapped)
		munmap((void *)recording->file.at, recording->file.left);
	recording->is_mapped = false;
	recording->file = (struct cursor){};
	recording_header_done(&recording->header);
	byte_vec_done(&recording->arrived);
	record_splitter_done(&recording->splitter);
	decompression_done(&recording->decompression);
	byte_vec_done(&recording->held);
	indexed_record_vec_done(&recording->index);
	time_by_id_done(&recording->exits);
}

/* From the record's first byte to the end of what it lies in. */
static struct cursor bytes_from(const struct recording *recording, const struct indexed_record *entry)
{
	struct cursor rest = recording->file;

	if (entry->offset & RECORD_IS_HELD)
		rest = cursor_over(recording->held.items, recording->held.n);
	cursor_take(&rest, entry->offset & ~RECORD_IS_HELD);
	return rest;
}

struct cursor recording_bytes_of(const struct recording *recording, const struct indexed_record *entry)
{
	struct cursor rest = bytes_from(recording, entry);

	return cursor_take(&rest, record_header(rest).size);
}

static int use_memory(struct recording *recording, size_t size, struct complaint *why)
{
	recording->memory_used += size;
	if (recording->memory_used <= recording->memory_max)
		return 0;
	return complain(why,
			"It takes more than %" PRIu64 " MiB of memory, which is the limit for a recording that is "
			"compressed or comes through a pipe. Record without -z and into a file, which has no limit.",
			recording->memory_max / MIB);
}

/* Appends the record, and leaves out the part of a sample's stack copy that the kernel did not fill. */
static int hold(struct recording *recording, struct cursor bytes)
{
	const struct stream *stream = decoder_stream_of(&recording->header.decoder, bytes);
	struct perf_event_header header = record_header(bytes);
	struct byte_vec *held = &recording->held;
	size_t room, kept_room, before;
	struct sample_extras extras;
	struct record record;
	char *copy;

	if (header.type != PERF_RECORD_SAMPLE || sample_read(&stream->format, bytes, &record, &extras) < 0 ||
	    extras.stack_field.left == 0)
		return byte_vec_append(held, (const char *)bytes.at, bytes.left);

	/* The field is the room's size, the room, and how much of it is used. A room of 0 would have no third part. */
	room = extras.stack_field.left - 2 * sizeof(uint64_t);
	kept_room = MIN(room, MAX(roundup(record.sample.stack.left, sizeof(uint64_t)), sizeof(uint64_t)));
	before = (size_t)(extras.stack_field.at - bytes.at) + sizeof(uint64_t);
	header.size -= (uint16_t)(room - kept_room);
	if (byte_vec_reserve(held, header.size) < 0)
		return -ENOMEM;

	copy = held->items + held->n;
	memcpy(copy, bytes.at, before + kept_room);
	memcpy(copy + before + kept_room, bytes.at + before + room, bytes.left - before - room);
	memcpy(copy, &header, sizeof(header));
	memcpy(copy + before - sizeof(uint64_t), &(uint64_t){ kept_room }, sizeof(uint64_t));
	held->n += header.size;
	return 0;
}

static int note_exit(struct recording *recording, struct cursor bytes, uint64_t time_ns)
{
	uint64_t *exit_ns;
	uint32_t pid;

	cursor_take(&bytes, sizeof(struct perf_event_header));
	pid = cursor_u32(&bytes);
	cursor_u32(&bytes); /* the parent's */
	if (cursor_u32(&bytes) != pid || bytes.failed)
		return 0;
	exit_ns = time_by_id_ensure(&recording->exits, pid);
	if (!exit_ns)
		return -ENOMEM;
	*exit_ns = MAX(*exit_ns, time_ns);
	return 0;
}

static int note_record(struct recording *recording, struct cursor bytes, uint64_t time_ns)
{
	struct recording_origin *origin = &recording->header.origin;
	struct perf_event_header header = record_header(bytes);
	struct record record;

	if (header.type == PERF_RECORD_SAMPLE) {
		recording->begin_ns = MIN(recording->begin_ns, time_ns);
		recording->end_ns = MAX(recording->end_ns, time_ns + 1);
	} else if (header.type == RECORD_DEFERRED_CHAIN) {
		recording->has_deferred_chains = true;
	} else if (header.type == PERF_RECORD_COMM) {
		recording->header.marks_execs |= (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
	} else if ((header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) &&
		   decoder_read_map(&recording->header.decoder, bytes, &record) >= 0 &&
		   streq(record.map.path, "[kernel.kallsyms]_text")) {
		origin->kernel_text = record.map.file_offset;
		if (record.map.build_id.size > 0)
			origin->kernel_build_id = record.map.build_id;
	} else if (header.type == PERF_RECORD_EXIT) {
		return note_exit(recording, bytes, time_ns);
	}
	return 0;
}

static int index_record(struct recording *recording, struct cursor bytes, struct complaint *why)
{
	struct indexed_record entry = { .offset = (uintptr_t)bytes.at - (uintptr_t)recording->file.at };
	size_t n_held = recording->held.n;
	int r;

	if (recording->header.events.n == 0)
		return complain(why, CUT_SHORT_MESSAGE);
	entry.time_ns = decoder_time_of(&recording->header.decoder, bytes);
	if (entry.time_ns > TIME_MAX_NS) {
		recording->n_malformed++;
		return 0;
	}
	r = note_record(recording, bytes, entry.time_ns);
	if (r < 0)
		return r;

	if (entry.offset >= recording->file.left) {
		entry.offset = n_held | RECORD_IS_HELD;
		r = hold(recording, bytes);
		if (r < 0)
			return r;
		r = use_memory(recording, recording->held.n - n_held + INDEX_COST, why);
		if (r < 0)
			return r;
	}
	return indexed_record_vec_push(&recording->index, entry);
}

/* perf compresses only what the kernel wrote, so any record of its own types in there is passed over. */
static int index_decompressed(struct recording *recording, struct cursor piece, struct complaint *why)
{
	for (;;) {
		struct cursor bytes;
		int r = record_splitter_next(&recording->decompression.splitter, &piece, &bytes);

		if (r == -EBADMSG)
			return complain(why,
					"It is damaged: a compressed record has an impossible size. Copy it again, "
					"or record again.");
		if (r <= 0)
			return r;
		if (record_header(bytes).type >= FIRST_TOOL_RECORD)
			continue;
		r = index_record(recording, bytes, why);
		if (r < 0)
			return r;
	}
}

static int decompress(struct recording *recording, struct cursor data, struct complaint *why)
{
	struct decompression *state = &recording->decompression;
	ZSTD_inBuffer in = { data.at, data.left, 0 };
	ZSTD_outBuffer out;

	if (data.failed)
		return complain(why, CUT_SHORT_MESSAGE);
	if (!state->context) {
		state->context = ZSTD_createDCtx();
		state->buffer = malloc(DECOMPRESSION_BUFFER_SIZE);
	}
	if (!state->context || !state->buffer)
		return -ENOMEM;

	state->n_bytes_in += data.left;
	do {
		size_t result;
		int r;

		out = (ZSTD_outBuffer){ state->buffer, DECOMPRESSION_BUFFER_SIZE, 0 };
		result = ZSTD_decompressStream(state->context, &out, &in);
		if (ZSTD_isError(result))
			return complain(
				why, "It is damaged, and cannot be decompressed: %s. Copy it again, or record again.",
				ZSTD_getErrorName(result));
		state->n_bytes_out += out.pos;
		if (state->n_bytes_out > state->n_bytes_in * EXPANSION_MAX)
			return complain(why,
					"It decompresses to more than %d times its size, which no recording does. Give "
					"one that 'perf record' wrote.",
					EXPANSION_MAX);
		r = index_decompressed(recording, cursor_over(state->buffer, out.pos), why);
		if (r < 0)
			return r;
	} while (in.pos < in.size || out.pos == out.size);
	return 0;
}

static int read_record(struct recording *recording, struct cursor bytes, struct complaint *why)
{
	uint32_t type = record_header(bytes).type;
	struct cursor body = bytes;

	if (type < FIRST_TOOL_RECORD)
		return index_record(recording, bytes, why);
	cursor_take(&body, sizeof(struct perf_event_header));
	switch (type) {
	case TOOL_RECORD_TRACING_DATA:
		/* The tracepoints' formats follow it, and are not part of its size. */
		recording->splitter.n_to_skip = cursor_u32(&body);
		return 0;
	case TOOL_RECORD_COMPRESSED:
		return decompress(recording, body, why);
	case TOOL_RECORD_COMPRESSED_2:
		return decompress(recording, cursor_take(&body, cursor_u64(&body)), why);
	default:
		return recording_header_read_record(&recording->header, bytes, why);
	}
}

static int read_records(struct recording *recording, struct cursor piece, struct complaint *why)
{
	for (;;) {
		struct cursor bytes;
		int r = record_splitter_next(&recording->splitter, &piece, &bytes);

		if (r == -EBADMSG)
			return complain(why,
					"It is damaged: the record at byte %" PRIu64 " has an impossible size. Copy it "
					"again, or record again.",
					recording->n_bytes_split);
		if (r <= 0)
			return r;
		/* Samples mostly have one size, and come in runs. */
		if (piece.left > 2 * bytes.left)
			__builtin_prefetch(piece.at + bytes.left);
		r = read_record(recording, bytes, why);
		if (r < 0)
			return r;
		recording->n_bytes_split += bytes.left + recording->splitter.n_to_skip;
	}
}

/* Such a chain comes after its samples, so the decoder gets all of them before the first is played. */
static int collect_deferred_chains(struct recording *recording)
{
	_cleanup_(time_by_id_done) struct time_by_id execs = {};
	struct decoder *decoder = &recording->header.decoder;

	VEC_FOREACH(entry, &recording->index) {
		struct cursor bytes = recording_bytes_of(recording, entry), body = bytes;
		struct perf_event_header header = record_header(bytes);
		struct deferred_chain chain = {};
		struct deferred_key key;
		const uint64_t *exec_ns;

		cursor_take(&body, sizeof(header));
		if (header.type == PERF_RECORD_COMM && header.misc & PERF_RECORD_MISC_COMM_EXEC &&
		    time_by_id_put(&execs, cursor_u32(&body), entry->time_ns) < 0)
			return -ENOMEM;
		if (header.type != RECORD_DEFERRED_CHAIN)
			continue;

		key = (struct deferred_key){ .cookie = cursor_u64(&body), .tid = decoder_tid_of(decoder, bytes) };
		chain.addresses = cursor_take_array(&body, cursor_u64(&body), sizeof(uint64_t));
		exec_ns = time_by_id_get(&execs, (uint32_t)key.tid);
		if (exec_ns)
			chain.since_ns = *exec_ns;
		if (body.failed)
			recording->n_malformed++;
		else if (deferred_chain_hash_put(&decoder->deferred_chains, key, chain) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int finish_reading(struct recording *recording, struct complaint *why)
{
	int r;

	if (!record_splitter_is_between_records(&recording->splitter))
		return complain(why, CUT_SHORT_MESSAGE);
	/* perf can stop before zstd has written out the last block. */
	recording->n_malformed += !record_splitter_is_between_records(&recording->decompression.splitter);
	decompression_done(&recording->decompression);

	r = recording_header_finish(&recording->header, recording->events, why);
	if (r < 0)
		return r;
	recording->header.origin.exits = &recording->exits;
	recording->begin_ns = MIN(recording->begin_ns, recording->end_ns);
	r = VEC_SORT_BY_KEY(&recording->index);
	if (r < 0 || !recording->has_deferred_chains)
		return r;
	return collect_deferred_chains(recording);
}

/* For a recording of either form that is all in `file`. */
static int read_whole(struct recording *recording, struct complaint *why)
{
	struct cursor data = recording->file;
	int r;

	r = recording_is_piped(recording->file, why);
	if (r > 0)
		cursor_take(&data, RECORDING_PREFIX_SIZE);
	else if (r == 0)
		r = recording_header_read_file(&recording->header, recording->file, &data, why);
	if (r < 0)
		return r;

	recording->n_bytes_split = (uint64_t)(data.at - recording->file.at);
	r = read_records(recording, data, why);
	if (r < 0)
		return r;
	return finish_reading(recording, why);
}

int recording_read_file(struct recording *recording, int fd, struct complaint *why)
{
	struct recording_origin *origin = &recording->header.origin;
	struct statx status;
	void *bytes;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
		return complain(why, "%m. Copy it to a local disk.");
	if (status.stx_size == 0)
		return complain(why, "It is empty. Give a file that 'perf record' wrote.");
	/* Most of the file is unused room for stack copies, which a mapping never reads. */
	bytes = mmap(NULL, status.stx_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return complain(why, "%m. Copy it to a local disk.");

	recording->file = cursor_over(bytes, status.stx_size);
	recording->is_mapped = true;
	origin->finished_wall_ns = statx_to_ns(status.stx_mtime);
	origin->created_wall_ns = status.stx_mask & STATX_BTIME ? statx_to_ns(status.stx_btime) : 0;
	return read_whole(recording, why);
}

static int keep_arrived(struct recording *recording, struct cursor bytes, struct complaint *why)
{
	int r = use_memory(recording, bytes.left, why);

	if (r < 0)
		return r;
	return byte_vec_append(&recording->arrived, (const char *)bytes.at, bytes.left);
}

int recording_read_piece(struct recording *recording, struct cursor piece, struct complaint *why)
{
	struct byte_vec *arrived = &recording->arrived;
	int r;

	if (arrived->n < RECORDING_PREFIX_SIZE) {
		recording->first_arrival_ns = monotonic_ns();
		r = keep_arrived(recording, cursor_take(&piece, MIN(RECORDING_PREFIX_SIZE - arrived->n, piece.left)),
				 why);
		if (r < 0 || arrived->n < RECORDING_PREFIX_SIZE)
			return r;
		r = recording_is_piped(cursor_over(arrived->items, arrived->n), why);
		if (r < 0)
			return r;
		recording->is_piped = r > 0;
		recording->n_bytes_split = RECORDING_PREFIX_SIZE;
	}
	if (recording->is_piped)
		return read_records(recording, piece, why);
	/* What explains a file's records comes after them. */
	return keep_arrived(recording, piece, why);
}

/* A pipe has no time of last change to say which files are too new to be the recorded ones. If the recording came
 * faster than it was made, it is an older one, and its times are near the monotonic clock's if it is of this boot. If
 * it is not, any file that has changed during this boot is too new anyway. */
static uint64_t estimate_finished_wall_ns(const struct recording *recording)
{
	uint64_t now_ns = monotonic_ns(), wall_ns = clock_ns(CLOCK_REALTIME);

	if (now_ns - recording->first_arrival_ns >= recording->end_ns - recording->begin_ns)
		return wall_ns;
	return ns_minus(wall_ns, ns_minus(now_ns, recording->end_ns));
}

int recording_end_pieces(struct recording *recording, struct complaint *why)
{
	int r;

	if (recording->arrived.n == 0)
		return complain(why, "Nothing came through the pipe. Have 'perf record -o -' write to it.");
	if (recording->is_piped) {
		r = finish_reading(recording, why);
	} else {
		recording->file = cursor_over(recording->arrived.items, recording->arrived.n);
		r = read_whole(recording, why);
	}
	if (r < 0)
		return r;
	recording->header.origin.finished_wall_ns = estimate_finished_wall_ns(recording);
	return 0;
}

struct playing {
	const struct recording *recording;
	const struct record_sink *sink;
};

static void complete_record(void *userdata, const struct record *original)
{
	const struct playing *playing = userdata;
	struct record record = *original;

	/* At time 0, perf is only describing what already ran. */
	if (record.type == RECORD_RENAME && !playing->recording->header.marks_execs && record.pid == record.tid &&
	    record.time_ns != 0)
		record.type = RECORD_EXEC;
	if (record.type == RECORD_MAP && record.map.build_id.size == 0) {
		const struct build_id *id = build_id_hash_get(&playing->recording->header.build_ids,
							      digest_of(record.map.path, strlen(record.map.path)));

		record.map.build_id_by_path = id;
		if (id)
			record.map.build_id = *id;
	}
	record_sink_put(playing->sink, &record);
}

/* Each record is in pages of its own that no cache holds, and the unwinder's reads depend on each other. */
static void prefetch(const struct recording *recording, size_t position)
{
	struct cursor rest;

	if (position >= recording->index.n)
		return;
	rest = bytes_from(recording, &recording->index.items[position]);
	cursor_prefetch(rest, PREFETCH_SIZE);
	/* A sample ends with how much of its stack copy is used. */
	if (rest.left > LARGEST_RECORD)
		__builtin_prefetch(rest.at + LARGEST_RECORD - 8);
}

bool recording_play(struct recording *recording, const struct record_sink *sink)
{
	struct playing playing = { recording, sink };
	struct cursor bytes;

	if (recording->n_played == recording->index.n)
		return false;
	prefetch(recording, recording->n_played + 1);
	bytes = recording_bytes_of(recording, &recording->index.items[recording->n_played++]);
	if (decoder_feed(&recording->header.decoder, bytes, &(struct record_sink){ complete_record, &playing }) < 0)
		recording->n_malformed++;
	return true;
}

uint64_t recording_position_ns(const struct recording *recording)
{
	if (recording->n_played == recording->index.n)
		return recording->end_ns;
	return recording->index.items[recording->n_played].time_ns;
}
