/* log: messages for people. They go to stderr unless a sink is set, with control characters escaped, since many quote
 * names that other users chose. */
#pragma once

#include <syslog.h>

#include "common/vec.h"

#define EXIT_USAGE 2

typedef void (*log_sink)(int priority, const char *message);

/* NULL is stderr. */
void log_set_sink(log_sink sink);
log_sink log_get_sink(void);

/* %m expands to `error`, which may have either sign. */
void log_message(int priority, int error, const char *format, ...) _printf_(3, 4);

/* Never 0, so that a caller's failure cannot turn into a success. */
static inline int log_negated(int error)
{
	if (error > 0)
		return -error;
	return error < 0 ? error : -EIO;
}

/* These yield -abs(error), so that a caller can log and return in one statement. */
#define log_full_errno(priority, error, ...)                                                                           \
	({                                                                                                             \
		int error_ = (error);                                                                                  \
		log_message(priority, error_, __VA_ARGS__);                                                            \
		log_negated(error_);                                                                                   \
	})
#define log_error_errno(error, ...) log_full_errno(LOG_ERR, error, __VA_ARGS__)
#define log_oom() log_error_errno(ENOMEM, "Out of memory.")

#define log_error(...) log_message(LOG_ERR, 0, __VA_ARGS__)
#define log_warning(...) log_message(LOG_WARNING, 0, __VA_ARGS__)
#define log_notice(...) log_message(LOG_NOTICE, 0, __VA_ARGS__)
#define log_info(...) log_message(LOG_INFO, 0, __VA_ARGS__)

/* Messages that are kept, for a caller that decides later who hears of them. A zeroed book is empty. */
struct log_line {
	int priority;
	char *text; /* escaped */
};

DEFINE_VEC(log_line_vec, struct log_line);

struct log_book {
	struct log_line_vec lines;
};

/* This thread's messages go only into the book, until a call with NULL. */
void log_divert(struct log_book *book);

/* Logs the lines that are not in `known`, which may be NULL. */
void log_book_tell(const struct log_book *book, const struct log_book *known);

void log_book_truncate(struct log_book *book, size_t n_lines);
void log_book_done(struct log_book *book);

/* Why input was refused, for a caller that knows where the input came from and who should hear of it. */
struct complaint {
	char text[1536];
};

void complaint_set(struct complaint *complaint, const char *format, ...) _printf_(2, 3);

#define complain(complaint, ...) (complaint_set(complaint, __VA_ARGS__), -EINVAL)
