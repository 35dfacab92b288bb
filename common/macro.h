/* macro: scope-bound cleanup and the few one-liners that every file wants. */
#pragma once

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _printf_(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ARRAY_FOREACH(item, array) for (typeof(&(array)[0]) item = (array); item < (array) + ARRAY_SIZE(array); item++)

/* For qsort(): negative, zero or positive, with no subtraction to overflow. */
#define CMP(a, b) (((a) > (b)) - ((a) < (b)))

/* Unlike the C library's, these evaluate each argument once. */
#undef MIN
#undef MAX
#define MIN(a, b) PICK(a, <, b, __COUNTER__)
#define MAX(a, b) PICK(a, >, b, __COUNTER__)
#define PICK(a, comparison, b, serial) PICK_(a, comparison, b, serial)
#define PICK_(a, comparison, b, serial)                                                                                \
	({                                                                                                             \
		typeof((a) + (b)) a_##serial = (a), b_##serial = (b);                                                  \
		a_##serial comparison b_##serial ? a_##serial : b_##serial;                                            \
	})

/* A function of a library from dlopen(), with the type that its header gives it. */
#define SYMBOL(library, name) ((typeof(&(name)))dlsym(library, #name))

#define STRINGIFY(macro) STRINGIFY_(macro)
#define STRINGIFY_(text) #text

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#define TAKE(variable, empty)                                                                                          \
	({                                                                                                             \
		typeof(variable) taken_ = (variable);                                                                  \
		(variable) = (empty);                                                                                  \
		taken_;                                                                                                \
	})
#define TAKE_PTR(variable) TAKE(variable, NULL)
#define TAKE_FD(variable) TAKE(variable, -1)

/* Defines function##p, for use with _cleanup_(). */
#define DEFINE_CLEANUP(type, function)                                                                                 \
	static inline void function##p(type *pointer)                                                                  \
	{                                                                                                              \
		if (*pointer)                                                                                          \
			function(*pointer);                                                                            \
	}

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline void closep(int *fd)
{
	if (*fd >= 0)
		close(TAKE_FD(*fd));
}

DEFINE_CLEANUP(DIR *, closedir);
DEFINE_CLEANUP(FILE *, fclose);

#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows the prefix, or NULL. */
static inline const char *startswith(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool endswith(const char *text, const char *suffix)
{
	size_t text_length = strlen(text), suffix_length = strlen(suffix);

	return text_length >= suffix_length && streq(text + text_length - suffix_length, suffix);
}

/* Copies into an array, cutting to fit. The rest is zeroed, so the array can be part of a hash key. */
#define STRING_SET(array, text) string_set(array, sizeof(array), text)

void string_set(char *array, size_t size, const char *text);

/* -errno for a call that has failed; never 0, even if the callee forgot to set errno. */
static inline int negative_errno(void)
{
	return errno > 0 ? -errno : -EIO;
}
