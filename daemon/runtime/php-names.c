/* Reads the name and the file of a PHP function. This runs in the reader. The function itself is not needed. */

#include "daemon/runtime/php.h"
#include "daemon/runtime/recipe-builder.h"

#define STRING_LENGTH_MAX 4096

/* A closure's name ends in this before PHP 8.4, which says where it is instead. */
#define CLOSURE "{closure}"

enum {
	NAME,
	CLASS_NAME,
	FILE_NAME,
	N_STRINGS
};

/* The name of an anonymous class goes on after a '\0', with its place. The text ends there. */
static bool read_string(const struct process_memory *memory, const struct php_layout *layout, uint64_t string,
			uint64_t *digest, char text[static STRING_LENGTH_MAX + 1])
{
	uint64_t length;

	text[0] = '\0';
	if (string == 0)
		return true;
	length = memory_read_word(memory, string + layout->string_length);
	if (length > STRING_LENGTH_MAX || !memory->read(memory, string + layout->string_data, text, length))
		return false;
	text[length] = '\0';
	*digest = recipe_digest(*digest, cursor_over(text, length));
	return true;
}

static void qualify(const char *class, const char *name, uint32_t first_line, char ret[static FUNCTION_TEXT_MAX])
{
	const int part = FUNCTION_TEXT_MAX / 2 - 20;
	const char *closure = strstr(name, CLOSURE);

	if (*name == '\0')
		snprintf(ret, FUNCTION_TEXT_MAX, "{main}");
	else if (startswith(name, "{closure:") || (!*class && !closure))
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s", 2 * part, name);
	else if (closure && *class)
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s::{closure:%u}", part, class, first_line);
	else if (closure)
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s{closure:%u}", MIN((int)(closure - name), part), name,
			 first_line);
	else
		snprintf(ret, FUNCTION_TEXT_MAX, "%.*s::%.*s", part, class, part, name);
}

bool php_look_up(const struct look_up_context *context, const struct function_ref *function, struct function_text *ret)
{
	struct php_layout layout = php_layout_of(context->facts);
	char texts[N_STRINGS][STRING_LENGTH_MAX + 1];
	const uint64_t *ref = function->words;
	uint64_t digest = 0;

	for (size_t i = 0; i < N_STRINGS; i++)
		if (!read_string(context->memory, &layout, ref[PHP_REF_NAME + i], &digest, texts[i]))
			return false;
	if (digest != ref[PHP_REF_DIGEST] || (!*texts[NAME] && !*texts[FILE_NAME]))
		return false;

	qualify(texts[CLASS_NAME], texts[NAME], (uint32_t)ref[PHP_REF_FIRST_LINE], ret->name);
	snprintf(ret->file, sizeof(ret->file), "%.*s", FUNCTION_TEXT_MAX - 1,
		 ref[PHP_REF_FILE] != 0 ? texts[FILE_NAME] : PHP_BUILTIN_FILE);
	ret->has_lines = true;
	return true;
}
