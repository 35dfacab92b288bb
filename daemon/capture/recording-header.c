#include <sys/utsname.h>

#include "daemon/capture/recording.h"

#define CUT_SHORT "It is cut short or damaged. Copy it again in full, or record again."

/* Bit numbers of the optional sections that follow the data. */
enum {
	FEATURE_BUILD_IDS = 2,
	FEATURE_KERNEL_RELEASE = 4,
	FEATURE_ARCHITECTURE = 6,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_DIRECTORY = 24,
	FEATURE_COMPRESSED = 27,
};

#define PIPE_HEADER_SIZE 16
#define MISC_BUILD_ID_HAS_SIZE (1 << 15)

struct section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size, attr_entry_size;
	struct section attrs, data, event_types;
	uint64_t features[4];
};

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

static bool is_dummy(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
}

/* Older files have a shorter structure and newer ones a longer. */
static struct perf_event_attr take_attr(struct cursor *cursor, uint64_t size)
{
	struct cursor bytes = cursor_take(cursor, size);
	struct perf_event_attr attr = {};

	cursor_copy(&bytes, &attr, MIN(bytes.left, sizeof(attr)));
	return attr;
}

static uint32_t add_event(struct event_list *events, const struct perf_event_attr *attr)
{
	uint32_t index = (uint32_t)events->n++;
	struct event *event = &events->events[index];

	*event = (struct event){
		/* What does not sample is read by the leader of its group. */
		.leader = attr->sample_period == 0 && index > 0 ? event[-1].leader : index,
		.period = attr->freq ? 0 : attr->sample_period,
		.frequency = attr->freq ? attr->sample_freq : 0,
		.variants = { { .type = attr->type, .config = { attr->config } } },
		.n_variants = 1,
	};
	snprintf(event->name, sizeof(event->name), "event-%u", index + 1);
	STRING_SET(event->text, event->name);
	return index;
}

static int read_attr(struct recording *recording, struct cursor entry, struct complaint *why)
{
	struct perf_event_attr attr = take_attr(&entry, entry.left - sizeof(struct section));
	struct cursor ids = take_section(&entry, recording->file);
	uint64_t required = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	uint32_t event = EVENT_NONE;

	if (ids.failed)
		return complain(why, CUT_SHORT);
	if ((attr.sample_type & required) != required || !attr.sample_id_all)
		return complain(why,
				"Its samples lack an address, a thread or a time. Record again with 'perf record -T'.");
	if (!is_dummy(&attr) && recording->events->n == EVENTS_MAX)
		return complain(why, "It has more than %d events. Record again with fewer.", EVENTS_MAX);
	if (!is_dummy(&attr))
		event = add_event(recording->events, &attr);
	recording->marks_execs |= attr.comm_exec;
	do {
		if (decoder_add_stream(&recording->decoder, cursor_u64(&ids), event, &attr) < 0)
			return -ENOMEM;
	} while (ids.left >= sizeof(uint64_t));
	return 0;
}

/* "cpu-clock:pppH" and "cpu-clock/freq=99/" both go by "cpu-clock"; "cpu_core/cycles/" stays as it is. */
static void name_event(struct event_list *events, struct event *event, const char *text)
{
	char name[EVENT_NAME_SIZE], *colon, *slash;

	STRING_SET(name, text);
	colon = strrchr(name, ':');
	if (colon && colon[1 + strspn(colon + 1, "ukhpPGHSDIWe")] == '\0')
		*colon = '\0';
	slash = strchr(name, '/');
	if (slash && (startswith(slash, "/period=") || startswith(slash, "/freq=")))
		*slash = '\0';
	STRING_SET(event->name, event_list_find(events, name) < 0 ? name : text);
	STRING_SET(event->text, text);
}

static void read_event_names(struct event_list *events, struct cursor section)
{
	uint32_t n_attrs = cursor_u32(&section), attr_size = cursor_u32(&section);
	size_t n_named = 0;

	for (uint32_t i = 0; i < n_attrs && n_named < events->n && !section.failed; i++) {
		struct perf_event_attr attr = take_attr(&section, attr_size);
		uint32_t n_ids = cursor_u32(&section);
		const char *text = take_padded_string(&section);

		cursor_take_array(&section, n_ids, sizeof(uint64_t));
		if (!section.failed && !is_dummy(&attr))
			name_event(events, &events->events[n_named++], text);
	}
}

static int read_build_ids(struct recording *recording, struct cursor section)
{
	while (section.left > 0) {
		struct perf_event_header header = record_header(section);
		struct cursor entry = cursor_take(&section, MAX(header.size, sizeof(header)));
		struct build_id id;
		const char *path;
		uint8_t size;

		cursor_take(&entry, sizeof(header) + sizeof(uint32_t));
		cursor_copy(&entry, id.bytes, sizeof(id.bytes));
		size = (uint8_t)cursor_u32(&entry);
		id.size = header.misc & MISC_BUILD_ID_HAS_SIZE ? MIN(size, BUILD_ID_MAX) : BUILD_ID_MAX;
		path = cursor_string(&entry);
		if (entry.failed)
			break;
		if (streq(path, "[kernel.kallsyms]"))
			recording->origin.kernel_build_id = id;
		else if (build_id_hash_put(&recording->build_ids, digest_of(path, strlen(path)), id) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_feature(struct recording *recording, unsigned feature, struct cursor section, struct complaint *why)
{
	struct utsname here;
	const char *text;

	switch (feature) {
	case FEATURE_BUILD_IDS:
		return read_build_ids(recording, section);
	case FEATURE_KERNEL_RELEASE:
		STRING_SET(recording->origin.kernel_release, take_padded_string(&section));
		return 0;
	case FEATURE_ARCHITECTURE:
		text = take_padded_string(&section);
		if (uname(&here) == 0 && !streq(text, here.machine))
			return complain(
				why,
				"It was recorded on %s and this machine is %s. Replay it on the same architecture.",
				text, here.machine);
		return 0;
	case FEATURE_EVENT_NAMES:
		read_event_names(recording->events, section);
		return 0;
	case FEATURE_DIRECTORY:
		return complain(why, "It is part of a recording made with --threads, which is not supported. Record "
				     "again without that option.");
	case FEATURE_COMPRESSED:
		return complain(why, "It is compressed, which is not supported. Record again without -z.");
	default:
		return 0;
	}
}

static int read_features(struct recording *recording, const struct file_header *header, struct complaint *why)
{
	struct cursor table = recording->file;

	cursor_take(&table, header->data.offset + header->data.size);
	for (unsigned feature = 0; feature < 8 * sizeof(header->features); feature++) {
		struct cursor section;
		int r;

		if (!(header->features[feature / 64] >> feature % 64 & 1))
			continue;
		section = take_section(&table, recording->file);
		r = section.failed ? complain(why, CUT_SHORT) : read_feature(recording, feature, section, why);
		if (r < 0)
			return r;
	}
	return 0;
}

int recording_read_header(struct recording *recording, struct complaint *why)
{
	struct cursor file = recording->file, attrs;
	struct file_header header = {};

	cursor_copy(&file, &header, MIN(file.left, sizeof(header)));
	if (memcmp(header.magic, "2ELIFREP", sizeof(header.magic)) == 0)
		return complain(why,
				"It was recorded on a machine of the other byte order. Replay it on such a machine.");
	if (memcmp(header.magic, "PERFILE2", sizeof(header.magic)) != 0)
		return complain(why, "It is not a perf.data file. Give one that 'perf record' wrote.");
	if (header.size == PIPE_HEADER_SIZE)
		return complain(
			why,
			"It was written to a pipe, which is not supported. Record again with 'perf record -o FILE'.");
	if (recording->file.left >= sizeof(header) && header.data.size == 0)
		return complain(why, "It is cut short: 'perf record' is still running or was killed. Let it finish, or "
				     "record again.");

	attrs = cursor_slice(recording->file, header.attrs.offset, header.attrs.size);
	recording->data = cursor_slice(recording->file, header.data.offset, header.data.size);
	if (recording->data.failed || attrs.left == 0 || header.attr_entry_size <= sizeof(struct section))
		return complain(why, CUT_SHORT);
	while (attrs.left > 0) {
		int r = read_attr(recording, cursor_take(&attrs, header.attr_entry_size), why);

		if (r < 0)
			return r;
	}
	if (recording->events->n == 0)
		return complain(why, "It has no event that takes samples. Record again with one, such as cpu-clock.");
	return read_features(recording, &header, why);
}
