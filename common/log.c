#include "common/log.h"

#include <stdarg.h>

#include "common/text.h"

static void write_to_stderr(int priority, const char *message)
{
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
}

static log_sink current_sink = write_to_stderr;

void log_set_sink(log_sink sink)
{
	current_sink = sink ?: write_to_stderr;
}

void log_message(int priority, int error, const char *format, ...)
{
	char message[1024], printable[TEXT_ESCAPED_SIZE(sizeof(message))];
	va_list arguments;

	errno = abs(error);
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	text_escape(message, printable);
	current_sink(priority, printable);
}

void complaint_set(struct complaint *complaint, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint->text, sizeof(complaint->text), format, arguments);
	va_end(arguments);
}
