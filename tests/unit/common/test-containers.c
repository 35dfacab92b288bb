#include "common/cursor.h"
#include "common/sort.h"
#include "common/strtab.h"
#include "tests/unit/support/test.h"

static void hash_agrees_with_an_array_under_random_operations(void **state)
{
	_cleanup_(index_hash_done) struct index_hash hash = {};
	unsigned short seed[3] = { 1 };
	uint32_t model[700] = {}, n_present = 0, n_visited = 0;

	for (uint32_t step = 1; step < 200000; step++) {
		uint32_t key = random_below(seed, ARRAY_SIZE(model));
		const uint32_t *found = index_hash_get(&hash, key);

		assert_int_equal(found ? *found : 0, model[key]);
		n_present -= model[key] != 0;
		model[key] = random_below(seed, 100) < (step / 20000 % 2 ? 20 : 80) ? step : 0;
		n_present += model[key] != 0;
		if (model[key])
			assert_ok(index_hash_put(&hash, key, step));
		else
			index_hash_remove(&hash, key);
		assert_int_equal(hash.n, n_present);
	}
	HASH_FOREACH(slot, &hash) {
		assert_int_equal(slot->value, model[slot->key]);
		n_visited++;
	}
	assert_int_equal(n_visited, n_present);
}

static void vec_agrees_with_an_array_under_random_splices(void **state)
{
	_cleanup_(u32_vec_done) struct u32_vec vec = {};
	unsigned short seed[3] = { 2 };
	uint32_t model[4096] = {}, next[4096] = {}, n = 0;

	for (uint32_t step = 0; step < 5000; step++) {
		uint32_t index = random_below(seed, n + 1), n_removed = random_below(seed, MIN(n - index, 3) + 1);
		uint32_t added[] = { step, step + 1, step + 2 }, n_added = n < 4000 ? random_below(seed, 4) : 0,
			 n_next = 0;

		for (uint32_t i = 0; i <= n; i++) {
			for (uint32_t k = 0; i == index && k < MIN(n_added, ARRAY_SIZE(added)); k++)
				next[n_next++] = added[k];
			if (i < n && (i < index || i >= index + n_removed))
				next[n_next++] = model[i];
		}
		n = n_next;
		memcpy(model, next, n * sizeof(*model));
		assert_ok(u32_vec_splice(&vec, index, n_removed, added, n_added));
		assert_int_equal(vec.n, n);
		assert_memory_equal(vec.items, model, n * sizeof(*model));
	}
}

static void vec_survives_a_size_that_overflows(void **state)
{
	_cleanup_(u64_vec_done) struct u64_vec vec = {};

	assert_ok(u64_vec_push(&vec, 7));
	assert_int_equal(u64_vec_reserve(&vec, SIZE_MAX), -ENOMEM);
	assert_int_equal(vec.items[0], 7);
}

static void sorting_by_key_is_stable(void **state)
{
	unsigned short seed[3] = { 4 };
	uint64_t items[3000][2];

	for (size_t i = 0; i < ARRAY_SIZE(items); i++) {
		items[i][0] = (uint64_t)random_below(seed, 40) << random_below(seed, 59);
		items[i][1] = i;
	}
	assert_ok(sort_by_key(items, ARRAY_SIZE(items), sizeof(items[0])));
	for (size_t i = 1; i < ARRAY_SIZE(items); i++)
		assert_true(items[i - 1][0] < items[i][0] ||
			    (items[i - 1][0] == items[i][0] && items[i - 1][1] < items[i][1]));
}

static void strtab_gives_equal_strings_one_id(void **state)
{
	_cleanup_(strtab_done) struct strtab strtab = {};
	uint32_t first, second, again, empty;

	assert_ok(strtab_add(&strtab, "main", &first));
	assert_ok(strtab_add(&strtab, "mai", &second));
	assert_ok(strtab_add(&strtab, "main", &again));
	assert_ok(strtab_add(&strtab, "", &empty));
	assert_int_equal(first, again);
	assert_int_equal(empty, 0);
	assert_string_equal(strtab_get(&strtab, second), "mai");
	assert_int_equal(strtab_count(&strtab), 3);
}

static void cursor_remembers_a_read_past_the_end(void **state)
{
	struct cursor cursor = cursor_over("\1\0\0\0\2\3", 6);

	assert_int_equal(cursor_u32(&cursor), 1);
	assert_int_equal(cursor_u32(&cursor), 0);
	assert_int_equal(cursor_u8(&cursor), 0);
	assert_true(cursor.failed);
}

static void cursor_refuses_overflow_and_unterminated_strings(void **state)
{
	struct cursor array = cursor_over("12345678", 8), text = cursor_over("abc", 3);

	assert_true(cursor_take_array(&array, (UINT64_C(1) << 61) + 1, 8).failed);
	assert_string_equal(cursor_string(&text), "");
	assert_true(text.failed);
}

RUN_TESTS(TEST(hash_agrees_with_an_array_under_random_operations), TEST(vec_agrees_with_an_array_under_random_splices),
	  TEST(vec_survives_a_size_that_overflows), TEST(sorting_by_key_is_stable),
	  TEST(strtab_gives_equal_strings_one_id), TEST(cursor_remembers_a_read_past_the_end),
	  TEST(cursor_refuses_overflow_and_unterminated_strings));
