/* vec: a typed, growable array that holds its values inline and survives a failed allocation.
 * A zeroed vector is empty. Growing it moves the items. */
#pragma once

#include "common/macro.h"

/* Makes room for `wanted` items. `items_pointer` is the address of the array's pointer. */
int vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size);
void vec_fit(void *items_pointer, size_t *capacity, size_t n, size_t item_size);

#define VEC_FOREACH(item, vec)                                                                                         \
	for (typeof(*(vec)->items) *item = (vec)->items; item && item < (vec)->items + (vec)->n; item++)

#define VEC_LAST(vec) ((vec)->items[(vec)->n - 1])

/* Binary search: the index of the first item for which `holds` is false, given that it is true only of a
 * leading run. */
#define VEC_PARTITION(item, vec, holds)                                                                                \
	({                                                                                                             \
		size_t low_ = 0, high_ = (vec)->n;                                                                     \
		while (low_ < high_) {                                                                                 \
			size_t middle_ = low_ + (high_ - low_) / 2;                                                    \
			typeof((vec)->items) item = &(vec)->items[middle_];                                            \
			if (holds)                                                                                     \
				low_ = middle_ + 1;                                                                    \
			else                                                                                           \
				high_ = middle_;                                                                       \
		}                                                                                                      \
		low_;                                                                                                  \
	})

#define DEFINE_VEC(name, type)                                                                                         \
	struct name {                                                                                                  \
		type *items;                                                                                           \
		size_t n, capacity;                                                                                    \
	};                                                                                                             \
	/* After this, pushing `extra` items cannot fail. */                                                           \
	static inline __attribute__((unused)) int name##_reserve(struct name *vec, size_t extra)                       \
	{                                                                                                              \
		if (extra <= vec->capacity - vec->n && (vec->items || extra == 0))                                     \
			return 0;                                                                                      \
		return vec_grow(&vec->items, &vec->capacity, vec->n + extra, sizeof(type));                            \
	}                                                                                                              \
	static inline __attribute__((unused)) int name##_push(struct name *vec, type item)                             \
	{                                                                                                              \
		if (name##_reserve(vec, 1) < 0)                                                                        \
			return -ENOMEM;                                                                                \
		vec->items[vec->n++] = item;                                                                           \
		return 0;                                                                                              \
	}                                                                                                              \
	/* Replaces `n_removed` items at `index` by `n_added` others. */                                               \
	static inline __attribute__((unused)) int name##_splice(struct name *vec, size_t index, size_t n_removed,      \
								type const *added, size_t n_added)                     \
	{                                                                                                              \
		size_t n_after = vec->n - index - n_removed;                                                           \
		if (n_added > n_removed && name##_reserve(vec, n_added - n_removed) < 0)                               \
			return -ENOMEM;                                                                                \
		if (n_after > 0)                                                                                       \
			memmove(vec->items + index + n_added, vec->items + index + n_removed, n_after * sizeof(type)); \
		if (n_added > 0)                                                                                       \
			memcpy(vec->items + index, added, n_added * sizeof(type));                                     \
		vec->n = index + n_added + n_after;                                                                    \
		return 0;                                                                                              \
	}                                                                                                              \
	static inline __attribute__((unused)) int name##_append(struct name *vec, type const *added, size_t n_added)   \
	{                                                                                                              \
		return name##_splice(vec, vec->n, 0, added, n_added);                                                  \
	}                                                                                                              \
	/* Appends zeroed items until there are at least `n`. */                                                       \
	static inline __attribute__((unused)) int name##_extend_to(struct name *vec, size_t n)                         \
	{                                                                                                              \
		size_t n_added = n > vec->n ? n - vec->n : 0;                                                          \
		if (n_added == 0 && vec->items)                                                                        \
			return 0;                                                                                      \
		if (name##_reserve(vec, n_added ?: 1) < 0)                                                             \
			return -ENOMEM;                                                                                \
		memset(vec->items + vec->n, 0, n_added * sizeof(type));                                                \
		vec->n += n_added;                                                                                     \
		return 0;                                                                                              \
	}                                                                                                              \
	static inline                                                                                                  \
		__attribute__((unused)) void name##_sort(struct name *vec, int (*compare)(const void *, const void *)) \
	{                                                                                                              \
		if (vec->n > 1)                                                                                        \
			qsort(vec->items, vec->n, sizeof(type), compare);                                              \
	}                                                                                                              \
	/* Gives back unused capacity. */                                                                              \
	static inline __attribute__((unused)) void name##_fit(struct name *vec)                                        \
	{                                                                                                              \
		vec_fit(&vec->items, &vec->capacity, vec->n, sizeof(type));                                            \
	}                                                                                                              \
	static inline __attribute__((unused)) size_t name##_bytes(const struct name *vec)                              \
	{                                                                                                              \
		return vec->capacity * sizeof(type);                                                                   \
	}                                                                                                              \
	static inline __attribute__((unused)) void name##_done(struct name *vec)                                       \
	{                                                                                                              \
		free(vec->items);                                                                                      \
		*vec = (struct name){};                                                                                \
	}                                                                                                              \
	struct name

DEFINE_VEC(byte_vec, char);
DEFINE_VEC(u32_vec, uint32_t);
DEFINE_VEC(u64_vec, uint64_t);
