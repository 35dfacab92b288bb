#include "client/formats/ranking-table.h"

#include "client/formats/quantity.h"

/* The first title is filled in, since it depends on the event. */
static const struct column layouts[][TABLE_COLUMNS_MAX] = {
	[BY_FUNCTION] = { { "", true },
			  { "SELF", true },
			  { "TOTAL", true },
			  { "FUNCTION", false },
			  { "IMAGE", false },
			  { "PROCESS", false } },
	[BY_IMAGE] = { { "", true }, { "SELF", true }, { "TOTAL", true }, { "IMAGE", false }, { "PROCESS", false } },
	[BY_PROCESS] = { { "", true }, { "SHARE", true }, { "PID", true }, { "PROCESS", false }, { "COMMAND", false } },
	[BY_UNIT] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "UNIT", false } },
	[BY_CONTAINER] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "CONTAINER", false } },
	[BY_USER] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "USER", false } },
	[BY_REASON] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "REASON", false } },
	[BY_CPU] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "CPU", false } },
	[BY_CGROUP] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "CGROUP", false } },
	[BY_PARENT] = { { "", true }, { "SHARE", true }, { "PIDS", true }, { "PARENTS", false } },
	[BY_LINE] = { { "", true },
		      { "SELF", true },
		      { "TOTAL", true },
		      { "LINE", false },
		      { "FUNCTION", false },
		      { "PROCESS", false } },
	[BY_THREAD] = { { "", true }, { "SHARE", true }, { "TID", true }, { "THREAD", false }, { "PROCESS", false } },
};

void ranking_columns(const struct profile *profile, enum grouping grouping, struct column ret[TABLE_COLUMNS_MAX])
{
	memcpy(ret, layouts[grouping], sizeof(layouts[grouping]));
	ret[0].title = measure_info(profile->measure)->column_title;
}

static void add_process(struct table *table, const struct profile *profile, const struct ranked_row *row)
{
	const struct profile_task *task = &profile->tasks.items[row->task];

	if (row->has_merged_processes)
		table_add(table, "%s (many pids)", profile_string(profile, task->process_name));
	else if (row->n_processes > 1)
		table_add(table, "%s (%u pids)", profile_string(profile, task->process_name), row->n_processes);
	else if (task->pid == 0 && profile->coverage.is_saved)
		table_add(table, "%s", profile_string(profile, task->process_name));
	else
		table_add(table, "%s[%u]", profile_string(profile, task->process_name), task->pid);
}

/* A process can rewrite its command line, or be gone before it is read. */
static void add_command(struct table *table, const struct profile *profile, const struct profile_task *task)
{
	const char *executable = profile_string(profile, task->executable),
		   *command_line = profile_string(profile, task->command_line);

	if (!*command_line)
		table_add(table, "%s", *executable ? executable : "-");
	else if (startswith(command_line, executable))
		table_add(table, "%s", command_line);
	else
		table_add(table, "%s (%s)", command_line, executable);
}

/* Old history has none for what it has merged. */
static void add_id(struct table *table, uint32_t id, bool is_merged)
{
	table_add(table, is_merged ? "-" : "%u", id);
}

void ranking_add_function(struct table *table, const struct profile *profile, const struct profile_function *function)
{
	table_add(table, "%s%s", profile_string(profile, function->name), function->inlined ? " (inlined)" : "");
}

void ranking_add_row(struct table *table, const struct profile *profile, enum grouping grouping,
		     const struct ranked_row *row, uint64_t whole)
{
	const struct profile_function *function = &profile->functions.items[row->function];
	const struct profile_task *task = &profile->tasks.items[row->task];
	const char *image = function_image_path(profile, function);

	table_add(table, "%s", format_rate_of(profile, row->self).text);
	table_add(table, "%s", format_share((double)row->self, (double)whole).text);
	switch (grouping) {
	case BY_FUNCTION:
		table_add(table, "%s", format_share((double)row->total, (double)whole).text);
		ranking_add_function(table, profile, function);
		table_add(table, "%s", function_home_name(profile, function));
		break;
	case BY_LINE:
		table_add(table, "%s", format_share((double)row->total, (double)whole).text);
		if (row->line > 0)
			table_add(table, "%s:%u", path_name(profile_string(profile, function->file)), row->line);
		else
			table_add(table, "-");
		ranking_add_function(table, profile, function);
		break;
	case BY_IMAGE:
		table_add(table, "%s", format_share((double)row->total, (double)whole).text);
		table_add(table, "%s", image);
		break;
	case BY_THREAD:
		add_id(table, task->tid, task->merged);
		table_add(table, "%s", profile_string(profile, task->thread_name));
		break;
	case BY_UNIT:
	case BY_CONTAINER:
	case BY_USER:
	case BY_REASON:
	case BY_CPU:
	case BY_CGROUP:
	case BY_PARENT:
		table_add(table, "%u%s", row->n_processes, row->has_merged_processes ? "+" : "");
		table_add(table, "%s", task_label(profile, grouping, task));
		return;
	case BY_PROCESS:
		add_id(table, task->pid, row->has_merged_processes || (task->pid == 0 && profile->coverage.is_saved));
		table_add(table, "%s", profile_string(profile, task->process_name));
		add_command(table, profile, task);
		return;
	}
	add_process(table, profile, row);
}

int rank_for_display(const struct profile *profile, struct ranking_choice choice, struct ranking *out,
		     uint64_t *ret_whole)
{
	if (profile_rank(profile, choice.grouping, out) < 0)
		return -ENOMEM;
	*ret_whole = 0;
	VEC_FOREACH(row, out)
		*ret_whole += row->self;
	/* Among a handful of samples, every caller up to main would have a row. */
	if (profile_is_too_small(profile) && !choice.is_by_total)
		out->n = VEC_PARTITION(row, out, row->self > 0);
	if (choice.is_by_total)
		ranking_sort_by_total(out);
	out->n = MIN(out->n, choice.max_rows);
	return 0;
}

int print_ranking(const struct profile *profile, struct ranking_choice choice, size_t width, FILE *out)
{
	struct column columns[TABLE_COLUMNS_MAX];
	_cleanup_(table_done) struct table table = { .columns = columns };
	_cleanup_(ranking_done) struct ranking ranking = {};
	uint64_t whole;

	ranking_columns(profile, choice.grouping, columns);
	if (rank_for_display(profile, choice, &ranking, &whole) < 0)
		return -ENOMEM;
	VEC_FOREACH(row, &ranking)
		ranking_add_row(&table, profile, choice.grouping, row, whole);
	return table_print(&table, width, out);
}
