#include <ctype.h>

#include "common/sort.h"
#include "daemon/symbols/elf/symtab.h"

/* kallsyms gives no sizes, so a function ends at the next symbol. A distance beyond this is a hole, where other code
 * may have been loaded since. */
#define FUNCTION_SIZE_MAX (64 * KIB)

/* While the file is read, a symbol's size holds a number for its module, and 0 for the kernel itself. Symbols that only
 * end a function have an empty name. */
struct reader {
	struct symtab *symtab;
	uint64_t text_address, text_end;
	struct address_range interrupt_entries; /* the section of the code with which hard interrupts begin */
};

/* Labels for the edges of sections, and the padding in front of each function. */
static bool is_marker(const char *name)
{
	if (*name != '_')
		return *name == '$';
	return streq(name, "_etext") || streq(name, "_einittext") || endswith(name, "text_end") ||
	       startswith(name, "__pfx_");
}

/* strtoull() would take a third of the time that parsing the file does. */
static uint64_t take_hex(char **at)
{
	uint64_t value = 0;

	for (; isxdigit((unsigned char)**at); ++*at)
		value = value << 4 | (uint64_t)((**at & 0xf) + 9 * (**at >> 6));
	return value;
}

static int add_line(struct reader *reader, char *line)
{
	uint64_t address = take_hex(&line);
	char type, *name, *module;

	if (address == 0 || line[0] != ' ' || !line[1] || line[2] != ' ')
		return 0;
	type = line[1];
	name = line + 3;
	module = strchr(name, '\t');
	if (module)
		*module++ = '\0';
	/* Records tell of this code, and of its size. */
	if (module && (streq(module, "[bpf]") || startswith(module, "[__builtin__")))
		*name = '\0';
	if (!reader->text_end && streq(name, "_etext"))
		reader->text_end = address;
	if (!reader->text_address && streq(name, "_text"))
		reader->text_address = address;
	if (!module && streq(name, "__irqentry_text_start"))
		reader->interrupt_entries.start = address;
	if (!module && streq(name, "__irqentry_text_end"))
		reader->interrupt_entries.end = address;
	return symtab_add(reader->symtab, address, module ? (uint32_t)digest_of(module, strlen(module)).low | 1 : 0,
			  isupper(type) ? SYMBOL_GLOBAL : SYMBOL_LOCAL,
			  (tolower(type) == 't' || tolower(type) == 'w') && !is_marker(name) ? name : "");
}

static int read_lines(struct reader *reader, int fd)
{
	char text[8 * KIB];
	size_t n_kept = 0;

	if (lseek(fd, 0, SEEK_SET) < 0)
		return negative_errno();
	for (;;) {
		ssize_t n_read = read(fd, text + n_kept, sizeof(text) - n_kept);
		char *line = text, *end;

		if (n_read < 0)
			return negative_errno();
		if (n_read == 0)
			return 0;
		end = text + n_kept + n_read;
		for (;;) {
			char *newline = memchr(line, '\n', (size_t)(end - line));

			if (!newline)
				break;
			*newline = '\0';
			if (add_line(reader, line) < 0)
				return -ENOMEM;
			line = newline + 1;
		}
		n_kept = (size_t)(end - line);
		memmove(text, line, n_kept);
	}
}

static enum landmark_kind landmark_named(const char *name)
{
	static const struct {
		const char *name;
		enum landmark_kind kind;
	} functions[] = {
		{ "handle_softirqs", LANDMARK_SOFTIRQ },
		{ "__do_softirq", LANDMARK_SOFTIRQ }, /* older kernels have only this */
		{ "fred_extint", LANDMARK_HARDIRQ },  /* x86's FRED has no entry code for each interrupt */
		{ "el1h_64_irq", LANDMARK_HARDIRQ },  /* arm64's entry code is in another section */
		{ "el1_irq", LANDMARK_HARDIRQ },      /* the same in Linux 5.10 */
		{ "ret_from_fork", LANDMARK_TASK },   /* a kernel thread's outermost frame */
		{ "do_exit", LANDMARK_TASK },         /* a thread has no user registers in there */
	};

	ARRAY_FOREACH(function, functions) {
		const char *rest = *name == *function->name ? startswith(name, function->name) : NULL;

		/* Compilers make parts and copies, such as NAME.cold and NAME.isra.0. */
		if (rest && (*rest == '\0' || *rest == '.'))
			return function->kind;
	}
	return LANDMARK_NONE;
}

static void add_landmark(struct landmarks *landmarks, enum landmark_kind kind, uint64_t start, uint64_t end)
{
	if (kind == LANDMARK_NONE || start >= end)
		return;
	ARRAY_FOREACH(landmark, landmarks->all)
		if (landmark->kind == LANDMARK_NONE) {
			*landmark = (struct landmark){ { start, end }, kind };
			return;
		}
}

int symtab_read_kallsyms(struct symtab *symtab, int fd, uint64_t kernel_text)
{
	struct symbol_vec *symbols = &symtab->symbols;
	struct reader reader = { .symtab = symtab };
	int r = read_lines(&reader, fd);
	uint64_t shift = kernel_text ? kernel_text - reader.text_address : 0;
	size_t next = 0, n_kept = 0;

	if (r < 0)
		return r;
	/* All addresses are hidden. */
	if (symbols->n == 0)
		return -EPERM;
	r = VEC_SORT_BY_KEY(symbols);
	if (r < 0)
		return r;
	add_landmark(&symtab->summary.landmarks, LANDMARK_HARDIRQ, reader.interrupt_entries.start + shift,
		     reader.interrupt_entries.end + shift);
	VEC_FOREACH(symbol, symbols) {
		struct symbol function = *symbol;

		while (next < symbols->n && symbols->items[next].start <= symbol->start)
			next++;
		/* On another boot, modules were somewhere else again. */
		if (next == symbols->n || symbols->items[next].size != symbol->size ||
		    !symtab->names.items[symbol->name] || (shift != 0 && symbol->size != 0))
			continue;
		function.size = (uint32_t)MIN(symbols->items[next].start - symbol->start, FUNCTION_SIZE_MAX);
		function.start += shift;
		if (function.size == FUNCTION_SIZE_MAX)
			continue;
		if (symbol->size == 0)
			add_landmark(&symtab->summary.landmarks, landmark_named(symtab->names.items + symbol->name),
				     function.start, function.start + function.size);
		symbols->items[n_kept++] = function;
	}
	symbols->n = n_kept;
	symtab->summary.kernel_core = (struct address_range){ reader.text_address + shift, reader.text_end + shift };
	return symtab_finish(symtab);
}
