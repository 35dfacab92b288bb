#include "daemon/machine/map-backlog.h"

#include <stdalign.h>

#define SLAB_SIZE (64 * KIB)

struct backlog_slab {
	size_t n_refs, n_used;
	alignas(struct backlog_entry) char bytes[SLAB_SIZE];
};

void backlog_slab_unref(struct backlog_slab *slab)
{
	if (slab && --slab->n_refs == 0)
		free(slab);
}

void map_backlog_done(struct map_backlog *backlog)
{
	backlog_slab_unref(TAKE(*backlog, (struct map_backlog){}).slab);
}

static bool make_room(struct backlog_slab **current, size_t size)
{
	struct backlog_slab *slab;

	if (*current && size <= SLAB_SIZE - (*current)->n_used)
		return true;
	slab = size <= SLAB_SIZE ? malloc(sizeof(*slab)) : NULL;
	if (!slab)
		return false;
	slab->n_refs = 1;
	slab->n_used = 0;
	backlog_slab_unref(TAKE(*current, slab));
	return true;
}

bool map_backlog_add(struct map_backlog *backlog, struct backlog_slab **current, const struct record *record)
{
	size_t path_size = strlen(record->map.path) + 1;
	size_t size = sizeof(struct backlog_entry) + roundup(path_size, alignof(struct backlog_entry));
	struct backlog_entry *entry;

	if (!make_room(current, size) || (backlog->slab && backlog->slab != *current))
		return false;
	entry = (struct backlog_entry *)((*current)->bytes + (*current)->n_used);
	(*current)->n_used += size;
	*entry = (struct backlog_entry){ .time_ns = record->time_ns, .map = record->map };
	entry->map.path = memcpy(entry + 1, record->map.path, path_size);
	if (!backlog->slab) {
		backlog->slab = *current;
		backlog->slab->n_refs++;
	}
	if (backlog->last)
		backlog->last->next = entry;
	else
		backlog->first = entry;
	backlog->last = entry;
	return true;
}
