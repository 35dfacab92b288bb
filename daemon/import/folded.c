/* Folded lines: "outermost;...;innermost COUNT". perf's and profd's begin with the process's name, and others do not.
 */

#include <math.h>

#include "common/cgroup-path.h"
#include "daemon/import/readers.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r"

/* Each byte of a process's name may have been written as \xNN. */
#define ESCAPE_SIZE 4

/* Up to a tenth of the samples may lack what looks like a process's name. */
#define ODD_LINE_FACTOR 9

struct line {
	char *stack;
	uint64_t count;
	bool has_fraction;
};

DEFINE_VEC(line_vec, struct line);

static char *cut_trailing_blanks(char *text)
{
	for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]); end--)
		end[-1] = '\0';
	return text;
}

/* Where the number that ends the text begins, after a blank; or NULL. */
static char *find_count(char *text)
{
	char *count = text + strlen(text);

	while (count > text && strchr("0123456789.", count[-1]))
		count--;
	return *count && count > text && strchr(BLANKS, count[-1]) ? count : NULL;
}

static bool parse_line(char *text, struct line *ret)
{
	char *count = find_count(text), *end;
	long double value;

	if (!count)
		return false;
	value = strtold(count, &end);
	count[-1] = '\0';
	*ret = (struct line){ cut_trailing_blanks(text), (uint64_t)MIN(value, (long double)INT64_MAX),
			      value != floorl(value) };
	return !*end && text[strspn(text, ";")] != '\0';
}

static int split_lines(char *text, struct line_vec *lines, struct complaint *why)
{
	const char *line_end = strchr(text, '\n') ? "\n" : "\r";
	size_t number = 0, n_with_two_counts = 0;

	for (char *rest = text, *each; (each = strsep(&rest, line_end));) {
		struct line line;

		number++;
		if (startswith(each, BYTE_ORDER_MARK))
			each += strlen(BYTE_ORDER_MARK);
		each = cut_trailing_blanks(each + strspn(each, BLANKS));
		if (!*each || startswith(each, "# ") || (*each == '#' && !find_count(each)))
			continue;
		if (parse_line(each, &line)) {
			if (line.has_fraction)
				return complain(why,
						"The count in line %zu is not a whole number. Write the counts in a "
						"smaller unit.",
						number);
			n_with_two_counts += find_count(line.stack) != NULL;
			if (line_vec_push(lines, line) < 0)
				return -ENOMEM;
		} else if (lines->n == 0) {
			return complain(why, FOREIGN_MESSAGE);
		} else if (!rest) {
			return complain(why, "It is cut short: line %zu has no count. Copy it again in full.", number);
		} else {
			return complain(why, "Line %zu is not a stack and a count, as in 'main;work 25'.", number);
		}
	}
	if (lines->n > 0 && n_with_two_counts == lines->n)
		return complain(why,
				"Its lines end in two counts, as a diff's do. Give each side as a file of its own.");
	return 0;
}

static bool begins_with_process(const char *stack)
{
	size_t length = strcspn(stack, ";"), n_bytes = 0;

	for (size_t i = 0; i < length; i += startswith(stack + i, "\\x") ? ESCAPE_SIZE : 1)
		n_bytes++;
	return stack[length] == ';' && length > 0 && n_bytes < TASK_NAME_SIZE && !memmem(stack, length, "_[", 2);
}

/* By most of the samples, so that an odd line does not change how all others are read. */
static bool have_processes(const struct line_vec *lines)
{
	double balance = 0;

	VEC_FOREACH(line, lines)
		balance +=
			begins_with_process(line->stack) ? (double)line->count : -ODD_LINE_FACTOR * (double)line->count;
	return balance > 0;
}

static bool take_suffix(char *name, const char *suffix)
{
	if (!endswith(name, suffix) || strlen(name) == strlen(suffix))
		return false;
	name[strlen(name) - strlen(suffix)] = '\0';
	return true;
}

static int add_call(struct importer *importer, const struct imported_code *code, uint32_t *stack)
{
	struct frame frame;
	int r = importer_add_frame(importer, code, &frame);

	if (r < 0)
		return r;
	return importer_add_call(importer, stack, frame);
}

static int add_stack(struct importer *importer, char *names, uint32_t *stack)
{
	struct imported_code code = { .build_id = "" };
	char image[NAME_MAX + 1];
	size_t depth = 0;

	for (char *name; (name = strsep(&names, ";"));) {
		const char *offset = strstr(name, "+0x");
		bool is_inlined = take_suffix(name, "_[i]");

		if (!*name)
			continue;
		if (++depth > IMPORTED_DEPTH_MAX)
			return -E2BIG;
		if (!is_inlined || code.n_lines == 0 || code.n_lines == INLINE_DEPTH_MAX) {
			int r = code.n_lines > 0 ? add_call(importer, &code, stack) : 0;

			if (r < 0)
				return r;
			code.n_lines = 0;
			code.path = NAMELESS_IMAGE_PATH;
			if (take_suffix(name, "_[k]")) {
				code.path = KERNEL_IMAGE_PATH;
			} else if (take_suffix(name, "_[j]")) {
				code.path = JIT_IMAGE_PATH;
			} else if (offset && offset > name) {
				snprintf(image, sizeof(image), "%.*s", (int)(offset - name), name);
				code.path = image;
			}
		}
		code.lines[code.n_lines++] = (struct imported_line){ name, "", 0 };
	}
	return code.n_lines > 0 ? add_call(importer, &code, stack)
				: importer_add_call(importer, stack, (struct frame){});
}

static int add_line(struct importer *importer, struct line line, const char *process)
{
	struct imported_task task = { .thread_name = "", .unit = "", .container = "" };
	struct imported_key key = {};
	struct cgroup_name name;
	int r;

	if (!process) {
		const char *shown = strsep(&line.stack, ";");

		/* With \xNN undone, it fits again. */
		name = unit_name_unescape(shown, strlen(shown));
		process = name.text;
	}
	task.process_name = process;
	r = importer_add_task(importer, &task, &key);
	if (r < 0)
		return r;
	r = add_stack(importer, line.stack, &key.stack);
	if (r < 0)
		return r;
	return importer_count(importer, key, (struct imported_count){ line.count, line.count });
}

int import_folded(struct importer *importer, struct cursor text, struct complaint *why)
{
	static const struct stored_event event = { "stacks", MEASURE_COUNT, 1 };
	_cleanup_free_ char *copy = strndup((const char *)text.at, text.left);
	_cleanup_(line_vec_done) struct line_vec lines = {};
	bool has_processes;
	int r;

	if (!copy)
		return -ENOMEM;
	if (strlen(copy) < text.left)
		return complain(why, "It begins as text, but has a NUL at byte %zu. Write it again.", strlen(copy));
	r = split_lines(copy, &lines, why);
	if (r < 0)
		return r;

	(void)slice_add_event(&importer->head, &event);
	STRING_SET(importer->head.first_event, event.name);
	has_processes = have_processes(&lines);
	for (size_t i = 0; i < lines.n && r == 0; i++)
		r = add_line(importer, lines.items[i], has_processes ? NULL : UNKNOWN_NAME);
	return r;
}
