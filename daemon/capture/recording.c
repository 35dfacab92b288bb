#include "daemon/capture/recording.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/sort.h"

/* Types from here up are perf's own, not the kernel's. */
#define FIRST_TOOL_RECORD 64
#define TOOL_RECORD_AUXTRACE 71

/* In 2100 on the wall clock, which perf can be told to use. History counts its seconds in 32 bits. */
#define TIME_MAX_NS (4102444800 * NS_PER_S)

#define PREFETCH_SIZE 2048
#define LARGEST_RECORD 65528

void recording_done(struct recording *recording)
{
	if (recording->file.at)
		munmap((void *)recording->file.at, recording->file.left);
	recording->file = recording->data = (struct cursor){};
	decoder_done(&recording->decoder);
	build_id_hash_done(&recording->build_ids);
	indexed_record_vec_done(&recording->index);
}

static uint64_t statx_to_ns(struct statx_timestamp time)
{
	return timespec_to_ns((struct timespec){ time.tv_sec, time.tv_nsec });
}

static int map_file(struct recording *recording, const char *path, struct complaint *why)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct statx status;
	void *bytes;

	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
		return complain(why, "%m. Give a file that 'perf record' wrote and that you may read.");
	if (!S_ISREG(status.stx_mode) || status.stx_size == 0)
		return complain(why, "It is %s. Give a file that 'perf record' wrote, without --threads.",
				S_ISREG(status.stx_mode) ? "empty" : "not a regular file");
	/* Most of the file is unused room for stack copies, which a mapping never reads. */
	bytes = mmap(NULL, status.stx_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return complain(why, "%m. Copy it to a local disk.");

	recording->file = cursor_over(bytes, status.stx_size);
	recording->origin.finished_wall_ns = statx_to_ns(status.stx_mtime);
	recording->origin.created_wall_ns = status.stx_mask & STATX_BTIME ? statx_to_ns(status.stx_btime) : 0;
	return 0;
}

static void note_record(struct recording *recording, struct cursor bytes, uint64_t time_ns)
{
	struct perf_event_header header = record_header(bytes);
	struct record record;

	if (header.type == PERF_RECORD_SAMPLE) {
		recording->begin_ns = MIN(recording->begin_ns, time_ns);
		recording->end_ns = MAX(recording->end_ns, time_ns + 1);
	} else if (header.type == PERF_RECORD_COMM) {
		recording->marks_execs |= (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
	} else if ((header.type == PERF_RECORD_MMAP || header.type == PERF_RECORD_MMAP2) &&
		   decoder_read_map(&recording->decoder, bytes, &record) >= 0 &&
		   streq(record.map.path, "[kernel.kallsyms]_text")) {
		recording->origin.kernel_text = record.map.file_offset;
		if (record.map.build_id.size > 0)
			recording->origin.kernel_build_id = record.map.build_id;
	}
}

static int build_index(struct recording *recording, struct complaint *why)
{
	recording->begin_ns = FOREVER_NS;
	for (struct cursor rest = recording->data; rest.left > 0;) {
		struct perf_event_header header = record_header(rest);
		struct indexed_record entry = { .offset = recording->data.left - rest.left };
		struct cursor bytes = cursor_take(&rest, header.size);

		if (bytes.failed || header.size < sizeof(header))
			return complain(why,
					"It is damaged: the record at byte %zu has an impossible size. Copy it again, "
					"or record again.",
					(size_t)(recording->data.at - recording->file.at) + entry.offset);
		/* Samples mostly have one size, and come in runs. */
		if (rest.left > 2 * (size_t)header.size)
			__builtin_prefetch(rest.at + header.size);
		if (header.type == TOOL_RECORD_AUXTRACE)
			return complain(why, "It holds a hardware trace, which is not supported. Record again with a "
					     "sampling event.");
		if (header.type >= FIRST_TOOL_RECORD)
			continue;
		entry.time_ns = decoder_time_of(&recording->decoder, bytes);
		if (entry.time_ns > TIME_MAX_NS) {
			recording->n_malformed++;
			continue;
		}
		note_record(recording, bytes, entry.time_ns);
		if (indexed_record_vec_push(&recording->index, entry) < 0)
			return -ENOMEM;
	}
	recording->begin_ns = MIN(recording->begin_ns, recording->end_ns);
	return VEC_SORT_BY_KEY(&recording->index);
}

int recording_open(struct recording *recording, const char *path, struct event_list *events, struct complaint *why)
{
	*recording = (struct recording){ .events = events };
	complaint_set(why, "Out of memory.");
	return map_file(recording, path, why) ?: recording_read_header(recording, why) ?: build_index(recording, why);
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
	if (record.type == RECORD_RENAME && !playing->recording->marks_execs && record.pid == record.tid &&
	    record.time_ns != 0)
		record.type = RECORD_EXEC;
	if (record.type == RECORD_MAP && record.map.build_id.size == 0) {
		const struct build_id *id = build_id_hash_get(&playing->recording->build_ids,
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
	struct cursor rest = recording->data;

	if (position >= recording->index.n)
		return;
	cursor_take(&rest, recording->index.items[position].offset);
	cursor_prefetch(rest, PREFETCH_SIZE);
	/* A sample ends with how much of its stack copy is used. */
	if (rest.left > LARGEST_RECORD)
		__builtin_prefetch(rest.at + LARGEST_RECORD - 8);
}

bool recording_play(struct recording *recording, const struct record_sink *sink)
{
	struct playing playing = { recording, sink };
	struct cursor rest = recording->data;

	if (recording->n_played == recording->index.n)
		return false;
	prefetch(recording, recording->n_played + 1);
	cursor_take(&rest, recording->index.items[recording->n_played++].offset);
	if (decoder_feed(&recording->decoder, cursor_take(&rest, record_header(rest).size),
			 &(struct record_sink){ complete_record, &playing }) < 0)
		recording->n_malformed++;
	return true;
}

uint64_t recording_position_ns(const struct recording *recording)
{
	return recording->n_played < recording->index.n ? recording->index.items[recording->n_played].time_ns
							: recording->end_ns;
}
