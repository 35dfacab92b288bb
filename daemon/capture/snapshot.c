#include "daemon/capture/snapshot.h"

#include "common/clock.h"

/* Fields of /proc/PID/stat, counted from the one after the name. */
enum {
	STAT_STATE = 0,
	STAT_PARENT = 1,
	STAT_START_TICKS = 19
};

static char *take_section(struct cursor *cursor, size_t *ret_length)
{
	struct cursor section = cursor_take(cursor, cursor_u32(cursor));

	if (section.left == 0 || section.at[section.left - 1] != '\0')
		return NULL;
	*ret_length = section.left - 1;
	return (char *)section.at;
}

static int parse_stat(char *stat, struct snapshot *snapshot)
{
	/* The name can hold anything, brackets included. */
	char *rest = strrchr(stat, ')'), *fields[STAT_START_TICKS + 1];
	uint64_t start_ns;

	if (!rest)
		return -EBADMSG;
	rest++;
	ARRAY_FOREACH(field, fields) {
		*field = strtok_r(rest, " ", &rest);
		if (!*field)
			return -EBADMSG;
	}
	start_ns = strtoull(fields[STAT_START_TICKS], NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
	snapshot->leader_exited = strpbrk(fields[STAT_STATE], "ZX");
	snapshot->parent_pid = (uint32_t)strtoul(fields[STAT_PARENT], NULL, 10);
	snapshot->started_ns = (uint64_t)MAX((int64_t)(start_ns - snapshot->header.suspended_ns), 0);
	return 0;
}

/* The line has the real user, then the effective one. The kernel escapes a newline in the name before it. */
static uint32_t parse_effective_uid(const char *status)
{
	const char *line = strstr(status, "\nUid:\t"), *tab = line ? strchr(line + strlen("\nUid:\t"), '\t') : NULL;

	return tab ? (uint32_t)strtoul(tab, NULL, 10) : UINT32_MAX;
}

static char *join_arguments(char *arguments, size_t length)
{
	while (length > 0 && arguments[length - 1] == '\0')
		length--;
	for (size_t i = 0; i < length; i++)
		if (arguments[i] == '\0')
			arguments[i] = ' ';
	return arguments;
}

int snapshot_parse(char *bytes, size_t size, struct snapshot *ret)
{
	struct cursor cursor = cursor_over(bytes, size);
	struct snapshot snapshot = { .executable = "", .command_line = "" };
	char *stat, *status, *arguments;
	size_t length = 0;

	cursor_copy(&cursor, &snapshot.header, sizeof(snapshot.header));
	if (cursor.failed)
		return -EBADMSG;
	if (snapshot.header.error == 0) {
		stat = take_section(&cursor, &length);
		status = take_section(&cursor, &length);
		snapshot.executable = take_section(&cursor, &length);
		arguments = take_section(&cursor, &length);
		if (!stat || !status || !snapshot.executable || !arguments)
			return -EBADMSG;
		/* The file of a process that was just reaped is empty. */
		if (parse_stat(stat, &snapshot) < 0)
			snapshot.header.error = -ESRCH;
		snapshot.uid = parse_effective_uid(status);
		snapshot.command_line = join_arguments(arguments, length);
		if (snapshot.header.depth == SNAPSHOT_FULL) {
			snapshot.maps = take_section(&cursor, &length);
			snapshot.threads = cursor;
		}
	}
	*ret = snapshot;
	return 0;
}

/* Reads a number and the one character after it. */
static uint64_t take_number(char **at, int base)
{
	uint64_t number = strtoull(*at, at, base);

	*at += **at != '\0';
	return number;
}

int maps_parse_line(char *line, struct map_record *ret)
{
	struct map_record map = {};
	bool executable;

	map.start = take_number(&line, 16);
	map.end = take_number(&line, 16);
	if (strnlen(line, sizeof("r-xp")) < sizeof("r-xp") || map.start >= map.end)
		return -EBADMSG;
	executable = line[2] == 'x';
	line += sizeof("r-xp");
	map.file_offset = take_number(&line, 16);
	map.inode.major = (uint32_t)take_number(&line, 16);
	map.inode.minor = (uint32_t)take_number(&line, 16);
	map.inode.number = take_number(&line, 10);
	line += strspn(line, " ");
	map.path = *line ? line : "//anon";
	*ret = map;
	return executable;
}

bool snapshot_next_map(struct snapshot *snapshot, struct map_record *ret)
{
	while (snapshot->maps)
		if (maps_parse_line(strsep(&snapshot->maps, "\n"), ret) > 0)
			return true;
	return false;
}

bool snapshot_next_thread(struct snapshot *snapshot, struct snapshot_thread *ret)
{
	cursor_copy(&snapshot->threads, ret, sizeof(*ret));
	ret->name[TASK_NAME_SIZE - 1] = '\0';
	return !snapshot->threads.failed;
}
