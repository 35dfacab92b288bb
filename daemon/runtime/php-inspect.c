/* Finds a PHP's layout, and writes its recipe. This runs in the reader. */

#include "daemon/runtime/php.h"
#include "daemon/runtime/recipe-builder.h"

/* These lead to the version, so they are those of every PHP from 7.0. */
#define TABLE_ENTRIES 16
#define MODULE_API 4

/* 0 until the first module has been registered. */
static uint32_t read_api(const struct process_memory *memory, uint64_t modules)
{
	uint64_t first = memory_read_word(memory, memory_read_word(memory, modules + TABLE_ENTRIES));

	return (uint32_t)memory_read_number(memory, first + MODULE_API, sizeof(uint32_t));
}

static void add_string_digest(const struct php_layout *layout, uint8_t string, uint8_t digest,
			      struct recipe_builder *builder)
{
	uint8_t length = recipe_new_word(builder);

	recipe_add_frame_read(builder, field_read(string, layout->string_length, length));
	recipe_add_frame_read(builder, digest_read(string, layout->string_data, length, digest));
}

/* For a function that is written in PHP. */
static void add_code_reads(const struct php_layout *layout, uint8_t function, struct recipe_builder *builder)
{
	const uint32_t fields[] = { layout->function_instructions, layout->function_n_instructions,
				    layout->function_file, layout->function_first_line };
	uint8_t *kept = builder->recipe.kept;
	struct recipe_condition has_code = {
		.word = kept[PHP_KEPT_TYPE],
		.mask = UINT8_MAX,
		.value = layout->builtin_type,
		.is_negated = true,
	};
	struct recipe_span code = recipe_add_span(builder, (struct recipe_read){ .when = has_code, .from = function },
						  fields, ARRAY_SIZE(fields));
	struct recipe_read line =
		field_read(kept[PHP_KEPT_INSTRUCTION], layout->instruction_line, recipe_new_word(builder));

	kept[PHP_KEPT_INSTRUCTIONS] = span_word(code, layout->function_instructions);
	kept[PHP_KEPT_N_INSTRUCTIONS] = span_word(code, layout->function_n_instructions);
	kept[PHP_KEPT_FILE] = span_word(code, layout->function_file);
	kept[PHP_KEPT_FIRST_LINE] = span_word(code, layout->function_first_line);
	kept[PHP_KEPT_LINE] = line.to;
	recipe_add_frame_read(builder, read_when(has_code, line));
}

static void add_function_reads(const struct php_layout *layout, uint8_t function, struct recipe_builder *builder)
{
	const uint32_t fields[] = { 0, layout->function_name, layout->function_class };
	struct recipe_span head =
		recipe_add_span(builder, (struct recipe_read){ .from = function }, fields, ARRAY_SIZE(fields));
	uint8_t *kept = builder->recipe.kept;

	kept[PHP_KEPT_TYPE] = span_word(head, 0);
	kept[PHP_KEPT_NAME] = span_word(head, layout->function_name);
	kept[PHP_KEPT_CLASS_NAME] = recipe_new_word(builder);
	kept[PHP_KEPT_DIGEST] = recipe_new_word(builder);
	recipe_add_frame_read(builder, field_read(span_word(head, layout->function_class), layout->class_name,
						  kept[PHP_KEPT_CLASS_NAME]));
	add_code_reads(layout, function, builder);
	for (size_t i = PHP_KEPT_NAME; i <= PHP_KEPT_FILE; i++)
		add_string_digest(layout, kept[i], kept[PHP_KEPT_DIGEST], builder);
}

/* Under "yield from", only the innermost generator has its frame in the list. A frame of no function follows, which has
 * the outermost generator as its object. These reads put that one's function and instruction in its place. */
static void add_delegation_reads(const struct php_layout *layout, struct recipe_span frame,
				 struct recipe_builder *builder)
{
	uint8_t function = span_word(frame, layout->frame_function), generator = span_word(frame, layout->frame_object);
	uint8_t own_frame = recipe_new_word(builder), delegate = recipe_new_word(builder);
	struct recipe_condition has_none = { .word = function, .mask = UINT32_MAX };

	recipe_add_frame_read(builder, read_when(has_none, field_read(generator, layout->generator_frame, own_frame)));
	recipe_add_frame_read(builder,
			      read_when(has_none, field_read(generator, layout->generator_delegate, delegate)));
	recipe_add_frame_read(builder, field_read(delegate, layout->generator_delegate, delegate));
	recipe_add_frame_read(
		builder, field_read(own_frame, layout->frame_instruction, span_word(frame, layout->frame_instruction)));
	recipe_add_frame_read(builder, field_read(own_frame, layout->frame_function, function));
	builder->recipe.kept[PHP_KEPT_FURTHER_DELEGATE] = delegate;
}

static struct recipe recipe_for(const struct php_layout *layout, uint64_t globals)
{
	const uint32_t fields[] = { layout->frame_instruction, layout->frame_function, layout->frame_flags,
				    layout->frame_previous };
	struct recipe_builder builder;
	struct recipe *recipe = &builder.recipe;
	struct recipe_span frame;

	recipe_builder_init(&builder);
	recipe->start = globals;
	recipe_add_first_read(&builder, field_read(WORD_FRAME, layout->globals_frame, WORD_FRAME));
	recipe_add_first_read(&builder, field_read(WORD_USER_R15, layout->instruction_line, PHP_WORD_LINE));

	frame = recipe_add_span(&builder, (struct recipe_read){ .from = WORD_FRAME }, fields, ARRAY_SIZE(fields));
	recipe->link = span_word(frame, layout->frame_previous);
	recipe->n_kept = PHP_N_KEPT;
	recipe->kept[PHP_KEPT_FLAGS] = span_word(frame, layout->frame_flags);
	recipe->kept[PHP_KEPT_INSTRUCTION] = span_word(frame, layout->frame_instruction);
	add_delegation_reads(layout, frame, &builder);
	add_function_reads(layout, span_word(frame, layout->frame_function), &builder);
	assert(!builder.failed);
	return *recipe;
}

int php_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		struct interpreter_facts *ret)
{
	uint32_t api = read_api(memory, symbols[PHP_MODULES].address);
	const struct php_layout *layout = php_layouts;

	if (api == 0)
		return -EAGAIN;
	while (layout->api != 0 && layout->api != api)
		layout++;
	if (layout->api == 0) {
		snprintf(ret->version, sizeof(ret->version), "PHP with API %u", api);
		return -EPROTONOSUPPORT;
	}
	snprintf(ret->version, sizeof(ret->version), "PHP %u.%u", layout->major, layout->minor);
	ret->recipe = recipe_for(layout, symbols[PHP_GLOBALS].address);
	memcpy(ret->details, layout, sizeof(*layout));
	return 0;
}
