#include "common/hash.h"

#include <sys/random.h>

#define CAPACITY_MAX (UINT32_C(1) << 31)

uint64_t hash_seed;

__attribute__((constructor)) static void choose_seed(void)
{
	/* GRND_INSECURE never blocks, so the daemon can start early in the boot. */
	if (getrandom(&hash_seed, sizeof(hash_seed), GRND_INSECURE) != sizeof(hash_seed))
		abort();
}

struct digest digest_of(const void *data, size_t size)
{
	XXH128_hash_t hash = XXH3_128bits_withSeed(data, size, hash_seed);

	return (struct digest){ hash.low64, hash.high64 };
}

struct digest digest_extend(struct digest digest, const void *data, size_t size)
{
	struct digest both[2] = { digest, digest_of(data, size) };

	return digest_of(both, sizeof(both));
}

static uint32_t *slot_at(const struct hash_table *table, size_t slot_size, uint32_t index)
{
	return (uint32_t *)((char *)table->slots + (index & (table->capacity - 1)) * slot_size);
}

static uint32_t *first_empty_slot(const struct hash_table *table, size_t slot_size, uint32_t hash)
{
	while (*slot_at(table, slot_size, hash) != 0)
		hash++;
	return slot_at(table, slot_size, hash);
}

static int grow(struct hash_table *table, size_t slot_size)
{
	struct hash_table grown = { .n = table->n, .capacity = table->capacity ? 2 * table->capacity : 4 };

	if (table->capacity >= CAPACITY_MAX)
		return -ENOMEM;
	grown.slots = calloc(grown.capacity, slot_size);
	if (!grown.slots)
		return -ENOMEM;

	for (uint32_t i = 0; i < table->capacity; i++) {
		const uint32_t *slot = slot_at(table, slot_size, i);

		if (*slot != 0)
			memcpy(first_empty_slot(&grown, slot_size, *slot), slot, slot_size);
	}
	free(table->slots);
	*table = grown;
	return 0;
}

void *hash_table_claim(struct hash_table *table, size_t slot_size, uint32_t hash)
{
	uint32_t *slot;

	if (table->n >= table->capacity / 4 * 3 && grow(table, slot_size) < 0)
		return NULL;
	slot = first_empty_slot(table, slot_size, hash);
	*slot = hash;
	table->n++;
	return slot;
}

/* Moves later slots of the same run back into the hole, so that lookups need no tombstones. */
void hash_table_release(struct hash_table *table, size_t slot_size, void *slot)
{
	uint32_t mask = table->capacity - 1;
	uint32_t hole = (uint32_t)((size_t)((char *)slot - (char *)table->slots) / slot_size);

	for (uint32_t i = hole + 1; *slot_at(table, slot_size, i) != 0; i++) {
		const uint32_t *candidate = slot_at(table, slot_size, i);

		if (((i - *candidate) & mask) >= ((i - hole) & mask)) {
			memcpy(slot_at(table, slot_size, hole), candidate, slot_size);
			hole = i;
		}
	}
	memset(slot_at(table, slot_size, hole), 0, slot_size);
	table->n--;
}
