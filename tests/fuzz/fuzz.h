/* fuzz: what the targets share. Each defines the first two functions, and libFuzzer has main().
 * "fuzz-NAME --seeds DIRECTORY [FILE]..." writes the target's seeds, and fails if one is not a valid input any more. */
#pragma once

#include "common/cursor.h"
#include "common/log.h"
#include "common/vec.h"

/* True if the parser made sense of the input. */
bool fuzz_input(struct cursor input);

/* `files` ends with NULL, and has what meson.build or run.py made for this target. */
void fuzz_make_seeds(char **files);

/* What every clock of profd's reads, so that an input takes the same path each time. The wall clock is ahead of it. */
extern uint64_t fuzz_now_ns;
extern uint64_t fuzz_wall_offset_ns;

/* Unlike assert(), it is there in every build. */
#define expect(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* An input's first byte chooses among the parsers of its target. */
typedef bool (*fuzz_parser)(struct cursor input);

#define FUZZ_CHOOSE(input, parsers) ((parsers)[cursor_u8(&(input)) % ARRAY_SIZE(parsers)](input))

/* Parts end in a word rather than begin with a length, so that a mutation can make one longer. */
#define PART_END "<part>"

/* The bytes before the next `end`, or else all that is left. */
struct cursor take_until(struct cursor *input, const char *end);

/* With nothing to spare behind it, so that ASan sees a read beyond the end. */
void *copy_of(struct cursor bytes);

/* Likewise, up to the first zero. */
char *text_of(struct cursor bytes);

/* The same descriptor each time, with these contents. */
int file_of(struct cursor bytes);

/* Valid UTF-8 without control characters, judged without the C library. */
bool is_safe_to_show(const char *text);

/* A seed is put together piece by piece, and then saved. */
void seed_put(const void *bytes, size_t size);
void seed_put_text(const char *text);
void seed_put_file(const char *path);
void seed_replace(size_t offset, const void *bytes, size_t size);
size_t seed_size(void);
void seed_save(void);

#define SEED_PUT(type, ...) seed_put(&(type){ __VA_ARGS__ }, sizeof(type))

/* A seed for each text, up to NULL. */
void seed_texts(uint8_t parser, const char *const *texts);

#define SEED_TEXTS(parser, ...) seed_texts(parser, (const char *const[]){ __VA_ARGS__, NULL })

#define BYTES_OF(vec) cursor_over((vec).items, (vec).n * sizeof(*(vec).items))
