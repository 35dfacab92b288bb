#include "daemon/catalog/pieces.h"

#include <assert.h>
#include <search.h>

#include "common/clock.h"

#define NAME_LENGTH_MAX 2048
#define GONE_MAX 1024

/* What the tree and the allocator add to a piece. */
#define PIECE_OVERHEAD 64

static size_t size_of(const struct piece *piece)
{
	return sizeof(*piece) + strlen(piece->name) + 1 + piece->n_rows * sizeof(struct derived_row) + PIECE_OVERHEAD;
}

/* They are not aligned. */
static const char *rows_of(const struct piece *piece)
{
	return piece->name + strlen(piece->name) + 1;
}

struct derived_rule piece_rule_at(const struct piece *piece, uint64_t address)
{
	struct derived_row rows[JIT_ROWS_MAX];
	struct derived_table table = { .base = piece->range.start, .rows = { .items = rows, .n = piece->n_rows } };

	if (piece->n_rows == 0)
		return (struct derived_rule){};
	memcpy(rows, rows_of(piece), piece->n_rows * sizeof(*rows));
	return derived_table_find(&table, address);
}

static void drop_oldest(struct pieces *pieces, size_t n)
{
	for (size_t i = 0; i < n; i++)
		free(pieces->gone.items[i]);
	piece_pointer_vec_splice(&pieces->gone, 0, n, NULL, 0);
}

void pieces_done(struct pieces *pieces)
{
	tdestroy(pieces->tree, free);
	drop_oldest(pieces, pieces->gone.n);
	piece_pointer_vec_done(&pieces->gone);
	*pieces = (struct pieces){};
}

static int compare_ranges(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

struct piece *pieces_overlapping(const struct pieces *pieces, struct address_range range)
{
	struct piece **node = range.start < range.end ? tfind(&range, &pieces->tree, compare_ranges) : NULL;

	return node ? *node : NULL;
}

struct piece *pieces_present_at(const struct pieces *pieces, uint64_t address)
{
	return pieces_overlapping(pieces, (struct address_range){ address, address + 1 });
}

/* NULL for an empty range, and without memory. */
static struct piece *insert(struct pieces *pieces, struct address_range range, const struct piece *like,
			    const char *name, const struct jit_rows *rows)
{
	size_t length = strnlen(name, NAME_LENGTH_MAX), n_rows = rows ? rows->n : 0;
	struct piece *piece;

	if (range.start >= range.end)
		return NULL;
	piece = malloc(sizeof(*piece) + length + 1 + n_rows * sizeof(*rows->items));
	if (!piece)
		return NULL;
	*piece = *like;
	piece->range = range;
	string_set(piece->name, length + 1, name);
	piece->n_rows = (uint8_t)n_rows;
	if (rows)
		memcpy(piece->name + length + 1, rows->items, n_rows * sizeof(*rows->items));
	if (!tsearch(piece, &pieces->tree, compare_ranges)) {
		free(piece);
		return NULL;
	}
	pieces->n_bytes += size_of(piece);
	if (pieces->hull.end == 0)
		pieces->hull = range;
	pieces->hull.start = MIN(pieces->hull.start, range.start);
	pieces->hull.end = MAX(pieces->hull.end, range.end);
	return piece;
}

/* The piece becomes the caller's. Copies of it keep what it had outside the hole. */
static void take_out(struct pieces *pieces, struct piece *piece, struct address_range hole)
{
	tdelete(piece, &pieces->tree, compare_ranges);
	pieces->n_bytes -= size_of(piece);
	insert(pieces, (struct address_range){ piece->range.start, hole.start }, piece, piece->name, NULL);
	insert(pieces, (struct address_range){ hole.end, piece->range.end }, piece, piece->name, NULL);
}

static void replace(struct pieces *pieces, struct piece *piece, const struct code_load *successor)
{
	take_out(pieces, piece, successor->range);
	piece->until_ns = successor->earliest_ns;
	if (pieces->gone.n == GONE_MAX)
		drop_oldest(pieces, GONE_MAX / 2);
	if (piece->since_ns >= piece->until_ns || piece_pointer_vec_push(&pieces->gone, piece) < 0)
		free(piece);
}

static uint32_t next_generation(struct pieces *pieces)
{
	pieces->last_generation = MAX(pieces->last_generation + 1, FIRST_GENERATION);
	return pieces->last_generation;
}

static bool is_repeated_by(const struct piece *piece, const struct code_load *announcement)
{
	const struct jit_rows *rows = announcement->rows;

	if (piece->is_forgotten || !announcement->name || piece->range.start != announcement->range.start ||
	    piece->range.end != announcement->range.end ||
	    strncmp(piece->name, announcement->name, NAME_LENGTH_MAX) != 0)
		return false;
	return piece->n_rows == (rows ? rows->n : 0) &&
	       (!rows || memcmp(rows_of(piece), rows->items, rows->n * sizeof(*rows->items)) == 0);
}

bool pieces_add(struct pieces *pieces, const struct code_load *announcement)
{
	struct piece *old = pieces_overlapping(pieces, announcement->range);
	struct piece added = { .until_ns = FOREVER_NS, .earliest_ns = announcement->earliest_ns };

	if (old && is_repeated_by(old, announcement))
		return false;
	if (old || announcement->earliest_ns == announcement->latest_ns)
		added.since_ns = announcement->latest_ns;
	for (; old; old = pieces_overlapping(pieces, announcement->range))
		replace(pieces, old, announcement);
	added.generation = next_generation(pieces);
	if (announcement->name)
		insert(pieces, announcement->range, &added, announcement->name, announcement->rows);
	return true;
}

struct piece *pieces_at(const struct pieces *pieces, uint64_t address, uint64_t time_ns)
{
	struct piece *present = pieces_present_at(pieces, address);

	if (present && time_ns >= present->since_ns)
		return present;
	VEC_FOREACH(gone, &pieces->gone)
		if (range_has((*gone)->range, address) && time_ns >= (*gone)->since_ns && time_ns < (*gone)->until_ns)
			return *gone;
	return NULL;
}

bool pieces_cover(const struct pieces *pieces, uint64_t address)
{
	if (!range_has(pieces->hull, address))
		return false;
	VEC_FOREACH(gone, &pieces->gone)
		if (range_has((*gone)->range, address))
			return true;
	return pieces_present_at(pieces, address);
}

void pieces_expire(struct pieces *pieces, uint64_t horizon_ns)
{
	size_t n_old = 0;

	while (n_old < pieces->gone.n && pieces->gone.items[n_old]->until_ns < horizon_ns)
		n_old++;
	drop_oldest(pieces, n_old);
}

struct descent {
	uint64_t address;
	const struct piece **lowest;
};

/* It matches nothing, so tfind() goes down to a leaf, and passes the lowest piece beyond the address last. */
static int note_if_beyond(const void *key, const void *node)
{
	const struct descent *descent = key;
	const struct piece *piece = node;

	if (piece->range.end <= descent->address)
		return 1;
	*descent->lowest = piece;
	return -1;
}

static struct piece *first_beyond(const struct pieces *pieces, uint64_t address)
{
	const struct piece *lowest = NULL;

	(void)tfind(&(struct descent){ address, &lowest }, &pieces->tree, note_if_beyond);
	return (struct piece *)lowest;
}

/* `before` is NULL unless the piece follows a forgotten one. Returns the one that stands for it from now on. */
static struct piece *forget(struct pieces *pieces, struct piece *piece, struct piece *before)
{
	struct piece *forgotten = before;

	take_out(pieces, piece, piece->range);
	pieces->has_forgotten = true;
	if (forgotten) {
		forgotten->range.end = piece->range.end;
		forgotten->since_ns = MAX(forgotten->since_ns, piece->since_ns);
		forgotten->generation = MAX(forgotten->generation, piece->generation);
	} else {
		piece->is_forgotten = true;
		piece->was_sampled = false;
		forgotten = insert(pieces, piece->range, piece, "", NULL);
	}
	free(piece);
	return forgotten;
}

void pieces_shrink(struct pieces *pieces, size_t max_bytes)
{
	/* The hand starts anywhere, so only its second lap is sure to have met every piece that was not sampled. */
	const unsigned lap_for_sampled = 2;
	struct piece *forgotten = NULL;
	unsigned lap = 0;

	while (pieces->n_bytes > max_bytes && lap <= lap_for_sampled) {
		struct piece *piece = first_beyond(pieces, pieces->hand);

		pieces->hand = piece ? piece->range.end : 0;
		if (!piece)
			lap++;
		if (!piece || (piece->was_sampled && lap < lap_for_sampled))
			forgotten = NULL;
		else
			forgotten = forget(pieces, piece, forgotten);
	}
	if (forgotten)
		pieces->hand = forgotten->range.start;
}

void pieces_restore(struct pieces *pieces, struct piece *forgotten, const struct piece *known)
{
	struct address_range range = { MAX(forgotten->range.start, known->range.start),
				       MIN(forgotten->range.end, known->range.end) };
	struct piece restored = { .since_ns = forgotten->since_ns,
				  .until_ns = FOREVER_NS,
				  .generation = next_generation(pieces),
				  .was_sampled = true };

	assert(forgotten->is_forgotten && !known->is_forgotten && range.start < range.end);
	take_out(pieces, forgotten, range);
	free(forgotten);
	insert(pieces, range, &restored, known->name, NULL);
}
