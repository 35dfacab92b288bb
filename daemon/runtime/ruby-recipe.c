/* Writes the recipe for a Ruby's frames. This runs in the reader.
 *
 * The collector sweeps lazily, so an object that still looks alive can point to strings that have gone. Only their
 * digests prove a name, and so the copier goes all the way to each. */

#include "daemon/runtime/recipe-builder.h"
#include "daemon/runtime/ruby.h"

#define WORD ((int32_t)sizeof(uint64_t))

/* A string's flags, class, length and pointer. An array's first item is within them too. */
#define HEAD_WORDS 4

/* Of a table: the hash, the key and the value. */
#define ENTRY_WORDS 3

static struct recipe_condition has_bits(uint8_t word, uint32_t mask, uint32_t value)
{
	return (struct recipe_condition){ .word = word, .mask = mask, .value = value };
}

static struct recipe_read words_read(uint8_t from, int64_t offset, unsigned n_words, uint8_t to)
{
	struct recipe_read read = field_read(from, offset, to);

	read.size = (uint8_t)(n_words * WORD);
	return read;
}

static void add_read_when(struct recipe_builder *builder, struct recipe_condition when, struct recipe_read read)
{
	recipe_add_frame_read(builder, read_when(when, read));
}

/* `head` has been read already. */
static void add_string_digest(const struct ruby_layout *layout, uint8_t string, uint8_t head, uint8_t digest,
			      struct recipe_builder *builder)
{
	const uint32_t mask = RUBY_TYPE_MASK | RUBY_STRING_IS_APART;
	uint8_t length = (uint8_t)(head + layout->string_length / WORD);
	struct recipe_read embedded = digest_read(string, layout->string_embedded, length, digest);

	if (layout->embedded_length_bits != 0) {
		embedded.size = head;
		embedded.count_shift = (uint8_t)layout->embedded_length_shift;
		embedded.count_bits = (uint8_t)layout->embedded_length_bits;
	}
	add_read_when(builder, has_bits(head, mask, RUBY_TYPE_STRING), embedded);
	add_read_when(builder, has_bits(head, mask, RUBY_TYPE_STRING | RUBY_STRING_IS_APART),
		      digest_read((uint8_t)(head + layout->string_pointer / WORD), 0, length, digest));
}

static void add_name_reads(const struct ruby_layout *layout, uint8_t label, uint8_t path,
			   struct recipe_builder *builder)
{
	uint8_t head = recipe_new_words(builder, HEAD_WORDS), digest = recipe_new_word(builder);
	struct recipe_condition is_array = has_bits(head, RUBY_TYPE_MASK, RUBY_TYPE_ARRAY);

	builder->recipe.kept[RUBY_KEPT_NAMES_DIGEST] = digest;
	recipe_add_frame_read(builder, words_read(label, 0, HEAD_WORDS, head));
	add_string_digest(layout, label, head, digest, builder);

	/* A path that is not the real one comes in an array with that. */
	recipe_add_frame_read(builder, words_read(path, 0, HEAD_WORDS, head));
	add_read_when(builder, is_array, address_read((uint8_t)(head + layout->array_embedded / WORD), 0, path));
	add_read_when(builder, is_array, words_read(path, 0, HEAD_WORDS, head));
	add_string_digest(layout, path, head, digest, builder);
}

static void add_iseq_reads(const struct ruby_layout *layout, struct recipe_builder *builder)
{
	const uint32_t fields[] = { layout->body_path, layout->body_label, layout->body_lines, layout->body_n_lines };
	uint8_t *kept = builder->recipe.kept, body = recipe_new_word(builder);
	struct recipe_read lines;
	struct recipe_span span;

	add_read_when(builder, has_bits(kept[RUBY_KEPT_FLAGS], RUBY_FRAME_IS_C, 0),
		      field_read(kept[RUBY_KEPT_ISEQ], layout->iseq_body, body));
	span = recipe_add_span(builder, (struct recipe_read){ .from = body }, fields, ARRAY_SIZE(fields));
	recipe_add_frame_read(builder, field_read(body, layout->body_instructions, body));
	kept[RUBY_KEPT_INSTRUCTIONS] = body;

	kept[RUBY_KEPT_LINES_DIGEST] = recipe_new_word(builder);
	lines = digest_read(span_word(span, layout->body_lines), 0, span_word(span, layout->body_n_lines),
			    kept[RUBY_KEPT_LINES_DIGEST]);
	lines.digest_unit = (uint8_t)layout->line_entry_size;
	recipe_add_frame_read(builder, lines);
	add_name_reads(layout, span_word(span, layout->body_label), span_word(span, layout->body_path), builder);
}

/* Reads what a class has first. In the older styles that is the same place for both kinds of class. `head` has the
 * class's first words. The two words before `to` get the entry's hash and key, where it has them. */
static void add_class_field(const struct ruby_layout *layout, struct recipe_read field, uint8_t head,
			    struct recipe_builder *builder)
{
	struct recipe_condition when = field.when;
	uint8_t to = field.to;

	switch (layout->class_style) {
	case RUBY_CLASS_TABLE:
		add_read_when(
			builder, when,
			field_read((uint8_t)(head + layout->class_extension / WORD), layout->extension_table, to));
		add_read_when(builder, when, field_read(to, layout->table_entries, to));
		add_read_when(builder, when, words_read(to, 0, ENTRY_WORDS, to - 2));
		break;
	case RUBY_CLASS_SHAPE:
		add_read_when(builder, when, field_read(field.from, layout->class_variables, to));
		add_read_when(builder, when, field_read(to, 0, to));
		break;
	default:
		recipe_add_frame_read(builder, field);
	}
}

/* `method` has the words of a method's entry. The owner's becomes what a singleton class belongs to. */
static void add_class_reads(const struct ruby_layout *layout, uint8_t method, struct recipe_builder *builder)
{
	uint8_t *kept = builder->recipe.kept, owner = (uint8_t)(method + layout->method_owner / WORD);
	uint8_t head = recipe_new_words(builder, HEAD_WORDS), owner_flags = recipe_new_word(builder);
	uint8_t name = recipe_new_words(builder, ENTRY_WORDS) + 2, name_head = recipe_new_words(builder, HEAD_WORDS);
	struct recipe_condition is_singleton = has_bits(owner_flags, RUBY_TYPE_MASK | layout->singleton_flag,
							RUBY_TYPE_CLASS | layout->singleton_flag);
	struct recipe_condition is_module =
		has_bits(head, RUBY_TYPE_MASK & ~(RUBY_TYPE_CLASS ^ RUBY_TYPE_MODULE), RUBY_TYPE_CLASS);
	struct recipe_condition is_name = {};

	add_read_when(builder, has_bits(method, RUBY_INTERNAL_TYPE_MASK, RUBY_TYPE_METHOD_ENTRY),
		      words_read(owner, 0, HEAD_WORDS, head));
	recipe_add_frame_read(builder, address_read(head, 0, owner_flags));
	add_class_field(layout, read_when(is_singleton, field_read(owner, layout->class_attached, owner)), head,
			builder);
	add_read_when(builder, is_singleton, words_read(owner, 0, HEAD_WORDS, head));
	add_class_field(layout, read_when(is_module, field_read(owner, layout->class_name, name)), head, builder);

	if (layout->class_style == RUBY_CLASS_TABLE) {
		/* A copy of a class has the original's name in a deleted entry, which only its hash tells. */
		add_read_when(builder, has_bits(name - 2, UINT32_MAX, UINT32_MAX), address_read(name - 2, 0, name - 1));
		is_name = has_bits(name - 1, UINT32_MAX, layout->name_key);
	}
	add_read_when(builder, is_name, words_read(name, 0, HEAD_WORDS, name_head));
	kept[RUBY_KEPT_CLASS_DIGEST] = recipe_new_word(builder);
	add_string_digest(layout, name, name_head, kept[RUBY_KEPT_CLASS_DIGEST], builder);
	kept[RUBY_KEPT_OWNER_FLAGS] = owner_flags;
	kept[RUBY_KEPT_CLASS_FLAGS] = head;
	kept[RUBY_KEPT_CLASS_NAME] = name;
}

/* A method that has used $~ or the like has those variables in the place of its entry, and they have the entry. */
static void add_method_reads(const struct ruby_layout *layout, uint8_t entry, struct recipe_builder *builder)
{
	unsigned n_words = layout->method_owner / WORD + 1;
	uint8_t method = recipe_new_words(builder, n_words);

	add_read_when(builder,
		      has_bits(builder->recipe.kept[RUBY_KEPT_FLAGS], RUBY_FRAME_KIND_MASK, RUBY_FRAME_OF_METHOD),
		      words_read(entry, 0, n_words, method));
	add_read_when(builder, has_bits(method, RUBY_INTERNAL_TYPE_MASK, RUBY_TYPE_SPECIAL_VARIABLES),
		      words_read((uint8_t)(method + layout->variables_method / WORD), 0, n_words, method));
	add_class_reads(layout, method, builder);
}

static void add_first_reads(const struct ruby_layout *layout, struct recipe_builder *builder)
{
	struct recipe_read end = address_read(RUBY_WORD_STACK, 0, RUBY_WORD_STACK_END);

	/* The stack's size is in the word of its end for a moment. */
	assert(layout->context_stack_size == layout->context_stack + WORD);
	end.index = RUBY_WORD_STACK_END;
	recipe_add_first_read(builder, words_read(RUBY_WORD_CONTEXT, layout->context_stack, 2, RUBY_WORD_STACK));
	recipe_add_first_read(builder, end);
	recipe_add_first_read(builder, field_read(RUBY_WORD_CONTEXT, layout->context_tag, RUBY_WORD_TAG));
	recipe_add_first_read(builder, field_read(RUBY_WORD_CONTEXT, layout->context_frame, WORD_FRAME));
	builder->recipe.end = RUBY_WORD_STACK_END;
}

void ruby_add_reads(const struct ruby_layout *layout, struct recipe_builder *builder)
{
	const uint32_t fields[] = { layout->frame_instruction, layout->frame_iseq, layout->frame_environment };
	struct recipe *recipe = &builder->recipe;
	struct recipe_span frame;
	uint8_t environment;

	add_first_reads(layout, builder);
	frame = recipe_add_span(builder, (struct recipe_read){ .from = WORD_FRAME }, fields, ARRAY_SIZE(fields));
	recipe->n_kept = RUBY_N_KEPT;
	recipe->kept[RUBY_KEPT_INSTRUCTION] = span_word(frame, layout->frame_instruction);
	recipe->kept[RUBY_KEPT_ISEQ] = span_word(frame, layout->frame_iseq);
	recipe->kept[RUBY_KEPT_ENVIRONMENT] = span_word(frame, layout->frame_environment);

	/* It points to the last of three words: the method's entry, the outer environment, and the flags. */
	environment = recipe_new_words(builder, 3);
	recipe_add_frame_read(builder,
			      words_read(recipe->kept[RUBY_KEPT_ENVIRONMENT], -2 * (int64_t)WORD, 3, environment));
	recipe->kept[RUBY_KEPT_OUTER_ENVIRONMENT] = environment + 1;
	recipe->kept[RUBY_KEPT_FLAGS] = environment + 2;
	add_iseq_reads(layout, builder);
	add_method_reads(layout, environment, builder);

	recipe->link = recipe_new_word(builder);
	recipe_add_frame_read(builder, address_read(WORD_FRAME, layout->frame_size, recipe->link));
}
