#include "common/vec.h"

static int resize(void *items_pointer, size_t *capacity, size_t new_capacity, size_t item_size)
{
	void *items;

	memcpy(&items, items_pointer, sizeof(items));
	items = reallocarray(items, new_capacity, item_size);
	if (!items)
		return -ENOMEM;
	memcpy(items_pointer, &items, sizeof(items));
	*capacity = new_capacity;
	return 0;
}

int vec_grow(void *items_pointer, size_t *capacity, size_t wanted, size_t item_size)
{
	/* Less than there already is means that the caller's sum has overflowed. */
	if (wanted <= *capacity)
		return -ENOMEM;
	return resize(items_pointer, capacity, MAX(wanted, *capacity + *capacity / 2 + 4), item_size);
}

void vec_fit(void *items_pointer, size_t *capacity, size_t n, size_t item_size)
{
	if (n > 0 && n < *capacity)
		(void)resize(items_pointer, capacity, n, item_size);
}
