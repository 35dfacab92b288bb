#include "daemon/capture/proc/snapshot.h"

#include "common/clock.h"
#include "daemon/capture/maps-line.h"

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

struct ids {
	uint32_t effective;
	bool are_one;
};

/* The kernel escapes a newline in the name, so no line can be forged. */
static char *find_line(char *status, const char *label)
{
	char *line = strstr(status, label);

	return line ? line + strlen(label) : NULL;
}

/* The line has the real id, the effective one and the saved one. */
static struct ids parse_ids(char *line)
{
	uint32_t ids[3];

	ARRAY_FOREACH(id, ids) {
		if (!line || *line != '\t')
			return (struct ids){ UINT32_MAX, false };
		*id = (uint32_t)strtoul(line, &line, 10);
	}
	return (struct ids){ ids[1], ids[0] == ids[1] && ids[1] == ids[2] };
}

/* By the kernel's rule in __ptrace_may_access(). */
static void parse_status(char *status, struct snapshot *snapshot)
{
	const struct snapshot_header *header = &snapshot->header;
	struct ids users = parse_ids(find_line(status, "\nUid:")), groups = parse_ids(find_line(status, "\nGid:"));
	const char *capabilities = find_line(status, "\nCapPrm:");
	bool is_within_users_power = capabilities && strtoull(capabilities, NULL, 16) == 0;

	/* The maker of a user namespace has every capability in it. */
	if (header->has_own_users)
		is_within_users_power = header->users_owner == users.effective;
	snapshot->uid = users.effective;
	snapshot->gid = groups.effective;
	snapshot->is_debuggable =
		users.are_one && groups.are_one && header->files_uid == users.effective && is_within_users_power;
}

int snapshot_parse(char *bytes, size_t size, struct snapshot *ret)
{
	struct cursor cursor = cursor_over(bytes, size);
	struct snapshot snapshot = { .executable = "" };
	char *stat, *status, *arguments;
	size_t length = 0;

	cursor_copy(&cursor, &snapshot.header, sizeof(snapshot.header));
	if (cursor.failed)
		return -EBADMSG;
	if (snapshot.header.error == 0 && snapshot.header.depth == SNAPSHOT_COMMAND_LINE) {
		arguments = take_section(&cursor, &length);
		if (!arguments)
			return -EBADMSG;
		snapshot.arguments = cursor_over(arguments, length);
	} else if (snapshot.header.error == 0) {
		stat = take_section(&cursor, &length);
		status = take_section(&cursor, &length);
		snapshot.executable = take_section(&cursor, &length);
		arguments = take_section(&cursor, &length);
		if (!stat || !status || !snapshot.executable || !arguments)
			return -EBADMSG;
		/* The file of a process that was just reaped is empty. */
		if (parse_stat(stat, &snapshot) < 0)
			snapshot.header.error = -ESRCH;
		parse_status(status, &snapshot);
		snapshot.arguments = cursor_over(arguments, length);
		if (snapshot.header.depth == SNAPSHOT_FULL) {
			snapshot.maps = take_section(&cursor, &length);
			snapshot.threads = cursor;
		}
	}
	*ret = snapshot;
	return 0;
}

static bool are_of_one_file(const struct map_record *a, const struct map_record *b)
{
	return a->inode.number != 0 && memcmp(&a->inode, &b->inode, sizeof(a->inode)) == 0;
}

/* Anonymous code in the midst of a file's maps is that file's text, which the program has moved to huge pages. */
static void restore_moved_text(const struct snapshot *snapshot, struct map_record *map)
{
	const struct map_record *last = &snapshot->last_map;
	struct map_record next;
	int is_next_executable;

	if (!snapshot->maps || last->end != map->start || !map_path_is_anonymous(map->path))
		return;
	is_next_executable = maps_parse_line(snapshot->maps, &next);
	if (is_next_executable < 0 || next.start != map->end || !are_of_one_file(last, &next) ||
	    next.file_offset <= last->file_offset)
		return;
	map->path = last->path;
	map->inode = last->inode;
	if (snapshot->is_last_executable)
		map->file_offset = last->file_offset + (last->end - last->start);
	else if (is_next_executable)
		map->file_offset = next.file_offset - (map->end - map->start);
	else
		map->file_offset = FILE_OFFSET_OF_TEXT;
}

bool snapshot_next_map(struct snapshot *snapshot, struct map_record *ret)
{
	while (snapshot->maps) {
		int is_executable = maps_parse_line(strsep(&snapshot->maps, "\n"), ret);

		if (is_executable < 0)
			continue;
		if (is_executable)
			restore_moved_text(snapshot, ret);
		snapshot->last_map = *ret;
		snapshot->is_last_executable = is_executable;
		if (is_executable)
			return true;
	}
	return false;
}

bool snapshot_next_thread(struct snapshot *snapshot, struct snapshot_thread *ret)
{
	cursor_copy(&snapshot->threads, ret, sizeof(*ret));
	ret->name[TASK_NAME_SIZE - 1] = '\0';
	return !snapshot->threads.failed;
}
