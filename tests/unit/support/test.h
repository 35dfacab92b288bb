/* test: cmocka, and seeded randomness that is the same on every machine. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/log.h"
#include "common/text.h"

/* The sanitizers make a long test five times as long, and need only its first rounds. */
#ifdef __SANITIZE_ADDRESS__
#define FEWER_IF_SANITIZED(all, fewer) (fewer)
#else
#define FEWER_IF_SANITIZED(all, fewer) (all)
#endif

#define TEST(name) cmocka_unit_test(name)

#define RUN_TESTS(...)                                                                                                 \
	int main(void)                                                                                                 \
	{                                                                                                              \
		const struct CMUnitTest tests[] = { __VA_ARGS__ };                                                     \
		text_setup();                                                                                          \
		return cmocka_run_group_tests(tests, NULL, NULL);                                                      \
	}                                                                                                              \
	struct CMUnitTest

#define assert_ok(expression) assert_int_equal(expression, 0)

#define assert_contains(text, part)                                                                                    \
	do {                                                                                                           \
		const char *text_ = (text);                                                                            \
		if (!strstr(text_, part))                                                                              \
			assert_string_equal(text_, part);                                                              \
	} while (0)

/* For a pointer that the test goes on to use. */
#define must(pointer)                                                                                                  \
	({                                                                                                             \
		typeof(pointer) pointer_ = (pointer);                                                                  \
		assert_non_null(pointer_);                                                                             \
		assert(pointer_);                                                                                      \
		pointer_;                                                                                              \
	})

static inline uint32_t random_below(unsigned short seed[3], uint32_t limit)
{
	return (uint32_t)nrand48(seed) % limit;
}

/* For a fingerprint of values in order. */
static inline uint64_t mix(uint64_t sum, uint64_t value)
{
	return sum * 1000003 + value;
}

static char captured_log[8192] __attribute__((unused));

static inline void append_to_captured_log(int priority, const char *message)
{
	size_t used = strlen(captured_log);

	snprintf(captured_log + used, sizeof(captured_log) - used, "%s\n", message);
}

static inline void capture_log(void)
{
	*captured_log = '\0';
	log_set_sink(append_to_captured_log);
}
