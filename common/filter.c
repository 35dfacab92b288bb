#include "common/filter.h"

#include <event2/http.h>
#include <pwd.h>

#include "common/clock.h"
#include "common/parse.h"

/* PID_MAX_LIMIT in the kernel. */
#define PID_LIMIT (4 * 1024 * 1024)

bool id_list_has(const struct id_list *list, uint32_t id)
{
	for (size_t i = 0; i < list->n; i++)
		if (list->ids[i] == id)
			return true;
	return false;
}

/* Spaces and newlines separate too, for "$(pidof x)" and "$(pgrep x)". */
static int add_ids(struct id_list *list, const char *text, const char *what, struct complaint *why)
{
	static const char separators[] = ", \n";
	_cleanup_free_ char *copy = strdup(text);
	char *rest;
	uint64_t id;

	if (!copy)
		return -ENOMEM;
	if (text[strspn(text, separators)] == '\0')
		return complain(why, "The value is empty. Give %s.", what);
	for (char *word = strtok_r(copy, separators, &rest); word; word = strtok_r(NULL, separators, &rest)) {
		if (parse_bounded(word, what, 1, PID_LIMIT, &id, why) < 0)
			return -EINVAL;
		if (list->n == FILTER_IDS_MAX)
			return complain(why, "At most %d ids can be given. Select by --comm or --children instead.",
					FILTER_IDS_MAX);
		list->ids[list->n++] = (uint32_t)id;
	}
	return 0;
}

static int set_name(char *name, size_t size, const char *value, struct complaint *why)
{
	if (*name)
		return complain(why, "It is given twice, and takes only one name.");
	if (!*value || strlen(value) >= size)
		return complain(why, "Give a name of 1 to %zu bytes.", size - 1);
	string_set(name, size, value);
	return 0;
}

int filter_set_pid(void *target, const char *value, struct complaint *why)
{
	return add_ids(&((struct filter *)target)->pids, value, "a process id", why);
}

static int set_tid(void *target, const char *value, struct complaint *why)
{
	return add_ids(&((struct filter *)target)->tids, value, "a thread id", why);
}

static int set_children(void *target, const char *value, struct complaint *why)
{
	((struct filter *)target)->children = true;
	return 0;
}

static int set_native(void *target, const char *value, struct complaint *why)
{
	((struct filter *)target)->is_native = true;
	return 0;
}

#define DEFINE_NAME_SETTER(member)                                                                                     \
	static int set_##member(void *target, const char *value, struct complaint *why)                                \
	{                                                                                                              \
		struct filter *filter = target;                                                                        \
		return set_name(filter->member, sizeof(filter->member), value, why);                                   \
	}                                                                                                              \
	struct filter

DEFINE_NAME_SETTER(event);
DEFINE_NAME_SETTER(cgroup);
DEFINE_NAME_SETTER(container);

static int add_names(char *list, const char *value, struct complaint *why)
{
	size_t used = strlen(list);

	if (!value[strspn(value, ",")])
		return complain(why, "The value is empty. Give a name, a list such as a,b or a glob such as 'a*'.");
	if (used + 1 + strlen(value) >= PATTERN_SIZE)
		return complain(why, "The names may have %d bytes in all. Use a glob, such as 'a*'.", PATTERN_SIZE - 2);
	snprintf(list + used, PATTERN_SIZE - used, "%s%s", used > 0 ? "," : "", value);
	return 0;
}

static int set_comm(void *target, const char *value, struct complaint *why)
{
	return add_names(((struct filter *)target)->comm, value, why);
}

static int set_unit(void *target, const char *value, struct complaint *why)
{
	return add_names(((struct filter *)target)->unit, value, why);
}

static int set_focus(void *target, const char *value, struct complaint *why)
{
	return pattern_add(((struct filter *)target)->focus, value, why);
}

static int set_ignore(void *target, const char *value, struct complaint *why)
{
	return pattern_add(((struct filter *)target)->ignore, value, why);
}

static int set_hide(void *target, const char *value, struct complaint *why)
{
	return pattern_add(((struct filter *)target)->hide, value, why);
}

static int set_cpu(void *target, const char *value, struct complaint *why)
{
	struct filter *filter = target;

	if (filter->has_cpus)
		return complain(why, "It is given twice. Join the lists with a comma.");
	filter->has_cpus = true;
	return cpuset_parse(value, &filter->cpus, why);
}

static int set_wait(void *target, const char *value, struct complaint *why)
{
	return wait_reasons_parse(value, &((struct filter *)target)->waits, why);
}

bool filter_takes_user_names;

static int set_user(void *target, const char *value, struct complaint *why)
{
	struct filter *filter = target;
	const struct passwd *user;
	uint64_t uid;

	if (filter->has_uid)
		return complain(why, "It is given twice, and takes only one user.");
	if (filter_takes_user_names && parse_u64(value, &uid) < 0) {
		user = getpwnam(value);
		if (!user)
			return complain(
				why, "There is no user '%s' on this machine. For a container's user, give the number.",
				value);
		uid = user->pw_uid;
	} else if (parse_bounded(value, "a user's number", 0, UINT32_MAX - 2, &uid, why) < 0) {
		return -EINVAL;
	}
	filter->has_uid = true;
	filter->uid = (uint32_t)uid;
	return 0;
}

const struct opt filter_opts[] = {
	{ "pid", 'p', "N[,N]", "These processes", filter_set_pid },
	{ "children", 0, NULL, "With --pid: also all that they started", set_children },
	{ "tid", 't', "N[,N]", "These threads", set_tid },
	{ "comm", 0, "NAME[,...]", "Processes or threads of these names, which may be globs", set_comm },
	{ "unit", 'u', "NAME[,...]", "These systemd units, slices or globs; CONTAINER/NAME for a container's",
	  set_unit },
	{ "cgroup", 0, "PATH", "This cgroup and what is below it", set_cgroup },
	{ "container", 0, "ID", "The container whose id or name begins like this", set_container },
	{ "user", 0, "NAME", "Processes that ran as this user, by name or number", set_user },
	{ "cpu", 0, "LIST", "Samples on these CPUs, such as 0-3,8", set_cpu },
	{ "event", 'e', "NAME", "This event instead of the first: wait for time off the CPU, wall for both",
	  set_event },
	{ "wait", 'w', "REASON", "Only these waits, such as lock,disk,throttled; or all", set_wait },
	{ "native", 0, NULL, "Show an interpreter's own C functions too", set_native },
	{ "focus", 0, "REGEX", "Only the stacks that have such a function", set_focus },
	{ "ignore", 0, "REGEX", "Only the stacks that have no such function", set_ignore },
	{},
};

const struct opt hide_opts[] = {
	{ "hide", 0, "REGEX", "Leave such functions out, and give their time to their callers", set_hide },
	{},
};

int filter_set_since(void *target, const char *value, struct complaint *why)
{
	struct filter *filter = target;

	if (filter->since.kind != MOMENT_UNSET)
		return complain(why, "It is given twice, and takes only one time.");
	return parse_moment(value, clock_ns(CLOCK_REALTIME), &filter->since, why);
}

/* `text` is the filter's own for this option. The other option may come later, and then both are read again. */
static int set_period_text(struct filter *filter, char *text, const char *value, struct complaint *why)
{
	if (*text)
		return complain(why, "It is given twice, and takes only one time.");
	if (!*value)
		return complain(why, "The value is empty. Write it like 10m or 14:03.");
	if (strlen(value) >= TIME_TEXT_MAX)
		return complain(why, "This is too long for a time. Write it like 10m or 14:03.");
	string_set(text, TIME_TEXT_MAX, value);
	return parse_since_until(filter->since_text, filter->until_text, clock_ns(CLOCK_REALTIME), &filter->since,
				 &filter->until, why);
}

static int set_since(void *target, const char *value, struct complaint *why)
{
	struct filter *filter = target;

	return set_period_text(filter, filter->since_text, value, why);
}

static int set_until(void *target, const char *value, struct complaint *why)
{
	struct filter *filter = target;

	return set_period_text(filter, filter->until_text, value, why);
}

const struct opt period_opts[] = {
	{ "since", 'S', "TIME", "From this time, such as 10m or 'Dec 29 14:03'; or 03:10..03:15", set_since },
	{ "until", 'U', "TIME", "Up to this time instead of now", set_until },
	{},
};

bool filter_selects_more_than_ids(const struct filter *filter)
{
	return *filter->comm || *filter->unit || *filter->cgroup || *filter->container || filter->has_cpus ||
	       filter->has_uid || filter_selects_stacks(filter);
}

int filter_validate(struct filter *filter, struct complaint *why)
{
	if (filter->waits != 0 && !*filter->event)
		STRING_SET(filter->event, WAIT_EVENT_NAME);
	if (filter->waits != 0 && !filter_has_waits(filter))
		return complain(why, "--wait goes only with --event wait or --event wall.");
	if (filter->children && filter->pids.n == 0)
		return complain(why, "--children needs --pid, to say whose children.");
	if (moments_are_out_of_order(filter->since, filter->until))
		return complain(why, "--since must be before --until, as in --since 10m --until 5m.");
	return 0;
}

static void write_ids(FILE *out, const char *key, const struct id_list *list)
{
	for (size_t i = 0; i < list->n; i++)
		fprintf(out, "%s=%u&", key, list->ids[i]);
}

static void write_name(FILE *out, const char *key, const char *name)
{
	_cleanup_free_ char *encoded = evhttp_uriencode(name, -1, false);

	/* Without memory the value is empty, which the daemon refuses. */
	if (*name)
		fprintf(out, "%s=%s&", key, encoded ?: "");
}

void filter_write_query(const struct filter *filter, FILE *out)
{
	write_ids(out, "pid", &filter->pids);
	write_ids(out, "tid", &filter->tids);
	write_name(out, "comm", filter->comm);
	write_name(out, "unit", filter->unit);
	write_name(out, "cgroup", filter->cgroup);
	write_name(out, "container", filter->container);
	write_name(out, "event", filter->event);
	write_name(out, "focus", filter->focus);
	write_name(out, "ignore", filter->ignore);
	if (filter->waits != 0)
		fprintf(out, "wait=%s&", wait_reasons_format(filter->waits).text);
	if (filter->since.kind != MOMENT_UNSET)
		fprintf(out, "since=%s&", moment_format(filter->since).text);
	if (filter->until.kind != MOMENT_UNSET)
		fprintf(out, "until=%s&", moment_format(filter->until).text);
	if (filter->has_uid)
		fprintf(out, "user=%u&", filter->uid);
	if (filter->children)
		fputs("children=1&", out);
	if (filter->is_native)
		fputs("native=1&", out);
	if (filter->has_cpus) {
		const char *separator = "cpu=";

		CPUSET_FOREACH(cpu, &filter->cpus) {
			fprintf(out, "%s%u", separator, cpu);
			separator = ",";
		}
		fputc('&', out);
	}
}

static void print_id_option(const char *option, const struct id_list *list, FILE *out)
{
	for (size_t i = 0; i < list->n; i++)
		fprintf(out, "%s%s%u", i == 0 ? option : "", i == 0 ? " " : ",", list->ids[i]);
}

void print_shell_option(const char *option, const char *value, FILE *out)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%_+:,./-";

	if (!*value)
		return;
	if (value[strspn(value, plain)] == '\0') {
		fprintf(out, "%s %s", option, value);
		return;
	}
	fprintf(out, "%s '", option);
	for (; *value; value++)
		fprintf(out, *value == '\'' ? "'\\''" : "%c", *value);
	fputc('\'', out);
}

char *filter_format_options(const struct filter *filter)
{
	_cleanup_free_ char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	print_id_option(" --pid", &filter->pids, out);
	if (filter->children)
		fputs(" --children", out);
	print_id_option(" --tid", &filter->tids, out);
	print_shell_option(" --comm", filter->comm, out);
	print_shell_option(" --unit", filter->unit, out);
	print_shell_option(" --cgroup", filter->cgroup, out);
	print_shell_option(" --container", filter->container, out);
	print_id_option(" --user", &(struct id_list){ { filter->uid }, filter->has_uid }, out);
	print_shell_option(" --cpu", filter->has_cpus ? cpuset_format(&filter->cpus).text : "", out);
	print_shell_option(" --focus", filter->focus, out);
	print_shell_option(" --ignore", filter->ignore, out);
	print_shell_option(" --hide", filter->hide, out);
	if (fclose(out) != 0)
		return NULL;
	return TAKE_PTR(text);
}

char *filter_format_event(const struct filter *filter)
{
	bool has_reasons = filter->waits != 0 && filter->waits != WAITS_HELD_UP;
	_cleanup_free_ char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (!has_reasons || !streq(filter->event, WAIT_EVENT_NAME))
		print_shell_option(" --event", filter->event, out);
	if (has_reasons)
		print_shell_option(" --wait", wait_reasons_format(filter->waits).text, out);
	if (fclose(out) != 0)
		return NULL;
	return TAKE_PTR(text);
}
