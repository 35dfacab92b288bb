#include <obstack.h>

#include "common/parse.h"
#include "common/pprof-schema.pb-c.h"
#include "common/pprof.h"

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

struct decoder {
	struct obstack arena; /* a message has a dozen small parts for each sample */
	const Pprof__Profile *message;
	struct profile *profile;
	struct u32_vec string_ids;      /* from the message's table to the profile's */
	struct u32_vec location_frames; /* the innermost of each */
	uint32_t label_keys[PPROF_N_LABELS];
	int error;
};

static void decoder_done(struct decoder *decoder)
{
	obstack_free(&decoder->arena, NULL);
	u32_vec_done(&decoder->string_ids);
	u32_vec_done(&decoder->location_frames);
}

/* The C library's macro aligns a pointer by adding it to NULL. */
__attribute__((no_sanitize("pointer-overflow"))) static void *arena_allocate(void *arena, size_t size)
{
	return obstack_alloc((struct obstack *)arena, (int)size);
}

static void arena_keep(void *arena, void *part)
{
}

static void check(struct decoder *decoder, int r)
{
	if (r < 0 && decoder->error == 0)
		decoder->error = r;
}

/* Ids are positions plus one. A bad one yields 0 and fails the decoder. */
static uint32_t index_of(struct decoder *decoder, uint64_t id, size_t n)
{
	if (id >= 1 && id <= n)
		return (uint32_t)(id - 1);
	check(decoder, -EBADMSG);
	return 0;
}

static uint32_t string_of(struct decoder *decoder, int64_t index)
{
	return decoder->string_ids.items[index_of(decoder, (uint64_t)index + 1, decoder->string_ids.n)];
}

static void set_field(void *base, const struct pprof_field *field, uint64_t value)
{
	void *member = (char *)base + field->offset;

	if (field->type == PPROF_U64)
		*(uint64_t *)member = value;
	else
		*(uint32_t *)member = (uint32_t)value;
}

static void decode_strings(struct decoder *decoder)
{
	for (size_t i = 0; i < decoder->message->n_strings; i++) {
		uint32_t id = 0;

		check(decoder, profile_add_string(decoder->profile, decoder->message->strings[i], &id));
		check(decoder, u32_vec_push(&decoder->string_ids, id));
	}
	for (size_t i = 0; i < PPROF_N_LABELS; i++)
		check(decoder, profile_add_string(decoder->profile, pprof_labels[i].key, &decoder->label_keys[i]));
}

static void decode_comment(struct decoder *decoder, const char *comment)
{
	if (startswith(comment, PPROF_COVERAGE)) {
		_cleanup_(json_decrefp) json_t *json = json_loads(comment + strlen(PPROF_COVERAGE), 0, NULL);

		check(decoder, json ? 0 : -EBADMSG);
		coverage_from_json(json, &decoder->profile->coverage);
	}
	ARRAY_FOREACH(field, pprof_comments) {
		const char *rest = startswith(comment, field->key);
		uint64_t number = 0;
		uint32_t id = 0;

		if (!rest || *rest != '=')
			continue;
		if (field->type == PPROF_STRING)
			check(decoder, profile_add_string(decoder->profile, rest + 1, &id));
		else if (parse_u64(rest + 1, &number) < 0)
			check(decoder, -EBADMSG);
		set_field(decoder->profile, field, field->type == PPROF_STRING ? id : number);
	}
}

static void decode_header(struct decoder *decoder)
{
	const Pprof__Profile *message = decoder->message;
	struct profile *profile = decoder->profile;

	profile->weighs_time =
		streq(profile_string(profile, string_of(decoder, message->period_type->unit)), "nanoseconds");
	profile->period = (uint64_t)MAX(message->period, 1);
	for (size_t i = 0; i < message->n_comments; i++)
		decode_comment(
			decoder,
			message->strings[index_of(decoder, (uint64_t)message->comments[i] + 1, message->n_strings)]);
}

static void decode_location(struct decoder *decoder, const Pprof__Location *location)
{
	const Pprof__Profile *message = decoder->message;
	struct profile *profile = decoder->profile;
	struct profile_function function = { .image = PROFILE_NO_IMAGE };
	struct profile_frame frame = { .address = location->address };

	if (location->mapping_id != 0)
		function.image = index_of(decoder, location->mapping_id, message->n_mappings);
	for (size_t left = location->n_lines; left > 0; left--) {
		const Pprof__Line *line = location->lines[left - 1];
		uint32_t index = index_of(decoder, line->function_id, message->n_functions);

		if (decoder->error)
			return;
		function.name = string_of(decoder, message->functions[index]->name);
		function.named = message->functions[index]->system_name != 0;
		function.file = string_of(decoder, message->functions[index]->file);
		function.inlined = frame.inlined_into != 0;
		frame.line = (uint32_t)line->line;
		check(decoder, profile_add_function(profile, function, &frame.function));
		check(decoder, profile_frame_vec_push(&profile->frames, frame));
		frame.inlined_into = (uint32_t)profile->frames.n;
	}
	check(decoder,
	      location->n_lines == 0 ? -EBADMSG : u32_vec_push(&decoder->location_frames, frame.inlined_into - 1));
}

static void decode_sample(struct decoder *decoder, const Pprof__Sample *sample)
{
	struct profile *profile = decoder->profile;
	struct profile_stack stack = { .first = (uint32_t)profile->stack_frames.n };
	struct profile_task task = {};

	if (sample->n_values != 2) {
		check(decoder, -EBADMSG);
		return;
	}
	stack.samples = (uint64_t)sample->values[0];
	stack.weight = (uint64_t)sample->values[1];
	for (size_t i = 0; i < sample->n_location_ids; i++) {
		uint32_t index = index_of(decoder, sample->location_ids[i], decoder->location_frames.n);

		if (decoder->error)
			return;
		check(decoder, profile_push_frame(profile, decoder->location_frames.items[index]));
	}
	stack.depth = (uint32_t)profile->stack_frames.n - stack.first;

	for (size_t i = 0; i < sample->n_labels; i++) {
		const Pprof__Label *label = sample->labels[i];
		const char *key = profile_string(profile, string_of(decoder, label->key));

		if (stack.depth == 0 && streq(key, PPROF_TASK_SAMPLES))
			stack.samples = (uint64_t)label->number;
		if (stack.depth == 0 && streq(key, PPROF_TASK_WEIGHT))
			stack.weight = (uint64_t)label->number;
		for (size_t k = 0; k < PPROF_N_LABELS; k++)
			if (decoder->label_keys[k] == string_of(decoder, label->key))
				set_field(&task, &pprof_labels[k],
					  pprof_labels[k].type == PPROF_STRING ? string_of(decoder, label->text)
									       : (uint64_t)label->number);
	}
	check(decoder, profile_add_task(profile, task, &stack.task));
	check(decoder, profile_stack_vec_push(stack.depth > 0 ? &profile->stacks : &profile->task_totals, stack));
}

int pprof_decode(const void *data, size_t size, struct profile *profile)
{
	_cleanup_(decoder_done) struct decoder decoder = { .profile = profile };
	const Pprof__Profile *message;

	obstack_begin(&decoder.arena, MIB);
	message = decoder.message =
		pprof__profile__unpack(&(ProtobufCAllocator){ arena_allocate, arena_keep, &decoder.arena }, size, data);
	if (!message || message->n_strings == 0 || !message->period_type)
		return -EBADMSG;
	decode_strings(&decoder);
	if (decoder.error)
		return decoder.error;

	decode_header(&decoder);
	for (size_t i = 0; i < message->n_mappings; i++) {
		struct profile_image image = {
			.path = string_of(&decoder, message->mappings[i]->path),
			.build_id = string_of(&decoder, message->mappings[i]->build_id),
			.unread = !message->mappings[i]->has_functions,
		};

		check(&decoder, profile_image_vec_push(&profile->images, image));
	}
	for (size_t i = 0; i < message->n_locations; i++)
		decode_location(&decoder, message->locations[i]);
	for (size_t i = 0; i < message->n_samples; i++)
		decode_sample(&decoder, message->samples[i]);
	return decoder.error;
}
