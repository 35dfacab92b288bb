#include "daemon/image/announced.h"

#include <search.h>

#include "common/clock.h"

#define NAME_LENGTH_MAX 2048
#define BYTES_MAX (32 * MIB)
#define ALL_BYTES_MAX (128 * MIB)
#define GONE_MAX 1024

/* History keeps a full image for as long as it needs it. */
#define SITES_PER_IMAGE (128 * 1024)

/* What the tree and the allocator add to a piece. */
#define PIECE_OVERHEAD 64

/* The generations of sites that have no name. */
enum {
	UNANNOUNCED,
	AMBIGUOUS,
	FIRST_GENERATION
};

struct piece {
	struct address_range range;
	uint64_t since_ns, until_ns; /* when it was certainly there */
	uint32_t generation;
	char name[];
};

/* The latest site of an address. */
struct sighting {
	uint32_t site, generation;
	uint64_t first_ns, last_ns;
};

DEFINE_VEC(piece_vec, struct piece *);
DEFINE_HASH(sighting_hash, uint64_t, struct sighting);

struct announced {
	struct image *image;
	void *tree;            /* of pieces, which never overlap */
	struct piece_vec gone; /* in order */
	struct address_range hull;
	size_t n_bytes;
	uint32_t last_generation;

	struct sighting_hash sightings;
	size_t n_unannounced;
	uint64_t changed_ns; /* the earliest time that announcements since the last renaming are about */
};

static size_t all_bytes;

struct announced *announced_new(enum image_kind kind, const char *path)
{
	struct announced *code = malloc(sizeof(*code));

	if (!code)
		return NULL;
	*code = (struct announced){ .image = image_new(kind, path),
				    .hull.start = UINT64_MAX,
				    .last_generation = AMBIGUOUS,
				    .changed_ns = FOREVER_NS };
	if (!code->image)
		free(TAKE_PTR(code));
	return code;
}

void announced_set_runtimes(struct announced *code, uint32_t runtimes)
{
	code->image->layout.runtimes = runtimes;
}

static size_t size_with(size_t name_length)
{
	return sizeof(struct piece) + name_length + 1 + PIECE_OVERHEAD;
}

static void forget_oldest(struct announced *code, size_t n)
{
	for (size_t i = 0; i < n; i++)
		free(code->gone.items[i]);
	piece_vec_splice(&code->gone, 0, n, NULL, 0);
}

void announced_free(struct announced *code)
{
	if (!code)
		return;
	all_bytes -= code->n_bytes;
	tdestroy(code->tree, free);
	forget_oldest(code, code->gone.n);
	piece_vec_done(&code->gone);
	sighting_hash_done(&code->sightings);
	image_unref(code->image);
	free(code);
}

static int compare_ranges(const void *left, const void *right)
{
	const struct address_range *a = left, *b = right;

	return a->end <= b->start ? -1 : a->start >= b->end;
}

static struct piece *overlapping(const struct announced *code, struct address_range range)
{
	void *node = tfind(&range, &code->tree, compare_ranges);

	return node ? *(struct piece **)node : NULL;
}

static const struct piece *present_at(const struct announced *code, uint64_t address)
{
	return overlapping(code, (struct address_range){ address, address + 1 });
}

static void insert(struct announced *code, struct address_range range, const struct piece *like, const char *name)
{
	size_t length = strnlen(name, NAME_LENGTH_MAX), size = size_with(length);
	struct piece *piece;

	if (range.start >= range.end || code->n_bytes + size > BYTES_MAX || all_bytes + size > ALL_BYTES_MAX ||
	    !(piece = malloc(sizeof(*piece) + length + 1)))
		return;
	*piece = *like;
	piece->range = range;
	string_set(piece->name, length + 1, name);
	if (!tsearch(piece, &code->tree, compare_ranges)) {
		free(piece);
		return;
	}
	code->n_bytes += size;
	all_bytes += size;
	code->hull = (struct address_range){ MIN(code->hull.start, range.start), MAX(code->hull.end, range.end) };
}

static void cut_out(struct announced *code, struct piece *piece, const struct announcement *successor)
{
	tdelete(piece, &code->tree, compare_ranges);
	code->n_bytes -= size_with(strlen(piece->name));
	all_bytes -= size_with(strlen(piece->name));
	insert(code, (struct address_range){ piece->range.start, successor->range.start }, piece, piece->name);
	insert(code, (struct address_range){ successor->range.end, piece->range.end }, piece, piece->name);

	piece->until_ns = successor->earliest_ns;
	if (code->gone.n == GONE_MAX)
		forget_oldest(code, GONE_MAX / 2);
	if (piece->since_ns >= piece->until_ns || piece_vec_push(&code->gone, piece) < 0)
		free(piece);
}

void announced_add(struct announced *code, const struct announcement *announcement)
{
	struct address_range range = announcement->range;
	struct piece *old = range.start < range.end ? overlapping(code, range) : NULL;
	bool is_timed = old || announcement->earliest_ns == announcement->latest_ns;
	struct piece added = { .since_ns = is_timed ? announcement->latest_ns : 0, .until_ns = FOREVER_NS };

	if (old && announcement->name && old->range.start == range.start && old->range.end == range.end &&
	    strncmp(old->name, announcement->name, NAME_LENGTH_MAX) == 0)
		return;
	for (; old; old = overlapping(code, range))
		cut_out(code, old, announcement);
	added.generation = code->last_generation = MAX(code->last_generation + 1, FIRST_GENERATION);
	if (announcement->name)
		insert(code, range, &added, announcement->name);
	code->changed_ns = MIN(code->changed_ns, announcement->earliest_ns);
}

const char *announced_name_at(const struct announced *code, uint64_t address)
{
	const struct piece *piece = present_at(code, address);

	return piece ? piece->name : NULL;
}

static const struct piece *piece_at(const struct announced *code, uint64_t address, uint64_t time_ns)
{
	const struct piece *present = present_at(code, address);

	if (present && time_ns >= present->since_ns)
		return present;
	VEC_FOREACH(gone, &code->gone)
		if (range_has((*gone)->range, address) && time_ns >= (*gone)->since_ns && time_ns < (*gone)->until_ns)
			return *gone;
	return NULL;
}

bool announced_covers(const struct announced *code, uint64_t address)
{
	if (!range_has(code->hull, address))
		return false;
	VEC_FOREACH(gone, &code->gone)
		if (range_has((*gone)->range, address))
			return true;
	return present_at(code, address);
}

static void name_site(struct announced *code, struct sighting *sighting, const struct piece *piece, uint32_t generation)
{
	struct site *site = &code->image->sites.items[sighting->site];

	code->n_unannounced += (size_t)(generation == UNANNOUNCED) - (sighting->generation == UNANNOUNCED);
	sighting->generation = generation;
	site->name = piece ? image_add_text(code->image, piece->name) : 0;
}

void announced_rename(struct announced *code)
{
	uint64_t changed_ns = TAKE(code->changed_ns, FOREVER_NS);

	if (changed_ns == FOREVER_NS)
		return;
	HASH_FOREACH(slot, &code->sightings) {
		struct sighting *sighting = &slot->value;
		const struct piece *present, *first, *last;

		if (sighting->generation != UNANNOUNCED && sighting->last_ns < changed_ns)
			continue;
		present = present_at(code, slot->key);
		last = present && present->generation != sighting->generation
			       ? piece_at(code, slot->key, sighting->last_ns)
			       : present;
		if (!present || (last && last->generation == sighting->generation))
			continue;
		first = piece_at(code, slot->key, sighting->first_ns);
		name_site(code, sighting, first == last ? last : NULL,
			  last && first == last ? last->generation : AMBIGUOUS);
	}
}

static struct frame sight(struct announced *code, uint64_t address, uint64_t time_ns, uint64_t region_start,
			  const struct piece *piece, uint32_t generation)
{
	struct sighting *sighting = sighting_hash_get(&code->sightings, address);
	struct site_vec *sites = &code->image->sites;

	if (!sighting || sighting->generation != generation) {
		uint32_t earlier = sighting ? sighting->generation : AMBIGUOUS;

		if (sites->n == SITES_MAX || site_vec_reserve(sites, 1) < 0 ||
		    !(sighting = sighting_hash_ensure(&code->sightings, address)))
			return (struct frame){ NULL, MARK_UNKNOWN };
		*sighting = (struct sighting){ (uint32_t)sites->n, earlier, time_ns, time_ns };
		site_vec_push(sites, (struct site){ .address = address,
						    .distance = (uint32_t)MIN(address - region_start, UINT32_MAX) });
		name_site(code, sighting, piece, generation);
	}
	sighting->first_ns = MIN(sighting->first_ns, time_ns);
	sighting->last_ns = MAX(sighting->last_ns, time_ns);
	return (struct frame){ code->image, sighting->site };
}

struct frame announced_frame(struct announced *code, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	const struct piece *piece = piece_at(code, address, time_ns);

	return sight(code, address, time_ns, region_start, piece,
		     piece                       ? piece->generation
		     : present_at(code, address) ? AMBIGUOUS
						 : UNANNOUNCED);
}

struct frame announced_frame_for_later(struct announced *code, uint64_t address, uint64_t time_ns,
				       uint64_t region_start)
{
	code->changed_ns = MIN(code->changed_ns, time_ns);
	return sight(code, address, time_ns, region_start, NULL, UNANNOUNCED);
}

bool announced_lacks_names(const struct announced *code)
{
	return code->n_unannounced > 0;
}

void announced_expire(struct announced *code, uint64_t horizon_ns)
{
	struct image *fresh =
		code->image->sites.n > SITES_PER_IMAGE ? image_new(code->image->kind, code->image->path) : NULL;
	size_t n_old = 0;

	while (n_old < code->gone.n && code->gone.items[n_old]->until_ns < horizon_ns)
		n_old++;
	forget_oldest(code, n_old);
	if (!fresh)
		return;
	image_unref(TAKE(code->image, fresh));
	sighting_hash_done(&code->sightings);
	code->n_unannounced = 0;
}
