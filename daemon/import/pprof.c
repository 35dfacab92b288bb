/* pprof files, of profd and of any other program. Each sample type becomes an event. */

#include <obstack.h>

#include "common/pprof-fields.h"
#include "common/pprof-schema.pb-c.h"
#include "daemon/import/readers.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

/* Unpacked, a message can take some 30 times its size. */
#define UNPACKED_SIZE_MAX (1024 * MIB)

#define NO_EVENT (-1)

DEFINE_VEC(frame_vec, struct frame);

struct reader {
	struct importer *importer;
	const Pprof__Profile *profile;
	struct obstack arena;
	size_t n_allocated;
	bool is_damaged;

	struct index_hash mappings, functions, locations; /* indexes by id */
	struct frame_vec frames;                          /* by location */
	int events[EVENTS_MAX];                           /* by sample type */
	int count_type;                                   /* which has the numbers of samples, or -1 */
	int wait_event;                                   /* for the samples that have a reason */
	const char *process_name;
};

static void reader_done(struct reader *reader)
{
	obstack_free(&reader->arena, NULL);
	index_hash_done(&reader->mappings);
	index_hash_done(&reader->functions);
	index_hash_done(&reader->locations);
	frame_vec_done(&reader->frames);
}

/* The C library's macro aligns a pointer by adding it to NULL. */
__attribute__((no_sanitize("pointer-overflow"))) static void *allocate(void *userdata, size_t size)
{
	struct reader *reader = userdata;

	reader->n_allocated += MIN(size, UNPACKED_SIZE_MAX) + sizeof(uint64_t);
	return reader->n_allocated > UNPACKED_SIZE_MAX ? NULL : obstack_alloc(&reader->arena, (int)size);
}

static void keep(void *userdata, void *part)
{
}

static const char *string_at(struct reader *reader, int64_t index)
{
	if ((uint64_t)index < reader->profile->n_strings)
		return reader->profile->strings[index];
	reader->is_damaged = true;
	return "";
}

/* The entry with that id, or NULL. */
#define ENTRY_OF(reader, table, id)                                                                                    \
	({                                                                                                             \
		const uint32_t *index_ = index_hash_get(&(reader)->table, id);                                         \
		index_ ? (reader)->profile->table[*index_] : NULL;                                                     \
	})

static int index_entries(struct reader *reader)
{
	const Pprof__Profile *profile = reader->profile;
	int r = 0;

	for (uint32_t i = 0; i < profile->n_mappings && r == 0; i++)
		r = index_hash_put(&reader->mappings, profile->mappings[i]->id, i);
	for (uint32_t i = 0; i < profile->n_functions && r == 0; i++)
		r = index_hash_put(&reader->functions, profile->functions[i]->id, i);
	for (uint32_t i = 0; i < profile->n_locations && r == 0; i++)
		r = index_hash_put(&reader->locations, profile->locations[i]->id, i);
	return r;
}

static int add_location(struct reader *reader, const Pprof__Location *location)
{
	const Pprof__Mapping *mapping = ENTRY_OF(reader, mappings, location->mapping_id);
	struct imported_code code = { .path = NAMELESS_IMAGE_PATH, .build_id = "", .address = location->address };
	struct frame frame;
	int r;

	if (mapping && *string_at(reader, mapping->path)) {
		code.path = string_at(reader, mapping->path);
		code.build_id = string_at(reader, mapping->build_id);
		code.address += mapping->file_offset - mapping->start;
	}
	if (startswith(code.path, "[kernel"))
		code.path = KERNEL_IMAGE_PATH;
	if (location->n_lines > INLINE_DEPTH_MAX)
		return -E2BIG;
	for (size_t left = location->n_lines; left > 0; left--) {
		const Pprof__Line *line = location->lines[left - 1];
		const Pprof__Function *function = ENTRY_OF(reader, functions, line->function_id);

		if (!function)
			return -EBADMSG;
		code.lines[code.n_lines++] = (struct imported_line){
			string_at(reader, function->name ?: function->system_name),
			string_at(reader, function->file),
			(uint32_t)line->line,
		};
	}
	r = importer_add_frame(reader->importer, &code, &frame);
	if (r < 0)
		return r;
	return frame_vec_push(&reader->frames, frame);
}

static const Pprof__Label *find_label(struct reader *reader, const Pprof__Sample *sample, const char *key)
{
	for (size_t i = 0; i < sample->n_labels; i++)
		if (streq(string_at(reader, sample->labels[i]->key), key))
			return sample->labels[i];
	return NULL;
}

static const char *text_label(struct reader *reader, const Pprof__Sample *sample, const char *key)
{
	const Pprof__Label *label = find_label(reader, sample, key);

	return label ? string_at(reader, label->text) : "";
}

static uint32_t id_label(struct reader *reader, const Pprof__Sample *sample, const char *key)
{
	const Pprof__Label *label = find_label(reader, sample, key);

	return label && label->number > 0 && label->number <= INT32_MAX ? (uint32_t)label->number : 0;
}

static bool has_reasons(struct reader *reader)
{
	for (size_t i = 0; i < reader->profile->n_samples; i++)
		if (wait_reason_from_name(text_label(reader, reader->profile->samples[i], "wait")) != WAIT_NONE)
			return true;
	return false;
}

static int add_event(struct reader *reader, const char *name, enum measure measure, uint64_t period)
{
	struct stored_event event = { .measure = measure, .period = period };

	STRING_SET(event.name, name);
	return slice_add_event(&reader->importer->head, &event);
}

static int add_type(struct reader *reader, const Pprof__ValueType *type)
{
	const char *name = string_at(reader, type->name), *unit = string_at(reader, type->unit);
	const Pprof__ValueType *period_type = reader->profile->period_type;
	enum measure measure = measure_from_pprof(name, unit);
	uint64_t period = 0;

	if (period_type && streq(string_at(reader, period_type->name), name) && reader->profile->period > 0)
		period = (uint64_t)reader->profile->period;
	/* Go's "delay", for instance, is not CPU time. */
	if (measure == MEASURE_CPU_TIME && !strstr(name, "cpu") && !strstr(name, "clock"))
		measure = MEASURE_WAIT_TIME;
	if (!measure_info(measure)->has_waits || !has_reasons(reader))
		return add_event(reader, name, measure, period);

	reader->wait_event = add_event(reader, WAIT_EVENT_NAME, MEASURE_WAIT_TIME, period);
	if (measure == MEASURE_WAIT_TIME)
		return reader->wait_event;
	return add_event(reader, "cpu", MEASURE_CPU_TIME, period);
}

static int add_events(struct reader *reader)
{
	const Pprof__Profile *profile = reader->profile;
	struct slice_head *head = &reader->importer->head;
	size_t first = profile->n_sample_types - 1;

	for (size_t i = 0; i < profile->n_sample_types; i++) {
		const Pprof__ValueType *type = profile->sample_types[i];

		if (i == 0 && profile->n_sample_types > 1 && streq(string_at(reader, type->name), "samples")) {
			reader->count_type = 0;
			reader->events[0] = NO_EVENT;
			continue;
		}
		reader->events[i] = add_type(reader, type);
		if (reader->events[i] < 0)
			return reader->events[i];
		if (profile->default_sample_type != 0 && type->name == profile->default_sample_type)
			first = i;
	}
	STRING_SET(head->first_event, head->events[reader->events[first]].name);
	if (reader->wait_event != NO_EVENT && reader->events[first] != reader->wait_event)
		STRING_SET(head->first_event, WALL_EVENT_NAME);
	return 0;
}

/* A wait's innermost frame is not kept, since its task has the reason. */
static int add_stack(struct reader *reader, const Pprof__Sample *sample, bool is_wait, uint32_t *stack)
{
	int r = 0;

	if (sample->n_location_ids > IMPORTED_DEPTH_MAX)
		return -E2BIG;
	for (size_t left = sample->n_location_ids; left > 0 && r == 0; left--) {
		const uint32_t *index = index_hash_get(&reader->locations, sample->location_ids[left - 1]);
		struct frame frame;

		if (!index)
			return -EBADMSG;
		frame = reader->frames.items[*index];
		if (left > 1 || !is_wait || !frame.image ||
		    !startswith(strtab_get(&frame.image->texts, frame_site(frame)->name), WAIT_FRAME_PREFIX))
			r = importer_add_call(reader->importer, stack, frame);
	}
	if (r == 0 && *stack == 0)
		return importer_add_call(reader->importer, stack, (struct frame){});
	return r;
}

static int add_sample(struct reader *reader, const Pprof__Sample *sample, struct complaint *why)
{
	struct imported_task task = {
		.pid = id_label(reader, sample, "pid"),
		.tid = id_label(reader, sample, "tid"),
		.process_name = text_label(reader, sample, "process"),
		.thread_name = text_label(reader, sample, "thread"),
		.unit = text_label(reader, sample, "unit"),
		.container = text_label(reader, sample, "container"),
	};
	struct imported_key key = {};
	int r;

	if (sample->n_values != reader->profile->n_sample_types)
		return -EBADMSG;
	if (!*task.process_name)
		task.process_name = reader->process_name;
	if (reader->wait_event != NO_EVENT)
		key.wait_reason = wait_reason_from_name(text_label(reader, sample, "wait"));
	r = importer_add_task(reader->importer, &task, &key);
	if (r == 0)
		r = add_stack(reader, sample, key.wait_reason != WAIT_NONE, &key.stack);

	for (size_t i = 0; i < sample->n_values && r == 0; i++) {
		struct imported_count count = { 1, (uint64_t)sample->values[i] };

		if (sample->values[i] < 0)
			return complain(why,
					"It has negative values, as a difference of two profiles does. Give each of "
					"the two to 'profctl diff'.");
		if (reader->events[i] == NO_EVENT)
			continue;
		key.event = (uint16_t)(key.wait_reason != WAIT_NONE ? reader->wait_event : reader->events[i]);
		if (reader->count_type >= 0)
			count.samples = (uint64_t)sample->values[reader->count_type];
		else if (reader->importer->head.events[key.event].period != 0)
			count.samples = count.weight / reader->importer->head.events[key.event].period;
		else if (reader->importer->head.events[key.event].measure == MEASURE_COUNT)
			count.samples = count.weight;
		r = importer_count(reader->importer, key, count);
	}
	return r;
}

static void describe(struct reader *reader)
{
	const Pprof__Profile *profile = reader->profile;
	struct coverage *coverage = &reader->importer->head.coverage;

	coverage->begin_wall_ns = (uint64_t)profile->begin_wall_ns;
	coverage->duration_ns = (uint64_t)profile->duration_ns;
	for (size_t i = 0; i < profile->n_comments; i++) {
		const char *comment = string_at(reader, profile->comments[i]);
		const char *host = startswith(comment, PPROF_HOST_NOTE);

		if (host)
			STRING_SET(coverage->host, host);
		coverage->is_whole_run |= streq(comment, PPROF_WHOLE_RUN_NOTE);
	}
	if (profile->n_mappings > 0 && *string_at(reader, profile->mappings[0]->path) == '/')
		reader->process_name = path_name(string_at(reader, profile->mappings[0]->path));
}

static int read_profile(struct reader *reader, struct complaint *why)
{
	const Pprof__Profile *profile = reader->profile;
	int r;

	if (profile->n_sample_types == 0 || profile->n_strings == 0)
		return -EBADMSG;
	if (profile->n_sample_types > EVENTS_MAX)
		return complain(why, "It has %zu sample types, and the limit is %d.", profile->n_sample_types,
				EVENTS_MAX);
	describe(reader);
	r = index_entries(reader);
	if (r == 0)
		r = add_events(reader);
	for (size_t i = 0; i < profile->n_locations && r == 0; i++)
		r = add_location(reader, profile->locations[i]);
	for (size_t i = 0; i < profile->n_samples && r == 0; i++)
		r = add_sample(reader, profile->samples[i], why);
	return r == 0 && reader->is_damaged ? -EBADMSG : r;
}

int import_pprof(struct importer *importer, struct cursor bytes, struct complaint *why)
{
	_cleanup_(reader_done) struct reader reader = {
		.importer = importer,
		.count_type = -1,
		.wait_event = NO_EVENT,
		.process_name = UNKNOWN_NAME,
	};
	int r = -EBADMSG;

	obstack_begin(&reader.arena, MIB);
	reader.profile = pprof__profile__unpack(&(ProtobufCAllocator){ allocate, keep, &reader }, bytes.left, bytes.at);
	if (reader.n_allocated > UNPACKED_SIZE_MAX)
		return -E2BIG;
	if (reader.profile)
		r = read_profile(&reader, why);
	if (r == -EBADMSG)
		return complain(why, FOREIGN_MESSAGE " If it is pprof, it is cut short or damaged.");
	return r;
}
