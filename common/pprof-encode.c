#include <ctype.h>
#include <inttypes.h>

#include "common/pprof-fields.h"
#include "common/pprof-schema.pb-c.h"
#include "common/pprof.h"

/* The most bytes that a number takes on the wire, with its field's tag. */
#define NUMBER_SIZE_MAX 11

/* A message is the concatenation of its fields, so each entry is packed as a Profile of its own and appended. That
 * spares building a tree of the whole profile. */
struct encoder {
	struct profile *profile;
	struct byte_vec *out;
	bool is_for_others, failed;
	size_t first_image; /* the one whose mapping comes first */
};

/* A failure is remembered in the encoder, and reported once at the end. */
static void emit_within(struct encoder *encoder, const Pprof__Profile *part, size_t size_max)
{
	struct byte_vec *out = encoder->out;

	if (byte_vec_reserve(out, size_max) < 0) {
		encoder->failed = true;
		return;
	}
	out->n += pprof__profile__pack(part, (uint8_t *)out->items + out->n);
}

static void emit(struct encoder *encoder, const Pprof__Profile *part)
{
	emit_within(encoder, part, pprof__profile__get_packed_size(part));
}

#define EMIT_ENTRY(encoder, field, entry)                                                                              \
	do {                                                                                                           \
		Pprof__Profile part = PPROF__PROFILE__INIT;                                                            \
		typeof(entry) entries[] = { entry };                                                                   \
		part.n_##field = 1;                                                                                    \
		part.field = entries;                                                                                  \
		emit(encoder, &part);                                                                                  \
	} while (0)

static int64_t string_id(struct encoder *encoder, const char *string)
{
	uint32_t id = 0;

	if (strtab_add(&encoder->profile->strings, string, &id) < 0)
		encoder->failed = true;
	return id;
}

/* The event's name as a sample type. Parca and Pyroscope make that part of a metric's name, and refuse or cannot query
 * one such as page-faults. */
static int64_t event_type_id(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	char name[256];

	if (!encoder->is_for_others)
		return profile->event;
	STRING_SET(name, profile_string(profile, profile->event));
	for (char *character = name; *character; character++)
		if (!isascii(*character) || !isalnum((unsigned char)*character))
			*character = '_';
	return string_id(encoder, name);
}

/* Parca takes only ids that count up from 1 in the order of the mappings. */
static uint64_t mapping_id(const struct encoder *encoder, size_t image)
{
	size_t n_images = encoder->profile->images.n;

	if (image == PROFILE_NO_IMAGE)
		return 0;
	assert(image < n_images);
	return (image + n_images - encoder->first_image) % n_images + 1;
}

static void emit_header(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	const struct measure_info *measure = measure_info(profile->measure);
	Pprof__ValueType count = PPROF__VALUE_TYPE__INIT, weight = PPROF__VALUE_TYPE__INIT;
	Pprof__ValueType *types[] = { &count, &weight };
	Pprof__Profile header = PPROF__PROFILE__INIT;

	count.name = string_id(encoder, "samples");
	count.unit = string_id(encoder, "count");
	if (measure->pprof_type)
		weight.name = string_id(encoder, measure->pprof_type);
	else
		weight.name = event_type_id(encoder);
	weight.unit = string_id(encoder, measure->unit);

	header.n_sample_types = ARRAY_SIZE(types);
	header.sample_types = types;
	header.period_type = &weight;
	header.period = (int64_t)profile->period;
	header.begin_wall_ns = (int64_t)profile->coverage.begin_wall_ns;
	/* Readers divide by it, so it leaves out the gaps. */
	if (!profile->coverage.has_no_duration)
		header.duration_ns = (int64_t)(profile->coverage.duration_ns - profile->coverage.missing_ns);
	emit(encoder, &header);
}

static void emit_counts(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;

	ARRAY_FOREACH(field, pprof_comments) {
		uint64_t value = pprof_field_get(field, profile);
		char comment[512];

		if (field->type == PPROF_STRING)
			snprintf(comment, sizeof(comment), "%s=%s", field->key,
				 profile_string(profile, (uint32_t)value));
		else
			snprintf(comment, sizeof(comment), "%s=%" PRIu64, field->key, value);
		EMIT_ENTRY(encoder, comments, string_id(encoder, comment));
	}
}

/* Takes the reference. */
static void emit_json(struct encoder *encoder, const char *prefix, json_t *json)
{
	_cleanup_free_ char *text = json_dumps(json, JSON_COMPACT);
	_cleanup_free_ char *comment = NULL;

	json_decref(json);
	if (!text || asprintf(&comment, "%s%s", prefix, text) < 0) {
		encoder->failed = true;
		return;
	}
	EMIT_ENTRY(encoder, comments, string_id(encoder, comment));
}

static void emit_notes(struct encoder *encoder, const char *notes)
{
	_cleanup_free_ char *copy = strdup(notes);
	char *rest;

	if (!copy) {
		encoder->failed = true;
		return;
	}
	for (char *note = strtok_r(copy, "\n", &rest); note; note = strtok_r(NULL, "\n", &rest))
		EMIT_ENTRY(encoder, comments, string_id(encoder, note));
}

/* A location has a line for the frame, and one for each frame that it was inlined into. */
static void emit_location(struct encoder *encoder, uint32_t index)
{
	const struct profile *profile = encoder->profile;
	const struct profile_frame *frames = profile->frames.items;
	uint32_t image = profile->functions.items[frames[index].function].image;
	Pprof__Line lines[INLINE_DEPTH_MAX], *used_lines[INLINE_DEPTH_MAX];
	Pprof__Location location = PPROF__LOCATION__INIT;

	for (uint32_t next = index + 1; next != 0 && location.n_lines < INLINE_DEPTH_MAX;) {
		const struct profile_frame *frame = &frames[next - 1];
		Pprof__Line *line = &lines[location.n_lines];

		pprof__line__init(line);
		line->function_id = frame->function + 1;
		line->line = frame->line;
		used_lines[location.n_lines++] = line;
		next = frame->inlined_into;
	}
	location.id = index + 1;
	location.mapping_id = mapping_id(encoder, image);
	location.address = frames[index].address;
	location.lines = used_lines;
	EMIT_ENTRY(encoder, locations, &location);
}

/* The outermost image in the stack that is a file and no shared library, or PROFILE_NO_IMAGE. */
static uint32_t program_of(const struct profile *profile, const struct profile_stack *stack)
{
	for (uint32_t level = stack->depth; level > 0; level--) {
		uint32_t image = profile->functions.items[profile_function_at(profile, stack, level - 1)].image;
		const char *path;

		if (image == PROFILE_NO_IMAGE)
			continue;
		path = profile_string(profile, profile->images.items[image].path);
		if (*path == '/' && !strstr(path, ".so"))
			return image;
	}
	return PROFILE_NO_IMAGE;
}

/* Readers name a profile after its first mapping, which should then be the busiest program. */
static size_t find_main_image(const struct profile *profile)
{
	_cleanup_free_ uint64_t *weights = calloc(profile->images.n + 1, sizeof(*weights));
	size_t busiest = 0;

	if (!weights)
		return 0;
	VEC_FOREACH(stack, &profile->stacks) {
		uint32_t image = program_of(profile, stack);

		if (image == PROFILE_NO_IMAGE)
			continue;
		weights[image] += stack->weight;
		if (weights[image] > weights[busiest])
			busiest = image;
	}
	return busiest;
}

/* A mapping begins at 0, since addresses are the file's own, and reaches as far as its frames do. */
static void emit_mappings(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;
	_cleanup_free_ Pprof__Mapping *mappings = calloc(profile->images.n + 1, sizeof(*mappings));

	if (!mappings) {
		encoder->failed = true;
		return;
	}
	for (size_t i = 0; i < profile->images.n; i++) {
		pprof__mapping__init(&mappings[i]);
		mappings[i].id = mapping_id(encoder, i);
		mappings[i].path = profile->images.items[i].path;
		mappings[i].build_id = profile->images.items[i].build_id;
		mappings[i].has_functions = encoder->is_for_others || !profile->images.items[i].unread;
	}
	VEC_FOREACH(frame, &profile->frames) {
		uint32_t image = profile->functions.items[frame->function].image;
		Pprof__Mapping *mapping;

		if (image == PROFILE_NO_IMAGE)
			continue;
		mapping = &mappings[image];
		mapping->limit = MAX(mapping->limit, frame->address + 1);
		mapping->has_lines |= frame->line != 0;
		mapping->has_files = mapping->has_lines;
		mapping->has_inlined_frames |= frame->inlined_into != 0;
	}
	for (size_t i = 0; i < profile->images.n; i++)
		EMIT_ENTRY(encoder, mappings, &mappings[(encoder->first_image + i) % profile->images.n]);
}

static void emit_code(struct encoder *encoder)
{
	const struct profile *profile = encoder->profile;

	for (size_t i = 0; i < profile->functions.n; i++) {
		Pprof__Function function = PPROF__FUNCTION__INIT;

		function.id = i + 1;
		function.name = profile->functions.items[i].name;
		/* profctl learns from the second name that the first is a real one. Others get none: where the two are
		 * equal, pprof cuts out whatever is in brackets, such as a Rust method's type. */
		if (profile->functions.items[i].named && !encoder->is_for_others)
			function.system_name = function.name;
		function.file = profile->functions.items[i].file;
		EMIT_ENTRY(encoder, functions, &function);
	}
	for (uint32_t i = 0; i < profile->frames.n; i++)
		emit_location(encoder, i);
}

/* The task's labels, and then the two of a total. */
struct labels {
	Pprof__Label all[PPROF_N_LABELS + 2];
};

/* A task's total has no locations, and values of 0 so that no reader counts its samples twice. */
static void emit_sample(struct encoder *encoder, const struct profile_stack *stack, struct labels *labels,
			struct u64_vec *numbers)
{
	const struct profile *profile = encoder->profile;
	int64_t counts[] = { (int64_t)stack->samples, (int64_t)stack->weight }, zeroes[ARRAY_SIZE(counts)] = {};
	Pprof__Label *used_labels[ARRAY_SIZE(labels->all)];
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	Pprof__Profile part = PPROF__PROFILE__INIT;

	numbers->n = 0;
	for (uint32_t level = 0; level < stack->depth; level++) {
		/* The location of an inlined frame already has the frames that it is in. */
		if (level > 0 && profile_frame_at(profile, stack, level - 1)->inlined_into)
			continue;
		if (u64_vec_push(numbers, profile->stack_frames.items[stack->first + level] + 1) < 0)
			encoder->failed = true;
	}
	sample.n_location_ids = numbers->n;
	COUNT_FOREACH(count, profile, stack)
		if (u64_vec_append(numbers, (uint64_t[]){ count->bucket, count->samples, count->weight }, 3) < 0)
			encoder->failed = true;
	for (size_t i = 0; i < PPROF_N_LABELS; i++) {
		int64_t value = (int64_t)pprof_field_get(&pprof_labels[i], &profile->tasks.items[stack->task]);

		if (pprof_labels[i].type == PPROF_STRING)
			labels->all[i].text = value;
		else
			labels->all[i].number = value;
		if (value != 0)
			used_labels[sample.n_labels++] = &labels->all[i];
	}
	for (size_t i = 0; stack->depth == 0 && i < ARRAY_SIZE(counts); i++) {
		labels->all[PPROF_N_LABELS + i].number = counts[i];
		used_labels[sample.n_labels++] = &labels->all[PPROF_N_LABELS + i];
	}
	sample.labels = used_labels;
	sample.location_ids = numbers->items;
	sample.n_counts = numbers->n - sample.n_location_ids;
	if (sample.n_counts > 0)
		sample.counts = numbers->items + sample.n_location_ids;
	sample.n_values = ARRAY_SIZE(counts);
	sample.values = stack->depth == 0 ? zeroes : counts;
	part.n_samples = 1;
	part.samples = (Pprof__Sample *[]){ &sample };
	/* Measuring it would take as long as packing it. */
	emit_within(encoder, &part, NUMBER_SIZE_MAX * (numbers->n + 4 * sample.n_labels + 10));
}

static void emit_stacks(struct encoder *encoder)
{
	_cleanup_(u64_vec_done) struct u64_vec numbers = {};
	struct labels labels;

	ARRAY_FOREACH(label, labels.all)
		pprof__label__init(label);
	for (size_t i = 0; i < PPROF_N_LABELS; i++)
		labels.all[i].key = string_id(encoder, pprof_labels[i].key);
	labels.all[PPROF_N_LABELS].key = string_id(encoder, PPROF_TASK_SAMPLES);
	labels.all[PPROF_N_LABELS + 1].key = string_id(encoder, PPROF_TASK_WEIGHT);
	VEC_FOREACH(stack, &encoder->profile->stacks)
		emit_sample(encoder, stack, &labels, &numbers);
	VEC_FOREACH(total, &encoder->profile->task_totals)
		emit_sample(encoder, total, &labels, &numbers);
}

static int emit_profile(struct encoder *encoder)
{
	emit_header(encoder);
	emit_mappings(encoder);
	emit_code(encoder);
	emit_stacks(encoder);
	/* Last, since all the others add strings. */
	for (uint32_t id = 0; id < strtab_count(&encoder->profile->strings); id++)
		EMIT_ENTRY(encoder, strings, (char *)profile_string(encoder->profile, id));
	return encoder->failed ? -ENOMEM : 0;
}

int pprof_encode(struct profile *profile, struct byte_vec *out)
{
	struct encoder encoder = { .profile = profile, .out = out };

	emit_counts(&encoder);
	emit_json(&encoder, PPROF_COVERAGE, coverage_to_json(&profile->coverage));
	if (profile->buckets.n > 0)
		emit_json(&encoder, PPROF_BUCKETS, buckets_to_json(&profile->buckets));
	return emit_profile(&encoder);
}

int pprof_encode_stacks(struct profile *profile, struct byte_vec *out)
{
	struct encoder encoder = { .profile = profile, .out = out };

	emit_stacks(&encoder);
	return encoder.failed ? -ENOMEM : 0;
}

int pprof_encode_for_others(struct profile *profile, const char *notes, struct byte_vec *out)
{
	struct encoder encoder = { .profile = profile, .out = out, .is_for_others = true };

	encoder.first_image = find_main_image(profile);
	emit_notes(&encoder, notes);
	return emit_profile(&encoder);
}
