/* command-line: a process's arguments -> the text that history keeps and answers show.
 * Arguments often hold secrets, which are visible in /proc for a moment but would be in history for a week, and in
 * every dump that is attached to a ticket. They are found by the names before them and by their shape. */
#pragma once

#include "common/cursor.h"

/* What stands for a secret, whatever its length. */
#define COMMAND_LINE_MASK "***"

enum command_lines {
	COMMAND_LINES_MASKED,
	COMMAND_LINES_FULL,
	COMMAND_LINES_NONE,
};

/* `arguments` are separated by NULs as in /proc, or by spaces as in an earlier result. The result has spaces, and is
 * the caller's to free. NULL without memory. */
char *command_line_format(struct cursor arguments, enum command_lines policy);

/* For a text that was formatted under a policy that may have been more lenient. It may be NULL. */
static inline char *command_line_reformat(const char *text, enum command_lines policy)
{
	return command_line_format(text ? cursor_over(text, strlen(text)) : (struct cursor){}, policy);
}
