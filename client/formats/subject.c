#include "client/formats/subject.h"

#include <ctype.h>

#include "common/text.h"

#define SEPARATOR ", "

static void print_ids(const char *kind, const struct id_list *list, FILE *out)
{
	if (list->n > 0)
		fprintf(out, SEPARATOR "%s", kind);
	for (size_t i = 0; i < list->n; i++)
		fprintf(out, " %u", list->ids[i]);
}

static void print_name(const char *kind, const char *name, FILE *out)
{
	if (*name)
		fprintf(out, SEPARATOR "%s %s", kind, name);
}

char *subject_of(const struct filter *filter)
{
	_cleanup_free_ char *text = NULL;
	size_t size, first = strlen(SEPARATOR);
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (filter_selects_all(filter))
		fputs(SEPARATOR "all processes", out);
	print_ids("process", &filter->pids, out);
	if (filter->children)
		fputs(" with children", out);
	print_ids("thread", &filter->tids, out);
	print_name("name", filter->comm, out);
	print_name("unit", filter->unit, out);
	print_name("cgroup", filter->cgroup, out);
	print_name("container", filter->container, out);
	print_ids("user", &(struct id_list){ { filter->uid }, filter->has_uid }, out);
	print_name("CPU", filter->has_cpus ? cpuset_format(&filter->cpus).text : "", out);
	print_name("stacks with", filter->focus, out);
	print_name("stacks without", filter->ignore, out);
	print_name("hiding", filter->hide, out);
	if (filter->waits != 0 && filter->waits != WAITS_ALL)
		print_name("waits for", wait_reasons_format(filter->waits).text, out);
	if (fclose(out) != 0)
		return NULL;
	text[first] = (char)toupper(text[first]);
	return text_escaped(text + first);
}
