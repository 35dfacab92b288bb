#include <ctype.h>

#include "common/io.h"
#include "daemon/image/symtab.h"

#define KALLSYMS_MAX (128 * MIB)

/* kallsyms gives no sizes, so a function ends at the next symbol. A distance beyond this is a hole, where other code
 * may have been loaded since. */
#define FUNCTION_SIZE_MAX (64 * KIB)

struct kallsyms_line {
	uint64_t address;
	const char *name, *module; /* the module is "" for the kernel itself */
	char type;
};

DEFINE_VEC(line_vec, struct kallsyms_line);

static int parse_lines(char *text, struct line_vec *lines)
{
	while (text) {
		char *at = strsep(&text, "\n");
		struct kallsyms_line line = { .address = strtoull(at, &at, 16) };

		if (line.address == 0 || at[0] != ' ' || !at[1] || at[2] != ' ')
			continue;
		line.type = at[1];
		at += 3;
		line.name = strsep(&at, "\t");
		line.module = at ?: "";
		if (line_vec_push(lines, line) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_lines(const void *left, const void *right)
{
	return CMP(((const struct kallsyms_line *)left)->address, ((const struct kallsyms_line *)right)->address);
}

static uint64_t address_of(const struct line_vec *lines, const char *name)
{
	VEC_FOREACH(line, lines)
		if (streq(line->name, name))
			return line->address;
	return 0;
}

/* Labels for the edges of sections, and the padding in front of each function. */
static bool is_marker(const char *name)
{
	return streq(name, "_etext") || streq(name, "_einittext") || endswith(name, "text_end") ||
	       startswith(name, "__pfx_") || *name == '$';
}

int symtab_read_kallsyms(struct symtab *symtab, int fd, uint64_t kernel_text)
{
	_cleanup_(byte_vec_done) struct byte_vec text = {};
	_cleanup_(line_vec_done) struct line_vec lines = {};
	size_t next = 0;
	uint64_t shift;
	int r;

	if (lseek(fd, 0, SEEK_SET) < 0)
		return negative_errno();
	r = read_to_end(fd, KALLSYMS_MAX, &text) ?: byte_vec_push(&text, '\0') ?: parse_lines(text.items, &lines);
	if (r < 0)
		return r;
	if (lines.n == 0)
		return -EPERM;
	line_vec_sort(&lines, compare_lines);
	shift = kernel_text ? kernel_text - address_of(&lines, "_text") : 0;

	VEC_FOREACH(line, &lines) {
		while (next < lines.n && lines.items[next].address <= line->address)
			next++;
		/* On another boot, modules were somewhere else again. */
		if (r < 0 || next == lines.n || !strchr("tTwW", line->type) || is_marker(line->name) ||
		    (shift != 0 && *line->module))
			continue;
		if (streq(lines.items[next].module, line->module) &&
		    lines.items[next].address - line->address <= FUNCTION_SIZE_MAX)
			r = symtab_add(symtab, line->address + shift, lines.items[next].address - line->address,
				       isupper(line->type) ? SYMBOL_GLOBAL : SYMBOL_LOCAL, line->name);
	}
	symtab_finish(symtab);
	return r;
}
