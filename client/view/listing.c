#include "client/view/listing.h"

#include "client/formats/quantity.h"
#include "client/formats/ranking-table.h"

void listing_done(struct listing *listing)
{
	listed_row_vec_done(&listing->rows);
	strtab_done(&listing->names);
	listing->n_callers = 0;
}

/* What the row shows, with its name first. */
static void texts_of(const struct listing *listing, const struct ranked_row *row, const char *ret[3])
{
	const struct profile *profile = &listing->scope->profile;
	const struct profile_function *function = &profile->functions.items[row->function];
	const struct profile_task *task = &profile->tasks.items[row->task];
	const char *image = function_image_path(profile, function);
	enum grouping by = listing->grouping;

	if (!grouping_is_by_code(by))
		ret[0] = task_label(profile, by, task);
	else if (by == BY_IMAGE)
		ret[0] = image;
	else
		ret[0] = profile_string(profile, function->name);

	if (by == BY_FUNCTION)
		ret[1] = function_home_name(profile, function);
	else if (by == BY_LINE)
		ret[1] = path_name(profile_string(profile, function->file));
	else if (by == BY_PROCESS)
		ret[1] = profile_string(profile, task->command_line);
	else
		ret[1] = "";

	if (!listing->shows_calls && (grouping_is_by_code(by) || by == BY_THREAD))
		ret[2] = profile_string(profile, task->process_name);
	else
		ret[2] = "";
}

/* The number that tells a row from others of its name, or 0. */
static uint32_t number_of(enum grouping by, const struct profile_task *task, const struct ranked_row *ranked)
{
	switch (by) {
	case BY_THREAD:
		return task->tid;
	case BY_PROCESS:
		return task->pid;
	case BY_LINE:
		return ranked->line;
	default:
		return 0;
	}
}

static int add_row(struct listing *listing, const struct ranked_row *ranked, enum relation relation)
{
	const struct profile *profile = &listing->scope->profile;
	const struct profile_task *task = &profile->tasks.items[ranked->task];
	enum grouping by = listing->grouping;
	uint32_t id = number_of(by, task, ranked);
	struct listed_row row = { *ranked, relation, .key = pair_key(id, relation) };
	bool matches = false;
	const char *texts[3];
	char id_text[16];

	texts_of(listing, ranked, texts);
	ARRAY_FOREACH(text, texts) {
		matches |= strcasestr(*text, listing->search) != NULL;
		row.key = hash_text(*text, row.key);
	}
	row.key += grouping_is_by_code(by) && by != BY_IMAGE && profile->functions.items[ranked->function].inlined;
	snprintf(id_text, sizeof(id_text), "%u", id);
	if (!matches && (id == 0 || !strstr(id_text, listing->search)))
		return 0;
	listing->n_callers += relation == RELATION_CALLER;
	if (strtab_add(&listing->names, texts[0], &row.name) < 0)
		return -ENOMEM;
	return listed_row_vec_push(&listing->rows, row);
}

static int list_ranking(struct listing *listing)
{
	const struct scope *scope = listing->scope;
	bool is_within_focus =
		scope->is_focus.n > 0 && (listing->grouping == BY_FUNCTION || listing->grouping == BY_LINE);
	_cleanup_(ranking_done) struct ranking ranking = {};
	int r = profile_rank(&scope->profile, listing->grouping, &ranking);

	VEC_FOREACH(row, &ranking)
		if (r == 0 && (!is_within_focus || scope->is_focus.items[row->function]))
			r = add_row(listing, row, RELATION_NONE);
	return r;
}

/* A stack counts once for each relative, however deep it recurses. */
static int list_relatives(struct listing *listing, enum relation relation)
{
	const struct profile *profile = &listing->scope->profile;
	_cleanup_(ranking_done) struct ranking by_function = {};
	int r = ranking_extend_to(&by_function, profile->functions.n);

	for (uint32_t i = 0; i < profile->stacks.n && r == 0; i++) {
		const struct profile_stack *stack = &profile->stacks.items[i];

		for (uint32_t level = 0; level < (relation == RELATION_OWN_CODE ? MIN(stack->depth, 1U) : stack->depth);
		     level++) {
			uint32_t other = level + (relation == RELATION_CALLER) - (relation == RELATION_CALLEE),
				 function;
			struct ranked_row *row;

			if (other >= stack->depth ||
			    !listing->scope->is_focus.items[profile_function_at(profile, stack, level)])
				continue;
			function = profile_function_at(profile, stack, other);
			row = &by_function.items[function];
			if (row->last_stack != i + 1)
				row->self += stack->weight;
			row->total = row->self;
			row->last_stack = i + 1;
			row->function = function;
			row->task = stack->task;
		}
	}
	VEC_FOREACH(row, &by_function)
		if (r == 0 && row->last_stack != 0)
			r = add_row(listing, row, relation);
	return r;
}

static int compare_rows(const void *left, const void *right, void *userdata)
{
	const struct listed_row *a = left, *b = right;
	const struct listing *listing = userdata;
	int order = CMP(a->relation != RELATION_CALLER, b->relation != RELATION_CALLER);

	if (order != 0)
		return order;
	if (listing->order == SORT_BY_TOTAL && a->ranked.total != b->ranked.total)
		return CMP(b->ranked.total, a->ranked.total);
	if (listing->order != SORT_BY_NAME && a->ranked.self != b->ranked.self)
		return CMP(b->ranked.self, a->ranked.self);
	if (listing->order != SORT_BY_NAME && a->ranked.total != b->ranked.total)
		return CMP(b->ranked.total, a->ranked.total);
	order = strcasecmp(strtab_get(&listing->names, a->name), strtab_get(&listing->names, b->name));
	if (order != 0)
		return order;
	if (a->ranked.line != b->ranked.line)
		return CMP(a->ranked.line, b->ranked.line);
	return CMP(a->key, b->key);
}

int listing_build(struct listing *listing)
{
	int r = 0;

	if (listing->scope->profile.stacks.n == 0)
		return 0;
	if (listing->shows_calls)
		for (enum relation relation = RELATION_CALLER; relation <= RELATION_CALLEE && r == 0; relation++)
			r = list_relatives(listing, relation);
	else
		r = list_ranking(listing);
	if (listing->rows.n > 1)
		qsort_r(listing->rows.items, listing->rows.n, sizeof(struct listed_row), compare_rows, listing);
	return r;
}

static void add_relative(struct table *table, const struct scope *scope, const struct listed_row *row)
{
	const struct profile *profile = &scope->profile;
	const struct profile_function *function = &profile->functions.items[row->ranked.function];

	table_add(table, "%s", format_rate_of(profile, row->ranked.self).text);
	table_add(table, "%s", format_share((double)row->ranked.self, (double)scope->weight).text);
	if (row->relation == RELATION_OWN_CODE)
		table_add(table, "(its own code)");
	else
		ranking_add_function(table, profile, function);
	table_add(table, "%s", function_home_name(profile, function));
}

static struct column *sorted_column(const struct listing *listing, struct column *columns)
{
	bool has_total = grouping_is_by_code(listing->grouping) && !listing->shows_calls;

	if (listing->order == SORT_BY_TOTAL && has_total)
		return &columns[2];
	if (listing->order != SORT_BY_NAME)
		return &columns[1];
	while (columns->is_number)
		columns++;
	return columns + (listing->grouping == BY_LINE);
}

int listing_print(const struct listing *listing, struct listing_part part, FILE *out)
{
	const struct scope *scope = listing->scope;
	struct column columns[TABLE_COLUMNS_MAX], *sorted;
	_cleanup_(table_done) struct table table = { .columns = columns, .widest = part.widest };
	size_t first = part.first + (part.is_callers ? 0 : listing->n_callers);
	size_t end = part.is_callers ? listing->n_callers : listing->rows.n;
	char marked_title[32];

	ranking_columns(&scope->profile, listing->grouping, columns);
	if (listing->shows_calls) {
		columns[1].title = "SHARE";
		columns[2] = (struct column){ part.is_callers ? "CALLED BY" : "CALLS", false };
		columns[3].title = "IMAGE";
		columns[4].title = NULL;
	}
	sorted = sorted_column(listing, columns);
	snprintf(marked_title, sizeof(marked_title), "%s%s", sorted->title, listing->order == SORT_BY_NAME ? "▲" : "▼");
	sorted->title = part.widest ? marked_title : sorted->title;
	for (size_t i = first; i < end && i - first < part.n; i++)
		if (listing->shows_calls)
			add_relative(&table, scope, &listing->rows.items[i]);
		else
			ranking_add_row(&table, &scope->profile, listing->grouping, &listing->rows.items[i].ranked,
					scope->whole);
	return table_print(&table, part.width, out);
}
