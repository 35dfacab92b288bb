#include "common/log.h"

#include <limits.h>
#include <stdarg.h>

#include "common/io.h"
#include "common/text.h"

#define MESSAGE_SIZE 1024

/* Not through stdio: a thread that is stuck here would hold the lock on stderr, which exit() takes. */
static void write_to_stderr(int priority, const char *message)
{
	char line[NAME_MAX + TEXT_ESCAPED_SIZE(MESSAGE_SIZE) + sizeof(": \n")];

	snprintf(line, sizeof(line), "%.*s: %s\n", NAME_MAX, program_invocation_short_name, message);
	(void)write_all(STDERR_FILENO, line, strlen(line));
}

static log_sink current_sink = write_to_stderr;
static __thread struct log_book *current_book;

void log_set_sink(log_sink sink)
{
	current_sink = sink ?: write_to_stderr;
}

log_sink log_get_sink(void)
{
	return current_sink;
}

void log_message(int priority, int error, const char *format, ...)
{
	char message[MESSAGE_SIZE], printable[TEXT_ESCAPED_SIZE(sizeof(message))], *kept = NULL;
	va_list arguments;

	errno = abs(error);
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	text_escape(message, printable);
	if (current_book && log_line_vec_reserve(&current_book->lines, 1) == 0)
		kept = strdup(printable);
	if (kept)
		log_line_vec_push(&current_book->lines, (struct log_line){ priority, kept });
	else
		current_sink(priority, printable);
}

void log_divert(struct log_book *book)
{
	current_book = book;
}

static bool has_line(const struct log_book *book, const char *text)
{
	VEC_FOREACH(line, &book->lines)
		if (streq(line->text, text))
			return true;
	return false;
}

void log_book_tell(const struct log_book *book, const struct log_book *known)
{
	VEC_FOREACH(line, &book->lines)
		if (!known || !has_line(known, line->text))
			current_sink(line->priority, line->text);
}

void log_book_truncate(struct log_book *book, size_t n_lines)
{
	while (book->lines.n > n_lines)
		free(book->lines.items[--book->lines.n].text);
}

void log_book_done(struct log_book *book)
{
	log_book_truncate(book, 0);
	log_line_vec_done(&book->lines);
}

void complaint_set(struct complaint *complaint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint->text, sizeof(complaint->text), format, arguments);
	va_end(arguments);
}
