#include "daemon/capture/recording/recording-header.h"

#include <sys/utsname.h>

/* Bit numbers of the optional sections that follow the data. */
enum {
	FEATURE_BUILD_IDS = 2,
	FEATURE_HOST = 3,
	FEATURE_KERNEL_RELEASE = 4,
	FEATURE_ARCHITECTURE = 6,
	FEATURE_CPU_ID = 9,
	FEATURE_COMMAND = 11,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_GROUPS = 17,
	FEATURE_DIRECTORY = 24,
};

#define EVENT_UPDATE_NAME 2
#define MISC_BUILD_ID_HAS_SIZE (1 << 15)

/* Each kind of core has its own entry for an event, and each may have a dummy. */
#define RECORDED_EVENTS_MAX ((EVENTS_MAX + 1) * EVENT_VARIANTS_MAX)

/* perf had a descriptor open for each. */
#define COUNTERS_MAX (1024 * 1024)

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_entry_size;
	struct section attrs, data, event_types;
	uint64_t features[4];
};

void recording_header_done(struct recording_header *header)
{
	recorded_event_vec_done(&header->events);
	decoder_done(&header->decoder);
	build_id_hash_done(&header->build_ids);
}

static struct cursor take_section(struct cursor *table, struct cursor file)
{
	struct section section;

	cursor_copy(table, &section, sizeof(section));
	return table->failed ? *table : cursor_slice(file, section.offset, section.size);
}

static const char *take_padded_string(struct cursor *cursor)
{
	struct cursor padded = cursor_take(cursor, cursor_u32(cursor));

	return cursor_string(&padded);
}

/* `ids` has one for each CPU and thread that the event was opened for. */
static int add_event(struct recording_header *header, struct cursor attr_bytes, struct cursor ids,
		     struct complaint *why)
{
	const uint64_t required = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	struct decoder *decoder = &header->decoder;
	struct recorded_event event = {};

	if (attr_bytes.failed || ids.failed)
		return complain(why, CUT_SHORT_MESSAGE);
	/* Older files have a shorter structure and newer ones a longer. */
	cursor_copy(&attr_bytes, &event.attr, MIN(attr_bytes.left, sizeof(event.attr)));
	if ((event.attr.sample_type & required) != required || !event.attr.sample_id_all)
		return complain(why,
				"Its samples lack an address, a thread or a time. Record again with 'perf record -T'.");
	if (header->events.n == RECORDED_EVENTS_MAX)
		return complain(why, "It has more than %d events. Record again with fewer.", EVENTS_MAX);
	if (decoder->streams.n + ids.left / sizeof(uint64_t) > COUNTERS_MAX)
		return complain(why, "It has more than %d counters. Record again with fewer events or threads.",
				COUNTERS_MAX);

	do {
		if (decoder_add_stream(decoder, cursor_u64(&ids), (uint32_t)header->events.n, &event.attr) < 0)
			return -ENOMEM;
		/* Until read_id_index() knows better. */
		VEC_LAST(&decoder->streams).is_scaled = false;
	} while (ids.left >= sizeof(uint64_t));
	header->marks_execs |= event.attr.comm_exec;
	return recorded_event_vec_push(&header->events, event);
}

/* A later argument can undo an earlier one, so a part of them would mislead. */
static void read_command(struct recording_origin *origin, struct cursor section)
{
	size_t used = 0;

	for (uint32_t n_left = cursor_u32(&section); n_left > 0; n_left--) {
		const char *argument = take_padded_string(&section);
		size_t size = strlen(argument) + 1;

		if (section.failed || used + size >= sizeof(origin->command)) {
			used = 0;
			break;
		}
		if (*argument == '\0')
			continue;
		memcpy(origin->command + used, argument, size);
		used += size;
	}
	memset(origin->command + used, 0, sizeof(origin->command) - used);
}

static void read_event_names(struct recorded_event_vec *events, struct cursor section)
{
	uint32_t n_events = cursor_u32(&section), attr_size = cursor_u32(&section);

	for (size_t i = 0; i < MIN(n_events, events->n); i++) {
		const char *text;
		uint32_t n_ids;

		cursor_take(&section, attr_size);
		n_ids = cursor_u32(&section);
		text = take_padded_string(&section);
		cursor_take_array(&section, n_ids, sizeof(uint64_t));
		if (section.failed)
			return;
		STRING_SET(events->items[i].text, text);
	}
}

/* If one event of a group asks for counters beside its branches, the branches of all have them. */
static void read_groups(struct recording_header *header, struct cursor section)
{
	struct recorded_event_vec *events = &header->events;

	if (header->has_groups)
		return;
	header->has_groups = true;
	for (uint32_t n_groups = cursor_u32(&section); n_groups > 0 && !section.failed; n_groups--) {
		size_t first, end;
		uint64_t asked = 0;

		take_padded_string(&section);
		first = cursor_u32(&section);
		end = MIN(first + cursor_u32(&section), events->n);
		for (size_t i = first; i < end; i++)
			asked |= events->items[i].attr.branch_sample_type & BRANCH_HAS_COUNTERS;
		for (size_t i = first; i < end; i++)
			events->items[i].attr.branch_sample_type |= asked;
	}
	VEC_FOREACH(stream, &header->decoder.streams)
		stream->format.branch_sample_type = events->items[stream->event].attr.branch_sample_type;
}

static int read_build_ids(struct recording_header *header, struct cursor section)
{
	while (section.left > 0) {
		struct perf_event_header entry_header = record_header(section);
		struct cursor entry = cursor_take(&section, MAX(entry_header.size, sizeof(entry_header)));
		struct build_id id;
		const char *path;
		uint8_t size;

		cursor_take(&entry, sizeof(entry_header) + sizeof(uint32_t));
		cursor_copy(&entry, id.bytes, sizeof(id.bytes));
		size = (uint8_t)cursor_u32(&entry);
		id.size = entry_header.misc & MISC_BUILD_ID_HAS_SIZE ? MIN(size, BUILD_ID_MAX) : BUILD_ID_MAX;
		path = cursor_string(&entry);
		if (entry.failed)
			break;
		if (streq(path, "[kernel.kallsyms]"))
			header->origin.kernel_build_id = id;
		else if (build_id_hash_put(&header->build_ids, digest_of(path, strlen(path)), id) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* On x86 it is like "GenuineIntel,6,85,4": the vendor, the family, the model and the stepping. */
static enum precise_pmu pmu_of_cpu_id(const char *text)
{
	unsigned family, model;
	char copy[64], *rest = copy;
	const char *vendor;

	STRING_SET(copy, text);
	vendor = strsep(&rest, ",");
	if (!rest)
		return PRECISE_PMU_OTHER;
	family = (unsigned)strtoul(rest, &rest, 10);
	model = (unsigned)strtoul(rest + strspn(rest, ","), NULL, 10);
	return precise_pmu_of(vendor, family, model);
}

static int read_feature(struct recording_header *header, uint64_t feature, struct cursor section, struct complaint *why)
{
	struct utsname here;
	const char *text;

	switch (feature) {
	case FEATURE_BUILD_IDS:
		return read_build_ids(header, section);
	case FEATURE_HOST:
		STRING_SET(header->origin.host, take_padded_string(&section));
		return 0;
	case FEATURE_KERNEL_RELEASE:
		STRING_SET(header->origin.kernel_release, take_padded_string(&section));
		return 0;
	case FEATURE_ARCHITECTURE:
		text = take_padded_string(&section);
		if (uname(&here) == 0 && !streq(text, here.machine))
			return complain(
				why,
				"It was recorded on %s and this machine is %s. Replay it on the same architecture.",
				text, here.machine);
		return 0;
	case FEATURE_CPU_ID:
		header->pmu = pmu_of_cpu_id(take_padded_string(&section));
		return 0;
	case FEATURE_COMMAND:
		read_command(&header->origin, section);
		return 0;
	case FEATURE_EVENT_NAMES:
		read_event_names(&header->events, section);
		return 0;
	case FEATURE_GROUPS:
		read_groups(header, section);
		return 0;
	case FEATURE_DIRECTORY:
		return complain(why, "It is part of a recording made with --threads, which is not supported. Record "
				     "again without that option.");
	default:
		return 0;
	}
}

static int read_features(struct recording_header *header, const struct file_header *fields, struct cursor file,
			 struct complaint *why)
{
	struct cursor table = file;

	cursor_take(&table, fields->data.offset + fields->data.size);
	for (unsigned feature = 0; feature < 8 * sizeof(fields->features); feature++) {
		struct cursor section;
		int r;

		if (!(fields->features[feature / 64] >> feature % 64 & 1))
			continue;
		section = take_section(&table, file);
		if (section.failed)
			return complain(why, CUT_SHORT_MESSAGE);
		r = read_feature(header, feature, section, why);
		if (r < 0)
			return r;
	}
	return 0;
}

int recording_is_piped(struct cursor start, struct complaint *why)
{
	char magic[8];

	cursor_copy(&start, magic, sizeof(magic));
	if (memcmp(magic, "2ELIFREP", sizeof(magic)) == 0)
		return complain(why,
				"It was recorded on a machine of the other byte order. Replay it on such a machine.");
	if (memcmp(magic, "PERFILE2", sizeof(magic)) != 0)
		return complain(why, "It is not a perf.data file. Give one that 'perf record' wrote.");
	return cursor_u64(&start) == RECORDING_PREFIX_SIZE;
}

int recording_header_read_file(struct recording_header *header, struct cursor file, struct cursor *ret_data,
			       struct complaint *why)
{
	struct cursor start = file, attrs, data;
	struct file_header fields = {};

	cursor_copy(&start, &fields, MIN(file.left, sizeof(fields)));
	if (file.left >= sizeof(fields) && fields.data.size == 0)
		return complain(why, "It is cut short: 'perf record' is still running or was killed. Let it finish, or "
				     "record again.");
	attrs = cursor_slice(file, fields.attrs.offset, fields.attrs.size);
	data = cursor_slice(file, fields.data.offset, fields.data.size);
	if (data.failed || attrs.left == 0 || fields.attr_entry_size <= sizeof(struct section))
		return complain(why, CUT_SHORT_MESSAGE);

	while (attrs.left > 0) {
		struct cursor attr = cursor_take(&attrs, fields.attr_entry_size - sizeof(struct section));
		int r = add_event(header, attr, take_section(&attrs, file), why);

		if (r < 0)
			return r;
	}
	*ret_data = data;
	return read_features(header, &fields, file, why);
}

/* The ids follow the attributes, which state their own size, or 0 for that of the first version. */
static int read_attr_record(struct recording_header *header, struct cursor body, struct complaint *why)
{
	struct cursor size_field = cursor_slice(body, offsetof(struct perf_event_attr, size), sizeof(uint32_t));
	struct cursor attr = cursor_take(&body, cursor_u32(&size_field) ?: PERF_ATTR_SIZE_VER0);

	return add_event(header, attr, body, why);
}

/* It says which CPU and thread each counter was for. One that is for both is also "enabled but not running" while its
 * thread runs on another CPU, so its times do not tell how much multiplexing took from it. */
static void read_id_index(struct decoder *decoder, struct cursor body)
{
	struct {
		uint64_t id, ring, cpu, tid;
	} entry;
	struct cursor entries = cursor_take_array(&body, cursor_u64(&body), sizeof(entry));

	while (entries.left > 0) {
		struct stream *stream;

		cursor_copy(&entries, &entry, sizeof(entry));
		stream = decoder_find_stream(decoder, entry.id);
		if (!stream)
			continue;
		stream->is_scaled = (int32_t)entry.cpu == -1 || (int32_t)entry.tid == -1;
		/* Some versions of perf set the bit for inheritance also where there is no thread to inherit from. */
		if ((int32_t)entry.tid == -1)
			stream->counts_by_thread = false;
	}
}

static void read_event_update(struct recording_header *header, struct cursor body)
{
	uint64_t kind = cursor_u64(&body);
	const struct stream *stream = decoder_find_stream(&header->decoder, cursor_u64(&body));
	const char *text = cursor_string(&body);

	if (kind == EVENT_UPDATE_NAME && stream && !body.failed)
		STRING_SET(header->events.items[stream->event].text, text);
}

int recording_header_read_record(struct recording_header *header, struct cursor bytes, struct complaint *why)
{
	struct cursor body = bytes;
	uint64_t feature;

	cursor_take(&body, sizeof(struct perf_event_header));
	switch (record_header(bytes).type) {
	case TOOL_RECORD_ATTR:
		return read_attr_record(header, body, why);
	case TOOL_RECORD_BUILD_ID:
		return read_build_ids(header, bytes);
	case TOOL_RECORD_ID_INDEX:
		read_id_index(&header->decoder, body);
		return 0;
	case TOOL_RECORD_AUXTRACE:
		return complain(why, "It holds a hardware trace, which is not supported. Record again with a sampling "
				     "event.");
	case TOOL_RECORD_EVENT_UPDATE:
		read_event_update(header, body);
		return 0;
	case TOOL_RECORD_FEATURE:
		feature = cursor_u64(&body);
		return read_feature(header, feature, body, why);
	default:
		return 0;
	}
}

int recording_header_finish(struct recording_header *header, struct event_list *events, struct complaint *why)
{
	int r;

	if (header->events.n == 0)
		return complain(why, CUT_SHORT_MESSAGE);
	r = recorded_events_convert(&header->events, events, why);
	if (r < 0)
		return r;
	VEC_FOREACH(stream, &header->decoder.streams)
		stream->event = header->events.items[stream->event].number;
	decoder_set_pmu(&header->decoder, header->pmu);
	return 0;
}
