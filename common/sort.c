#include "common/sort.h"

#define DIGIT_BITS 8
#define N_DIGITS (1 << DIGIT_BITS)

static uint64_t key_of(const uint64_t *items, size_t index, size_t n_words)
{
	return items[index * n_words];
}

static void sort_by_digit(const uint64_t *from, uint64_t *to, size_t n, size_t n_words, unsigned shift)
{
	size_t next[N_DIGITS] = {}, total = 0;

	for (size_t i = 0; i < n; i++)
		next[key_of(from, i, n_words) >> shift & (N_DIGITS - 1)]++;
	/* Each digit's count becomes the place where its items begin. */
	ARRAY_FOREACH(place, next) {
		size_t count = *place;

		*place = total;
		total += count;
	}
	for (size_t i = 0; i < n; i++) {
		uint64_t *place = to + next[key_of(from, i, n_words) >> shift & (N_DIGITS - 1)]++ * n_words;

		for (size_t word = 0; word < n_words; word++)
			place[word] = from[i * n_words + word];
	}
}

/* A radix sort, over only the digits in which the keys differ. */
int sort_by_key(void *items, size_t n, size_t item_size)
{
	size_t n_words = item_size / sizeof(uint64_t);
	_cleanup_free_ uint64_t *scratch = NULL;
	uint64_t differing = 0, *from = items, *to;
	bool is_sorted = true;

	assert(item_size % sizeof(uint64_t) == 0);
	for (size_t i = 1; i < n; i++) {
		differing |= key_of(from, i, n_words) ^ key_of(from, 0, n_words);
		is_sorted &= key_of(from, i - 1, n_words) <= key_of(from, i, n_words);
	}
	if (is_sorted)
		return 0;
	to = scratch = malloc(n * item_size);
	if (!scratch)
		return -ENOMEM;

	for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS)
		if (differing >> shift & (N_DIGITS - 1)) {
			sort_by_digit(from, to, n, n_words, shift);
			to = TAKE(from, to);
		}
	if (from != items)
		memcpy(items, from, n * item_size);
	return 0;
}
