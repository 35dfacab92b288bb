#include "daemon/machine/maps.h"

#include "common/clock.h"

/* The kernel's own default limit, vm.max_map_count. Ours could exceed it, since we never hear of an unmapping. */
#define MAPS_MAX 65530

struct maps *maps_share(struct maps *maps)
{
	if (maps)
		maps->n_refs++;
	return maps;
}

static void drop_first(struct map_vec *vec, size_t n)
{
	for (size_t i = 0; i < n; i++)
		mapping_unref(vec->items[i].mapping);
	map_vec_splice(vec, 0, n, NULL, 0);
}

void maps_unref(struct maps *maps)
{
	if (!maps || --maps->n_refs > 0)
		return;
	drop_first(&maps->live, maps->live.n);
	drop_first(&maps->ended, maps->ended.n);
	map_vec_done(&maps->live);
	map_vec_done(&maps->ended);
	free(maps);
}

static int copy_maps(struct map_vec *to, const struct map_vec *from)
{
	if (map_vec_append(to, from->items, from->n) < 0)
		return -ENOMEM;
	VEC_FOREACH(map, to)
		mapping_ref(map->mapping);
	return 0;
}

static int make_private(struct maps **maps)
{
	struct maps *shared = *maps, *copy;

	if (shared && shared->n_refs == 1)
		return 0;
	copy = calloc(1, sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	copy->n_refs = 1;
	if (shared && (copy_maps(&copy->live, &shared->live) < 0 || copy_maps(&copy->ended, &shared->ended) < 0)) {
		maps_unref(copy);
		return -ENOMEM;
	}
	maps_unref(shared);
	*maps = copy;
	return 0;
}

static size_t first_ending_after(const struct maps *maps, uint64_t address)
{
	return VEC_PARTITION(map, &maps->live, map->end <= address);
}

/* The part of `map` in [start, end), with a reference of its own. */
static struct map slice(const struct map *map, uint64_t start, uint64_t end)
{
	struct map part = *map;

	part.start = MAX(start, map->start);
	part.end = MIN(end, map->end);
	part.file_offset += part.start - map->start;
	mapping_ref(part.mapping);
	return part;
}

int maps_add(struct maps **owner, struct map map)
{
	struct map replacements[3];
	size_t first, last, n_replacements = 0;
	struct maps *maps;

	if (make_private(owner) < 0)
		return -ENOMEM;
	maps = *owner;
	first = first_ending_after(maps, map.start);
	last = VEC_PARTITION(other, &maps->live, other->start < map.end);
	if (maps->ended.n >= MAPS_MAX)
		drop_first(&maps->ended, MAPS_MAX / 2);
	if (map_vec_reserve(&maps->live, 2) < 0 || map_vec_reserve(&maps->ended, last - first) < 0)
		return -ENOMEM;

	map.end_ns = FOREVER_NS;
	if (first < last && maps->live.items[first].start < map.start)
		replacements[n_replacements++] = slice(&maps->live.items[first], 0, map.start);
	if (maps->live.n < MAPS_MAX)
		replacements[n_replacements++] = slice(&map, map.start, map.end);
	if (first < last && maps->live.items[last - 1].end > map.end && maps->live.n < 2 * MAPS_MAX)
		replacements[n_replacements++] = slice(&maps->live.items[last - 1], map.end, UINT64_MAX);

	for (size_t i = first; i < last; i++) {
		struct map covered = slice(&maps->live.items[i], map.start, map.end);

		covered.end_ns = map.begin_ns;
		map_vec_push(&maps->ended, covered);
		mapping_unref(maps->live.items[i].mapping);
	}
	return map_vec_splice(&maps->live, first, last - first, replacements, n_replacements);
}

int maps_fill(struct maps **owner, struct map map)
{
	int r = make_private(owner);

	while (r == 0 && map.start < map.end) {
		const struct map_vec *live = &(*owner)->live;
		size_t next = first_ending_after(*owner, map.start);
		uint64_t resume = next < live->n ? MIN(live->items[next].end, map.end) : map.end;
		struct map hole = map;

		if (next < live->n)
			hole.end = MIN(map.end, live->items[next].start);
		if (hole.start < hole.end)
			r = maps_add(owner, hole);
		map.file_offset += resume - map.start;
		map.start = resume;
	}
	return r;
}

static bool map_has(const struct map *map, uint64_t address, uint64_t time_ns)
{
	return address >= map->start && address < map->end && time_ns >= map->begin_ns && time_ns < map->end_ns;
}

const struct map *maps_find(const struct maps *maps, uint64_t address, uint64_t time_ns)
{
	size_t index;

	if (!maps)
		return NULL;
	index = first_ending_after(maps, address);
	if (index < maps->live.n && map_has(&maps->live.items[index], address, time_ns))
		return &maps->live.items[index];
	for (index = maps->ended.n; index > 0 && maps->ended.items[index - 1].end_ns > time_ns; index--)
		if (map_has(&maps->ended.items[index - 1], address, time_ns))
			return &maps->ended.items[index - 1];
	return NULL;
}

bool maps_expire(struct maps *maps, uint64_t horizon_ns)
{
	if (!maps)
		return false;
	drop_first(&maps->ended, VEC_PARTITION(map, &maps->ended, map->end_ns <= horizon_ns));
	if (maps->ended.n == 0)
		map_vec_done(&maps->ended);
	return maps->ended.n > 0;
}
