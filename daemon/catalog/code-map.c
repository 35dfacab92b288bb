#include "daemon/catalog/code-map.h"

#include <assert.h>

#include "common/clock.h"
#include "common/sort.h"
#include "daemon/isa/derived-rule.h"

/* An image that has more is retired. History keeps it for as long as it needs it. */
#define SITES_PER_IMAGE (128 * 1024)
#define TEXT_BYTES_PER_IMAGE (16 * MIB)

/* The generations of sites that have no name. */
enum {
	UNANNOUNCED, /* so far, or its name has been forgotten */
	AMBIGUOUS,
};

static_assert(AMBIGUOUS < FIRST_GENERATION, "a piece must not have one of these");

/* The latest site of an address in an image. */
struct sighting {
	uint32_t site, generation;
	uint32_t sought_in; /* the generation of the forgotten piece in which a search found nothing there, or 0 */
	uint64_t first_ns, last_ns;
};

DEFINE_VEC(sighting_vec, struct sighting);

struct sighted_image {
	struct image *image;
	struct sighting_vec sightings;
	size_t n_unannounced;
	uint64_t last_ns; /* of its sightings */
};

DEFINE_VEC(sighted_image_vec, struct sighted_image);
DEFINE_VEC(derived_rule_vec, struct derived_rule);

struct code_map {
	struct pieces pieces;
	struct sighted_image_vec images; /* the retired ones, and then the one that gets new sites */
	struct index_hash sighting_ids;  /* in the last image, by address; plus one */
	struct derived_rule_vec rules;   /* in the last image, by site */

	uint64_t changed_ns; /* the earliest time that announcements since the last renaming are about */
	uint32_t renamed_generation, all_renamed_generation; /* the last one at the last renaming, and of all images */
	bool has_restored;

	struct u64_vec sought; /* sorted addresses; empty unless a search is under way */
	struct pieces found;
};

static void sighted_image_done(struct sighted_image *sighted)
{
	image_unref(sighted->image);
	sighting_vec_done(&sighted->sightings);
}

static int begin_image(struct code_map *code, enum image_kind kind, const char *path)
{
	struct image *image = image_new(kind, path);

	if (!image || sighted_image_vec_push(&code->images, (struct sighted_image){ .image = image }) < 0) {
		image_unref(image);
		return -ENOMEM;
	}
	index_hash_done(&code->sighting_ids);
	derived_rule_vec_done(&code->rules);
	return 0;
}

struct code_map *code_map_new(enum image_kind kind, const char *path)
{
	struct code_map *code = malloc(sizeof(*code));

	if (!code)
		return NULL;
	*code = (struct code_map){ .changed_ns = FOREVER_NS };
	if (begin_image(code, kind, path) < 0)
		free(TAKE_PTR(code));
	return code;
}

void code_map_free(struct code_map *code)
{
	if (!code)
		return;
	pieces_done(&code->pieces);
	VEC_FOREACH(sighted, &code->images)
		sighted_image_done(sighted);
	sighted_image_vec_done(&code->images);
	index_hash_done(&code->sighting_ids);
	derived_rule_vec_done(&code->rules);
	u64_vec_done(&code->sought);
	pieces_done(&code->found);
	free(code);
}

void code_map_set_runtimes(struct code_map *code, uint32_t runtimes)
{
	VEC_LAST(&code->images).image->runtimes = runtimes;
}

bool code_map_is_searching(const struct code_map *code)
{
	return code->sought.n > 0;
}

/* A later announcement may take a part of what has been found, and leave the address that was sought. */
static bool bears_on_search(const struct code_map *code, struct address_range range)
{
	size_t next = VEC_PARTITION(address, &code->sought, *address < range.start);

	return (next < code->sought.n && code->sought.items[next] < range.end) ||
	       pieces_overlapping(&code->found, range);
}

void code_map_add(struct code_map *code, const struct code_load *announcement)
{
	if (code_map_is_searching(code)) {
		if (bears_on_search(code, announcement->range))
			pieces_add(&code->found, announcement);
	} else if (pieces_add(&code->pieces, announcement)) {
		code->changed_ns = MIN(code->changed_ns, announcement->earliest_ns);
	}
}

const char *code_map_name_at(const struct code_map *code, uint64_t address)
{
	const struct pieces *pieces = code_map_is_searching(code) ? &code->found : &code->pieces;
	const struct piece *piece = pieces_present_at(pieces, address);

	return piece && !piece->is_forgotten ? piece->name : NULL;
}

bool code_map_covers(const struct code_map *code, uint64_t address)
{
	return pieces_cover(&code->pieces, address);
}

void code_map_inherit(struct code_map *code, const struct code_map *from, uint64_t address, uint64_t time_ns)
{
	const struct piece *piece = pieces_at(&from->pieces, address, time_ns);

	if (piece && !piece->is_forgotten && piece->earliest_ns <= time_ns && !code_map_is_searching(code) &&
	    !pieces_overlapping(&code->pieces, piece->range))
		code_map_add(code, &(struct code_load){ .range = piece->range, .name = piece->name });
}

static uint64_t address_of(const struct sighted_image *sighted, const struct sighting *sighting)
{
	return sighted->image->sites.items[sighting->site].address;
}

/* For a site in that piece, which is NULL if it is not certain which piece it was in. */
static uint32_t generation_in(const struct piece *piece)
{
	if (!piece)
		return AMBIGUOUS;
	if (!piece->is_forgotten)
		return piece->generation;
	/* A search finds only the present code. */
	return piece->until_ns == FOREVER_NS ? UNANNOUNCED : AMBIGUOUS;
}

static void name_site(struct sighted_image *sighted, struct sighting *sighting, struct piece *piece,
		      uint32_t generation)
{
	struct site *site = &sighted->image->sites.items[sighting->site];

	sighted->n_unannounced += (size_t)(generation == UNANNOUNCED) - (sighting->generation == UNANNOUNCED);
	sighting->generation = generation;
	site->name = 0;
	if (generation >= FIRST_GENERATION) {
		site->name = image_add_text(sighted->image, piece->name);
		piece->was_sampled = true;
	}
}

static void rename_site(struct code_map *code, struct sighted_image *sighted, struct sighting *sighting)
{
	uint64_t address = address_of(sighted, sighting);
	const struct piece *present = pieces_present_at(&code->pieces, address);
	struct piece *last;

	if (!present || present->generation == sighting->generation)
		return;
	/* Forgetting is no news. */
	if (present->is_forgotten && present->generation <= code->renamed_generation &&
	    sighting->generation >= FIRST_GENERATION)
		return;
	last = pieces_at(&code->pieces, address, sighting->last_ns);
	if (last && last->generation == sighting->generation)
		return;
	if (last != pieces_at(&code->pieces, address, sighting->first_ns))
		last = NULL;
	name_site(sighted, sighting, last, generation_in(last));
}

static void rename_sites(struct code_map *code, struct sighted_image *sighted, uint64_t changed_ns)
{
	VEC_FOREACH(sighting, &sighted->sightings)
		if (sighting->generation == UNANNOUNCED || sighting->last_ns >= changed_ns)
			rename_site(code, sighted, sighting);
}

void code_map_rename(struct code_map *code)
{
	uint64_t changed_ns = TAKE(code->changed_ns, FOREVER_NS);
	bool has_restored = TAKE(code->has_restored, false);

	if (changed_ns == FOREVER_NS && !has_restored)
		return;
	VEC_FOREACH(sighted, &code->images)
		if (sighted == &VEC_LAST(&code->images) || sighted->last_ns >= changed_ns || has_restored)
			rename_sites(code, sighted, changed_ns);
	code->renamed_generation = code->pieces.last_generation;
}

void code_map_rename_all(struct code_map *code)
{
	code_map_rename(code);
	if (code->all_renamed_generation == code->pieces.last_generation)
		return;
	code->all_renamed_generation = code->pieces.last_generation;
	for (size_t i = 0; i + 1 < code->images.n; i++)
		rename_sites(code, &code->images.items[i], FOREVER_NS);
}

static struct sighting *ensure_sighting(struct code_map *code, uint64_t address)
{
	struct sighting_vec *sightings = &VEC_LAST(&code->images).sightings;
	uint32_t *id;

	if (sighting_vec_reserve(sightings, 1) < 0)
		return NULL;
	id = index_hash_ensure(&code->sighting_ids, address);
	if (!id)
		return NULL;
	if (*id == 0) {
		sighting_vec_push(sightings, (struct sighting){ .generation = AMBIGUOUS });
		*id = (uint32_t)sightings->n;
	}
	return &sightings->items[*id - 1];
}

static struct frame sight(struct code_map *code, uint64_t address, uint64_t time_ns, uint64_t region_start,
			  struct piece *piece, uint32_t generation)
{
	struct sighted_image *sighted = &VEC_LAST(&code->images);
	const uint32_t *id = index_hash_get(&code->sighting_ids, address);
	struct sighting *sighting = id ? &sighted->sightings.items[*id - 1] : NULL;
	struct site_vec *sites = &sighted->image->sites;

	if (!sighting || sighting->generation != generation) {
		if (sites->n == SITES_MAX || site_vec_reserve(sites, 1) < 0)
			return (struct frame){ NULL, MARK_UNKNOWN };
		sighting = ensure_sighting(code, address);
		if (!sighting)
			return (struct frame){ NULL, MARK_UNKNOWN };
		*sighting = (struct sighting){ (uint32_t)sites->n, sighting->generation, 0, time_ns, time_ns };
		site_vec_push(sites, (struct site){ .address = address,
						    .distance = (uint32_t)MIN(address - region_start, UINT32_MAX) });
		name_site(sighted, sighting, piece, generation);
	}
	sighting->first_ns = MIN(sighting->first_ns, time_ns);
	sighting->last_ns = MAX(sighting->last_ns, time_ns);
	sighted->last_ns = MAX(sighted->last_ns, time_ns);
	return (struct frame){ sighted->image, sighting->site };
}

struct frame code_map_frame(struct code_map *code, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	struct piece *piece = pieces_at(&code->pieces, address, time_ns);

	if (!piece && !pieces_present_at(&code->pieces, address))
		return sight(code, address, time_ns, region_start, NULL, UNANNOUNCED);
	return sight(code, address, time_ns, region_start, piece, generation_in(piece));
}

struct frame code_map_frame_for_later(struct code_map *code, uint64_t address, uint64_t time_ns, uint64_t region_start)
{
	code->changed_ns = MIN(code->changed_ns, time_ns);
	return sight(code, address, time_ns, region_start, NULL, UNANNOUNCED);
}

struct derived_rule code_map_rule_at(const struct code_map *code, uint64_t address, uint64_t time_ns)
{
	const struct piece *piece = pieces_at(&code->pieces, address, time_ns);

	return piece ? piece_rule_at(piece, address) : (struct derived_rule){};
}

struct derived_rule *code_map_rule_cache(struct code_map *code, struct frame frame)
{
	if (frame.image != VEC_LAST(&code->images).image)
		return NULL;
	if (derived_rule_vec_extend_to(&code->rules, frame.site + (size_t)1) < 0)
		return NULL;
	return &code->rules.items[frame.site];
}

bool code_map_lacks_names(const struct code_map *code)
{
	VEC_FOREACH(sighted, &code->images)
		if (sighted->n_unannounced > 0)
			return true;
	return false;
}

/* NULL unless the site may get a name from a search. */
static struct piece *forgotten_around(const struct code_map *code, const struct sighted_image *sighted,
				      const struct sighting *sighting)
{
	struct piece *piece;

	if (sighting->generation != UNANNOUNCED)
		return NULL;
	piece = pieces_present_at(&code->pieces, address_of(sighted, sighting));
	return piece && piece->is_forgotten && piece->generation != sighting->sought_in ? piece : NULL;
}

bool code_map_begin_search(struct code_map *code)
{
	assert(!code_map_is_searching(code));
	if (!code->pieces.has_forgotten)
		return false;
	VEC_FOREACH(sighted, &code->images)
		VEC_FOREACH(sighting, &sighted->sightings)
			if (forgotten_around(code, sighted, sighting))
				(void)u64_vec_push(&code->sought, address_of(sighted, sighting));
	if (VEC_SORT_BY_KEY(&code->sought) < 0)
		u64_vec_done(&code->sought);
	return code_map_is_searching(code);
}

static void restore_name(struct code_map *code, const struct sighted_image *sighted, struct sighting *sighting)
{
	struct piece *forgotten = forgotten_around(code, sighted, sighting);
	uint64_t address = address_of(sighted, sighting);
	const struct piece *found;

	/* It may have been sampled since the search began. */
	if (!forgotten || !bears_on_search(code, (struct address_range){ address, address + 1 }))
		return;
	found = pieces_present_at(&code->found, address);
	if (!found) {
		sighting->sought_in = forgotten->generation;
	} else if (!found->is_forgotten) {
		pieces_restore(&code->pieces, forgotten, found);
		code->has_restored = true;
	}
}

void code_map_end_search(struct code_map *code, bool is_complete)
{
	if (is_complete)
		VEC_FOREACH(sighted, &code->images)
			VEC_FOREACH(sighting, &sighted->sightings)
				restore_name(code, sighted, sighting);
	u64_vec_done(&code->sought);
	pieces_done(&code->found);
}

static size_t retired_bytes(const struct code_map *code)
{
	size_t n_bytes = 0;

	for (size_t i = 0; i + 1 < code->images.n; i++)
		n_bytes += sighting_vec_bytes(&code->images.items[i].sightings);
	return n_bytes;
}

static void drop_image(struct code_map *code, size_t index)
{
	sighted_image_done(&code->images.items[index]);
	sighted_image_vec_splice(&code->images, index, 1, NULL, 0);
}

size_t code_map_bytes(const struct code_map *code)
{
	return code->pieces.n_bytes + code->found.n_bytes + retired_bytes(code);
}

struct code_map_losses code_map_shrink(struct code_map *code, size_t max_bytes)
{
	struct code_map_losses losses = {};

	while (retired_bytes(code) > max_bytes / 2) {
		losses.late_names |= code->images.items[0].n_unannounced > 0;
		drop_image(code, 0);
	}
	max_bytes -= retired_bytes(code);
	pieces_shrink(&code->found, max_bytes / 2);
	pieces_shrink(&code->pieces, max_bytes - MIN(max_bytes, code->found.n_bytes));
	losses.names = code->pieces.has_forgotten;
	return losses;
}

void code_map_expire(struct code_map *code, uint64_t horizon_ns)
{
	const struct image *image = VEC_LAST(&code->images).image;

	pieces_expire(&code->pieces, horizon_ns);
	if (image->sites.n > SITES_PER_IMAGE || image->texts.text.n > TEXT_BYTES_PER_IMAGE) {
		sighting_vec_fit(&VEC_LAST(&code->images).sightings);
		if (begin_image(code, image->kind, image->path) == 0)
			code_map_set_runtimes(code, image->runtimes);
	}
	/* Once history has let an image go, no name can reach its samples. */
	for (size_t i = code->images.n - 1; i-- > 0;)
		if (!image_is_shared(code->images.items[i].image))
			drop_image(code, i);
}
