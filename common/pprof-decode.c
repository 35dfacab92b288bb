/* A message is the concatenation of its fields, so each entry is unpacked as a Profile of its own, noted and dropped.
 * Entries may refer to others that come later, as all do to the strings. So the profile first holds the message's own
 * numbers, which are translated in place at the end. */

#include "common/pprof-decode.h"

#include <obstack.h>

#include "common/parse.h"
#include "common/pprof-fields.h"
#include "common/pprof-schema.pb-c.h"
#include "common/pprof.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

/* Unpacked, an entry can take some 30 times its size. The deepest stack and the longest name are far smaller. */
#define ENTRY_SIZE_MAX MIB

/* All that is not a stack: strings, functions, frames and threads. */
#define TABLES_SIZE_MAX (256 * MIB)

/* Protocol buffers: the low bits of a field's tag, and the longest number. */
#define WIRE_TYPE_MASK 7
#define VARINT_SIZE_MAX 10

/* A "sent" entry is as the message has it: with the message's own numbers for strings and for other entries. */
struct sent_function {
	uint32_t name, file;
	bool is_named;
};

struct sent_location {
	uint32_t mapping_id, n_frames;
	uint32_t first_frame; /* in the profile: the outermost of a run */
};

struct sent_label {
	uint64_t number;
	uint32_t key, text;
};

/* The labels of a sample. Most samples have the same as many others. */
struct sent_task {
	uint32_t first_label, n_labels;
};

DEFINE_VEC(sent_function_vec, struct sent_function);
DEFINE_VEC(sent_location_vec, struct sent_location);
DEFINE_VEC(sent_label_vec, struct sent_label);
DEFINE_VEC(sent_task_vec, struct sent_task);

struct decoder {
	FILE *in;
	uint64_t n_left;
	struct byte_vec entry;
	struct obstack arena; /* an entry has a dozen small parts */
	struct profile *profile;

	struct u32_vec string_ids; /* from the message's table to the profile's */
	struct u32_vec comments;
	struct sent_function_vec functions;
	struct sent_location_vec locations;
	struct sent_label_vec labels;
	struct sent_task_vec tasks;
	struct digest_hash task_ids; /* plus one */
	bool has_period_type;
	uint32_t period_type, period_unit; /* in the message's table of strings */
	uint32_t label_keys[PPROF_N_LABELS];
	int error;
};

static void decoder_done(struct decoder *decoder)
{
	byte_vec_done(&decoder->entry);
	obstack_free(&decoder->arena, NULL);
	u32_vec_done(&decoder->string_ids);
	u32_vec_done(&decoder->comments);
	sent_function_vec_done(&decoder->functions);
	sent_location_vec_done(&decoder->locations);
	sent_label_vec_done(&decoder->labels);
	sent_task_vec_done(&decoder->tasks);
	digest_hash_done(&decoder->task_ids);
}

/* The C library's macro aligns a pointer by adding it to NULL. */
__attribute__((no_sanitize("pointer-overflow"))) static void *arena_allocate(void *arena, size_t size)
{
	return obstack_alloc((struct obstack *)arena, (int)size);
}

static void arena_keep(void *arena, void *part)
{
}

/* Keeps the first error. */
static void check(struct decoder *decoder, int r)
{
	if (r < 0 && decoder->error == 0)
		decoder->error = r;
}

/* An id or an index. One that is too large stays too large. */
static uint32_t narrow(uint64_t number)
{
	return (uint32_t)MIN(number, UINT32_MAX);
}

/* Appends to the entry. A socket with a timeout fails with EINTR after any signal, even after Ctrl-Z and fg. */
static int read_bytes(struct decoder *decoder, size_t size)
{
	struct byte_vec *entry = &decoder->entry;
	size_t end = entry->n + size;

	if (size > decoder->n_left)
		return -EBADMSG;
	if (byte_vec_reserve(entry, size) < 0)
		return -ENOMEM;
	decoder->n_left -= size;
	for (;;) {
		entry->n += fread_unlocked(entry->items + entry->n, 1, end - entry->n, decoder->in);
		if (entry->n == end)
			return 0;
		if (!ferror(decoder->in) || errno != EINTR)
			return -EIO;
		clearerr(decoder->in);
	}
}

static int read_varint(struct decoder *decoder, uint64_t *ret)
{
	uint64_t number = 0;

	for (unsigned i = 0; i < VARINT_SIZE_MAX; i++) {
		int r = read_bytes(decoder, 1);
		uint8_t byte;

		if (r < 0)
			return r;
		byte = (uint8_t)VEC_LAST(&decoder->entry);
		number |= (uint64_t)(byte & 0x7f) << (7 * i);
		if (byte < 0x80) {
			*ret = number;
			return 0;
		}
	}
	return -EBADMSG;
}

/* Reads the next field of the message, with its tag. */
static int read_entry(struct decoder *decoder)
{
	uint64_t tag, size;
	int r;

	decoder->entry.n = 0;
	r = read_varint(decoder, &tag);
	if (r < 0)
		return r;
	r = read_varint(decoder, &size);
	if (r < 0)
		return r;
	/* That was the value itself. */
	if ((tag & WIRE_TYPE_MASK) == PROTOBUF_C_WIRE_TYPE_VARINT)
		return 0;
	if ((tag & WIRE_TYPE_MASK) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || size > decoder->n_left)
		return -EBADMSG;
	if (size > ENTRY_SIZE_MAX)
		return -E2BIG;
	return read_bytes(decoder, size);
}

static int note_string(struct decoder *decoder, const char *string)
{
	uint32_t id;

	if (profile_add_string(decoder->profile, string, &id) < 0)
		return -ENOMEM;
	return u32_vec_push(&decoder->string_ids, id);
}

static int note_mapping(struct decoder *decoder, const Pprof__Mapping *mapping)
{
	struct profile_image image = {
		.path = narrow((uint64_t)mapping->path),
		.build_id = narrow((uint64_t)mapping->build_id),
		.unread = !mapping->has_functions,
	};

	return profile_image_vec_push(&decoder->profile->images, image);
}

static int note_function(struct decoder *decoder, const Pprof__Function *function)
{
	struct sent_function sent = {
		.name = narrow((uint64_t)function->name),
		.file = narrow((uint64_t)function->file),
		.is_named = function->system_name != 0,
	};

	return sent_function_vec_push(&decoder->functions, sent);
}

static int note_location(struct decoder *decoder, const Pprof__Location *location)
{
	struct profile_frame_vec *frames = &decoder->profile->frames;
	struct sent_location sent = {
		.mapping_id = narrow(location->mapping_id),
		.n_frames = (uint32_t)location->n_lines,
		.first_frame = (uint32_t)frames->n,
	};
	struct profile_frame frame = { .address = location->address };

	if (location->n_lines == 0)
		return -EBADMSG;
	for (size_t left = location->n_lines; left > 0; left--) {
		frame.function = narrow(location->lines[left - 1]->function_id);
		frame.line = (uint32_t)location->lines[left - 1]->line;
		if (profile_frame_vec_push(frames, frame) < 0)
			return -ENOMEM;
		frame.inlined_into = (uint32_t)frames->n;
	}
	return sent_location_vec_push(&decoder->locations, sent);
}

/* Gives the index of the sent task. */
static int note_labels(struct decoder *decoder, const Pprof__Sample *sample, uint32_t *ret_task)
{
	struct sent_label_vec *labels = &decoder->labels;
	struct sent_task task = { (uint32_t)labels->n, (uint32_t)sample->n_labels };
	uint32_t *id;

	if (sent_label_vec_reserve(labels, task.n_labels + 1) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < sample->n_labels; i++) {
		struct sent_label label = {
			.number = (uint64_t)sample->labels[i]->number,
			.key = narrow((uint64_t)sample->labels[i]->key),
			.text = narrow((uint64_t)sample->labels[i]->text),
		};

		sent_label_vec_push(labels, label);
	}
	id = digest_hash_ensure(&decoder->task_ids,
				digest_of(labels->items + task.first_label, task.n_labels * sizeof(struct sent_label)));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		if (sent_task_vec_push(&decoder->tasks, task) < 0)
			return -ENOMEM;
		*id = (uint32_t)decoder->tasks.n;
	} else {
		labels->n = task.first_label;
	}
	*ret_task = *id - 1;
	return 0;
}

static int note_counts(struct profile *profile, const Pprof__Sample *sample, struct profile_stack *stack)
{
	if (sample->n_counts % 3 != 0)
		return -EBADMSG;
	if (profile->counts.n + sample->n_counts / 3 > PROFILE_COUNTS_MAX)
		return -E2BIG;
	for (size_t i = 0; i < sample->n_counts; i += 3) {
		struct profile_count count = {
			.bucket = narrow(sample->counts[i]),
			.next = stack->counts,
			.samples = sample->counts[i + 1],
			.weight = sample->counts[i + 2],
		};

		if (profile_count_vec_push(&profile->counts, count) < 0)
			return -ENOMEM;
		stack->counts = (uint32_t)profile->counts.n;
	}
	return 0;
}

static int note_sample(struct decoder *decoder, const Pprof__Sample *sample)
{
	struct profile *profile = decoder->profile;
	struct profile_stack stack = { .first = (uint32_t)profile->stack_frames.n,
				       .depth = (uint32_t)sample->n_location_ids };
	int r;

	if (sample->n_values != 2)
		return -EBADMSG;
	if ((stack.depth > 0 && profile->stacks.n == PPROF_STACKS_MAX) ||
	    stack.first + stack.depth > PPROF_STACK_FRAMES_MAX)
		return -E2BIG;
	stack.samples = (uint64_t)sample->values[0];
	stack.weight = (uint64_t)sample->values[1];
	if (note_labels(decoder, sample, &stack.task) < 0)
		return -ENOMEM;
	if (stack.depth == 0)
		return profile_stack_vec_push(&profile->task_totals, stack);
	r = note_counts(profile, sample, &stack);
	if (r < 0)
		return r;
	if (u32_vec_reserve(&profile->stack_frames, stack.depth) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < stack.depth; i++)
		u32_vec_push(&profile->stack_frames, narrow(sample->location_ids[i]));
	return profile_stack_vec_push(&profile->stacks, stack);
}

/* The part has one entry of one field, but for comments, which are packed. */
static int note_part(struct decoder *decoder, const Pprof__Profile *part)
{
	if (part->n_samples > 0)
		return note_sample(decoder, part->samples[0]);
	if (part->n_locations > 0)
		return note_location(decoder, part->locations[0]);
	if (part->n_functions > 0)
		return note_function(decoder, part->functions[0]);
	if (part->n_mappings > 0)
		return note_mapping(decoder, part->mappings[0]);
	if (part->n_strings > 0)
		return note_string(decoder, part->strings[0]);

	if (part->period_type) {
		decoder->has_period_type = true;
		decoder->period_type = narrow((uint64_t)part->period_type->name);
		decoder->period_unit = narrow((uint64_t)part->period_type->unit);
	}
	if (part->period > 0)
		decoder->profile->period = (uint64_t)part->period;
	for (size_t i = 0; i < part->n_comments; i++)
		if (u32_vec_push(&decoder->comments, narrow((uint64_t)part->comments[i])) < 0)
			return -ENOMEM;
	return 0;
}

static size_t tables_size(const struct decoder *decoder)
{
	const struct profile *profile = decoder->profile;

	return profile->strings.text.n + digest_hash_bytes(&profile->strings.ids) +
	       profile_image_vec_bytes(&profile->images) + profile_frame_vec_bytes(&profile->frames) +
	       profile_stack_vec_bytes(&profile->task_totals) + u32_vec_bytes(&decoder->string_ids) +
	       u32_vec_bytes(&decoder->comments) + sent_function_vec_bytes(&decoder->functions) +
	       sent_location_vec_bytes(&decoder->locations) + sent_label_vec_bytes(&decoder->labels) +
	       digest_hash_bytes(&decoder->task_ids);
}

static int read_entries(struct decoder *decoder)
{
	ProtobufCAllocator allocator = { arena_allocate, arena_keep, &decoder->arena };

	while (decoder->n_left > 0) {
		Pprof__Profile *part;
		int r = read_entry(decoder);

		if (r < 0)
			return r;
		part = pprof__profile__unpack(&allocator, decoder->entry.n, (const uint8_t *)decoder->entry.items);
		if (!part)
			return -EBADMSG;
		r = note_part(decoder, part);
		if (r < 0)
			return r;
		/* It was allocated first, so all its parts go with it. */
		obstack_free(&decoder->arena, part);
		if (tables_size(decoder) > TABLES_SIZE_MAX)
			return -E2BIG;
	}
	return 0;
}

/* Ids are positions plus one. A bad one yields 0 and fails the decoder. */
static uint32_t index_of(struct decoder *decoder, uint64_t id, size_t n)
{
	if (id >= 1 && id <= n)
		return (uint32_t)(id - 1);
	check(decoder, -EBADMSG);
	return 0;
}

static uint32_t string_of(struct decoder *decoder, uint32_t index)
{
	return decoder->string_ids.items[index_of(decoder, (uint64_t)index + 1, decoder->string_ids.n)];
}

static void decode_coverage(struct decoder *decoder, const char *text)
{
	_cleanup_(json_decrefp) json_t *json = json_loads(text, 0, NULL);

	if (!json)
		check(decoder, -EBADMSG);
	coverage_from_json(json, &decoder->profile->coverage);
}

static void decode_buckets(struct decoder *decoder, const char *text)
{
	_cleanup_(json_decrefp) json_t *json = json_loads(text, 0, NULL);

	if (!json)
		check(decoder, -EBADMSG);
	check(decoder, buckets_from_json(json, &decoder->profile->buckets));
}

static void decode_field(struct decoder *decoder, const struct pprof_field *field, const char *text)
{
	uint64_t value = 0;

	if (field->type == PPROF_STRING) {
		uint32_t id = 0;

		check(decoder, profile_add_string(decoder->profile, text, &id));
		value = id;
	} else if (parse_u64(text, &value) < 0) {
		check(decoder, -EBADMSG);
	}
	pprof_field_set(field, decoder->profile, value);
}

/* A comment with an unknown key is passed over. */
static void decode_comment(struct decoder *decoder, const char *comment)
{
	const char *rest = startswith(comment, PPROF_COVERAGE);

	if (rest)
		decode_coverage(decoder, rest);
	rest = startswith(comment, PPROF_BUCKETS);
	if (rest)
		decode_buckets(decoder, rest);
	ARRAY_FOREACH(field, pprof_comments) {
		rest = startswith(comment, field->key);
		if (rest && *rest == '=')
			decode_field(decoder, field, rest + 1);
	}
}

static void translate_header(struct decoder *decoder)
{
	struct profile *profile = decoder->profile;
	const char *type = profile_string(profile, string_of(decoder, decoder->period_type));
	const char *unit = profile_string(profile, string_of(decoder, decoder->period_unit));

	profile->measure = measure_from_pprof(type, unit);
	profile->period = MAX(profile->period, 1);
	VEC_FOREACH(index, &decoder->comments) {
		/* A copy, since adding a string moves the others. */
		_cleanup_free_ char *comment = strdup(profile_string(profile, string_of(decoder, *index)));

		if (comment)
			decode_comment(decoder, comment);
		else
			check(decoder, -ENOMEM);
	}
	VEC_FOREACH(image, &profile->images) {
		image->path = string_of(decoder, image->path);
		image->build_id = string_of(decoder, image->build_id);
	}
}

static void translate_location(struct decoder *decoder, const struct sent_location *location)
{
	struct profile *profile = decoder->profile;
	struct profile_function function = { .image = PROFILE_NO_IMAGE };

	if (location->mapping_id != 0)
		function.image = index_of(decoder, location->mapping_id, profile->images.n);
	for (uint32_t i = 0; i < location->n_frames; i++) {
		struct profile_frame *frame = &profile->frames.items[location->first_frame + i];
		uint32_t index = index_of(decoder, frame->function, decoder->functions.n);

		if (decoder->error)
			return;
		function.name = string_of(decoder, decoder->functions.items[index].name);
		function.named = decoder->functions.items[index].is_named;
		function.file = string_of(decoder, decoder->functions.items[index].file);
		function.inlined = frame->inlined_into != 0;
		check(decoder, profile_add_function(profile, function, &frame->function));
	}
}

/* Returns the profile's task. */
static uint32_t translate_task(struct decoder *decoder, const struct sent_task *sent)
{
	struct profile_task task = {};
	uint32_t id = 0;

	for (uint32_t i = 0; i < sent->n_labels; i++) {
		const struct sent_label *label = &decoder->labels.items[sent->first_label + i];

		for (size_t k = 0; k < PPROF_N_LABELS; k++) {
			const struct pprof_field *field = &pprof_labels[k];

			if (decoder->label_keys[k] != string_of(decoder, label->key))
				continue;
			if (field->type == PPROF_STRING)
				pprof_field_set(field, &task, string_of(decoder, label->text));
			else
				pprof_field_set(field, &task, label->number);
		}
	}
	check(decoder, profile_add_task(decoder->profile, task, &id));
	return id;
}

/* A task's total has its counts in labels. */
static void translate_total(struct decoder *decoder, struct profile_stack *total)
{
	const struct sent_task *sent = &decoder->tasks.items[total->task];

	for (uint32_t i = 0; i < sent->n_labels; i++) {
		const struct sent_label *label = &decoder->labels.items[sent->first_label + i];
		const char *key = profile_string(decoder->profile, string_of(decoder, label->key));

		if (streq(key, PPROF_TASK_SAMPLES))
			total->samples = label->number;
		if (streq(key, PPROF_TASK_WEIGHT))
			total->weight = label->number;
	}
	total->first = 0;
}

static void translate_tasks(struct decoder *decoder)
{
	_cleanup_(u32_vec_done) struct u32_vec ids = {};
	struct profile *profile = decoder->profile;

	for (size_t i = 0; i < PPROF_N_LABELS; i++)
		check(decoder, profile_add_string(profile, pprof_labels[i].key, &decoder->label_keys[i]));
	VEC_FOREACH(sent, &decoder->tasks) {
		uint32_t id = translate_task(decoder, sent);

		check(decoder, u32_vec_push(&ids, id));
	}
	if (decoder->error || ids.n == 0)
		return;
	VEC_FOREACH(stack, &profile->stacks)
		stack->task = ids.items[stack->task];
	VEC_FOREACH(total, &profile->task_totals) {
		translate_total(decoder, total);
		total->task = ids.items[total->task];
	}
}

/* A location becomes a frame for each of its lines, so stacks grow. Working from the end lets them grow in place. */
static int translate_stacks(struct decoder *decoder)
{
	struct profile *profile = decoder->profile;
	struct u32_vec *ids = &profile->stack_frames;
	uint64_t n_frames = 0;
	uint32_t end;

	VEC_FOREACH(id, ids) {
		if (*id == 0 || *id > decoder->locations.n)
			return -EBADMSG;
		n_frames += decoder->locations.items[*id - 1].n_frames;
	}
	if (n_frames > PPROF_STACK_FRAMES_MAX)
		return -E2BIG;
	if (u32_vec_extend_to(ids, n_frames) < 0)
		return -ENOMEM;

	end = (uint32_t)n_frames;
	for (size_t left = profile->stacks.n; left > 0; left--) {
		struct profile_stack *stack = &profile->stacks.items[left - 1];
		uint32_t first = end;

		for (uint32_t level = stack->depth; level > 0; level--) {
			const struct sent_location *location =
				&decoder->locations.items[ids->items[stack->first + level - 1] - 1];

			for (uint32_t i = 0; i < location->n_frames; i++)
				ids->items[--first] = location->first_frame + i;
		}
		stack->first = first;
		stack->depth = end - first;
		end = first;
	}
	return 0;
}

static int translate(struct decoder *decoder)
{
	if (decoder->string_ids.n == 0 || !decoder->has_period_type)
		return -EBADMSG;
	translate_header(decoder);
	VEC_FOREACH(location, &decoder->locations)
		translate_location(decoder, location);
	translate_tasks(decoder);
	VEC_FOREACH(count, &decoder->profile->counts)
		if (count->bucket >= decoder->profile->buckets.n)
			return -EBADMSG;
	if (decoder->error)
		return decoder->error;
	return translate_stacks(decoder);
}

int pprof_read(FILE *in, uint64_t size, struct profile *profile)
{
	/* The least that a sample and a location's id in it take on the wire. */
	const uint64_t sample_size_min = 9, id_size_min = 1;
	_cleanup_(decoder_done) struct decoder decoder = { .in = in, .n_left = size, .profile = profile };
	int r;

	obstack_begin(&decoder.arena, 64 * KIB);
	if (size > PPROF_SIZE_MAX)
		return -E2BIG;
	/* Growing would leave a hole in the heap each time, while room that is never touched costs no memory. */
	if (profile_stack_vec_reserve(&profile->stacks, MIN(size / sample_size_min, PPROF_STACKS_MAX)) < 0)
		return -ENOMEM;
	if (u32_vec_reserve(&profile->stack_frames, MIN(size / id_size_min, PPROF_STACK_FRAMES_MAX)) < 0)
		return -ENOMEM;
	r = read_entries(&decoder);
	if (r < 0)
		return r;
	r = translate(&decoder);
	if (r < 0)
		return r;
	profile_stack_vec_fit(&profile->stacks);
	u32_vec_fit(&profile->stack_frames);
	return 0;
}

int pprof_decode(const void *data, size_t size, struct profile *profile)
{
	_cleanup_(fclosep) FILE *in = NULL;

	if (size == 0)
		return -EBADMSG;
	in = fmemopen((void *)data, size, "r");
	if (!in)
		return -ENOMEM;
	return pprof_read(in, size, profile);
}
