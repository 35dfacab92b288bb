#include "daemon/catalog/function-table.h"

#include "common/clock.h"
#include "common/profile.h"
#include "daemon/roles/protocol.h"

#define FIRST_RETRY_NS (200 * NS_PER_MS)
#define RETRY_DOUBLINGS_MAX 10

/* In a site's key, where it stands for a whole line. No instruction has this bit. */
#define LINE_KEY (UINT32_C(1) << 31)

/* In place of a function, where the key's other half is a place. Many references can have the same. */
#define PLACE_KEY (NO_FUNCTION - 1)

int function_table_init(struct function_table *table, const struct runtime *runtime)
{
	*table = (struct function_table){
		.kind = runtime->interpreter,
		.image = image_new(IMAGE_LANGUAGE, runtime->interpreter->image_path),
	};
	if (!table->image)
		return -ENOMEM;
	table->image->runtimes = runtime->bit;
	return 0;
}

void function_table_done(struct function_table *table)
{
	if (table->image) {
		table->image->first_pending_site = NO_SITE;
		table->image->n_final_sites = table->image->sites.n;
	}
	image_unref(TAKE_PTR(table->image));
	language_function_vec_done(&table->functions);
	function_ref_hash_done(&table->function_ids);
	index_hash_done(&table->site_ids);
	open_site_vec_done(&table->open_sites);
	line_range_vec_done(&table->ranges);
	wanted_function_vec_done(&table->wanted);
}

static uint32_t line_at(const struct function_table *table, const struct language_function *function,
			uint32_t instruction)
{
	if (table->kind->copies_lines)
		return instruction;
	if (function->n_ranges == 0)
		return 0;
	return line_in_ranges(&table->ranges.items[function->first_range], function->n_ranges, instruction);
}

static void name_site(struct function_table *table, uint32_t index, const struct language_function *function,
		      uint32_t line)
{
	struct place place = { .function = function->name, .file = function->file, .line = line };
	struct site *site = &table->image->sites.items[index];

	if (function->name == 0)
		return;
	site->name = function->name;
	site->place = function->place ?: image_add_place(table->image, place);
}

/* These return an index plus one, or 0 if there is no room. */

static uint32_t find_function(struct function_table *table, const struct function_ref *ref)
{
	struct function_ref key = {};
	uint32_t *id;

	memcpy(key.words, ref->words, sizeof(key.words) - table->kind->n_hints * sizeof(*key.words));
	id = function_ref_hash_ensure(&table->function_ids, key);
	if (!id)
		return 0;
	if (*id == 0 && language_function_vec_push(&table->functions, (struct language_function){ .ref = *ref }) == 0)
		*id = (uint32_t)table->functions.n;
	return *id;
}

static uint32_t add_site(struct function_table *table, uint64_t key)
{
	struct image *image = table->image;

	if (image->sites.n >= SITES_MAX || image_add_site(image, (struct site){}) < 0)
		return 0;
	if (index_hash_put(&table->site_ids, key, (uint32_t)image->sites.n) < 0)
		return 0;
	return (uint32_t)image->sites.n;
}

/* All the instructions of a line are one site, which makes for fewer distinct stacks. */
static uint32_t find_line_site(struct function_table *table, uint32_t index, uint32_t line)
{
	uint32_t place = index == NO_FUNCTION ? 0 : table->functions.items[index].place;
	uint64_t key = place != 0 ? pair_key(PLACE_KEY, place) : pair_key(index, LINE_KEY | line);
	const uint32_t *known = index_hash_get(&table->site_ids, key);
	uint32_t id;

	if (known)
		return *known;
	id = add_site(table, key);
	if (id != 0 && index != NO_FUNCTION)
		name_site(table, id - 1, &table->functions.items[index], line);
	return id;
}

static uint32_t find_open_site(struct function_table *table, uint32_t index, uint32_t instruction)
{
	struct language_function *function = &table->functions.items[index];
	uint64_t key = pair_key(index, instruction & ~LINE_KEY);
	const uint32_t *known = index_hash_get(&table->site_ids, key);
	uint32_t id;

	if (known)
		return *known;
	if (open_site_vec_reserve(&table->open_sites, 1) < 0)
		return 0;
	id = add_site(table, key);
	if (id == 0)
		return 0;
	open_site_vec_push(&table->open_sites, (struct open_site){ id - 1, instruction, function->last_open_site });
	function->last_open_site = (uint32_t)table->open_sites.n;
	name_site(table, id - 1, function, 0);
	return id;
}

static void want(struct function_table *table, struct wanted_function wanted, uint64_t now_ns)
{
	struct language_function *function = &table->functions.items[wanted.index];

	if (function->is_wanted || now_ns < function->retry_ns || wanted_function_vec_push(&table->wanted, wanted) < 0)
		return;
	function->is_wanted = true;
	table->image->first_pending_site = MIN(table->image->first_pending_site, wanted.first_site);
}

/* New ones are a new chance. */
static void take_hints(struct language_function *function, const struct function_ref *ref)
{
	if (memcmp(&function->ref, ref, sizeof(*ref)) == 0)
		return;
	function->ref = *ref;
	function->retry_ns = 0;
}

static struct cached_frame *slot_for(struct frame_cache *cache, const struct cached_frame *frame)
{
	return &cache->frames[hash_of_key(frame, offsetof(struct cached_frame, site)) % ARRAY_SIZE(cache->frames)];
}

struct frame function_table_frame(struct function_table *table, struct frame_cache *cache,
				  const struct runtime_frame *listed, uint32_t tid, uint64_t now_ns)
{
	struct cached_frame sought = { .function = listed->function, .instruction = listed->instruction }, *slot;
	uint32_t id, site_id = 0;

	if (table->serial == 0)
		table->serial = ++cache->last_table_serial;
	sought.table_serial = table->serial;
	slot = slot_for(cache, &sought);
	if (memcmp(slot, &sought, offsetof(struct cached_frame, site)) == 0)
		return (struct frame){ table->image, slot->site };

	id = find_function(table, &listed->function);
	if (id != 0 && table->functions.items[id - 1].is_complete) {
		site_id = find_line_site(table, id - 1,
					 line_at(table, &table->functions.items[id - 1], listed->instruction));
		sought.site = site_id - 1;
		if (site_id != 0)
			*slot = sought;
	} else if (id != 0) {
		take_hints(&table->functions.items[id - 1], &listed->function);
		site_id = find_open_site(table, id - 1, listed->instruction);
		if (site_id != 0)
			want(table, (struct wanted_function){ id - 1, tid, site_id - 1 }, now_ns);
	}
	if (site_id == 0)
		return (struct frame){ NULL, MARK_UNKNOWN };
	return (struct frame){ table->image, site_id - 1 };
}

uint32_t function_table_define(struct function_table *table, uint64_t key, const char *name, const char *file)
{
	uint32_t id = find_function(table, &(struct function_ref){ { key } });
	struct language_function *function;

	if (id == 0)
		return NO_FUNCTION;
	function = &table->functions.items[id - 1];
	if (!function->is_complete) {
		function->name = image_add_text(table->image, name);
		function->file = image_add_text(table->image, file);
		function->is_complete = true;
	}
	return id - 1;
}

uint32_t function_table_site(struct function_table *table, struct walked_frame frame)
{
	uint32_t id = find_line_site(table, frame.function, frame.line & ~LINE_KEY);

	return id == 0 ? NO_SITE : id - 1;
}

size_t function_table_gather_job(struct function_table *table)
{
	struct wanted_function *all = table->wanted.items;
	size_t n = 1;

	assert(table->wanted.n > 0);
	for (size_t i = 1; i < table->wanted.n && n < FUNCTIONS_PER_JOB; i++) {
		struct wanted_function other = all[i];

		if (other.tid != all[0].tid)
			continue;
		all[i] = all[n];
		all[n++] = other;
	}
	return n;
}

static void take_lines(struct function_table *table, struct language_function *function, struct cursor *answer)
{
	uint32_t n_ranges = cursor_u32(answer);
	struct cursor ranges = cursor_take_array(answer, n_ranges, sizeof(struct line_range));

	if (ranges.failed || n_ranges > LINE_RANGES_MAX || line_range_vec_reserve(&table->ranges, n_ranges) < 0)
		return;
	function->first_range = (uint32_t)table->ranges.n;
	function->n_ranges = n_ranges;
	function->is_complete = true;
	while (ranges.left > 0) {
		struct line_range range;

		cursor_copy(&ranges, &range, sizeof(range));
		line_range_vec_push(&table->ranges, range);
	}
}

static void take_place(struct function_table *table, struct language_function *function, struct cursor *answer)
{
	struct place place = { .function = function->name, .file = function->file, .line = cursor_u32(answer) };
	uint32_t n_inlined = cursor_u32(answer), id = image_add_place(table->image, place);

	for (uint32_t i = 0; i < n_inlined && !answer->failed; i++) {
		const char *name = cursor_string(answer);
		const char *file = cursor_string(answer);

		place = (struct place){ .line = cursor_u32(answer), .caller = id };
		if (id == 0 || i + 1 >= INLINE_DEPTH_MAX || answer->failed)
			continue;
		place.function = image_add_text(table->image, name);
		place.file = image_add_text(table->image, file);
		id = image_add_place(table->image, place) ?: id;
	}
	function->place = id;
	function->is_complete = true;
}

static void take_finding(struct function_table *table, struct language_function *function, struct cursor *answer)
{
	enum finding finding = cursor_u32(answer);
	const char *name, *file;

	if (finding == FOUND_NOTHING)
		return;
	name = cursor_string(answer);
	file = cursor_string(answer);
	if (answer->failed)
		return;
	function->name = image_add_text(table->image, name);
	function->file = image_add_text(table->image, file);
	if (finding == FOUND_NAMES_AND_LINES)
		take_lines(table, function, answer);
	else if (finding == FOUND_PLACE)
		take_place(table, function, answer);

	for (uint32_t id = function->last_open_site; id != 0; id = table->open_sites.items[id - 1].previous) {
		const struct open_site *open = &table->open_sites.items[id - 1];

		name_site(table, open->site, function, line_at(table, function, open->instruction));
	}
}

/* A function that is still not complete waits before it is wanted again. */
void function_table_give_up(struct function_table *table, size_t n, uint64_t now_ns)
{
	struct wanted_function_vec *wanted = &table->wanted;

	assert(n <= wanted->n);
	for (size_t i = 0; i < n; i++) {
		struct language_function *function = &table->functions.items[wanted->items[i].index];

		function->is_wanted = false;
		function->retry_ns = now_ns + (FIRST_RETRY_NS << function->n_failures);
		function->n_failures = (uint8_t)MIN(function->n_failures + 1, RETRY_DOUBLINGS_MAX);
	}
	wanted->n -= n;
	memmove(wanted->items, wanted->items + n, wanted->n * sizeof(*wanted->items));

	table->image->first_pending_site = NO_SITE;
	VEC_FOREACH(other, wanted)
		table->image->first_pending_site = MIN(table->image->first_pending_site, other->first_site);
}

size_t function_table_take_answer(struct function_table *table, size_t n, struct cursor answer, uint64_t now_ns)
{
	size_t n_answered = 0;

	assert(n > 0 && n <= table->wanted.n);
	for (; n_answered < n && answer.left > 0; n_answered++)
		take_finding(table, &table->functions.items[table->wanted.items[n_answered].index], &answer);
	function_table_give_up(table, n_answered, now_ns);
	return n_answered;
}

void function_table_redirect(struct function_table *table, size_t n, uint32_t tid)
{
	for (size_t i = 0; i < n; i++)
		table->wanted.items[i].tid = tid;
}

size_t function_table_bytes(const struct function_table *table)
{
	const struct image *image = table->image;
	/* An index has about two slots for each entry. */
	size_t function_size = sizeof(struct language_function) + 2 * (sizeof(struct function_ref) + 8);
	size_t site_size = sizeof(struct site) + sizeof(struct open_site) + 32;
	size_t place_size = 3 * sizeof(struct place) + 16;

	return table->functions.n * function_size + image->sites.n * site_size + image->places.n * place_size +
	       table->ranges.n * sizeof(struct line_range) + image->texts.text.n;
}
