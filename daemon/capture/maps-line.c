#include "daemon/capture/maps-line.h"

/* Such as "r-xp", and the space after it. */
#define PERMISSIONS_WIDTH 5

/* Reads a number and the one character after it. */
static uint64_t take_number(char **at, int base)
{
	uint64_t number = strtoull(*at, at, base);

	if (**at != '\0')
		(*at)++;
	return number;
}

int maps_parse_line(char *line, struct map_record *ret)
{
	struct map_record map = {};
	bool is_executable;

	map.start = take_number(&line, 16);
	map.end = take_number(&line, 16);
	if (strnlen(line, PERMISSIONS_WIDTH) < PERMISSIONS_WIDTH || map.start >= map.end)
		return -EBADMSG;
	is_executable = line[2] == 'x';
	line += PERMISSIONS_WIDTH;
	map.file_offset = take_number(&line, 16);
	map.inode.major = (uint32_t)take_number(&line, 16);
	map.inode.minor = (uint32_t)take_number(&line, 16);
	map.inode.number = take_number(&line, 10);
	line += strspn(line, " ");
	/* That is the path which the kernel's records give to anonymous memory. */
	map.path = *line ? line : "//anon";
	*ret = map;
	return is_executable;
}
