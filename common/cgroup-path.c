#include "common/cgroup-path.h"

#include "common/pattern.h"

#include <ctype.h>

#define CONTAINER_ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define HEX_DIGITS "0123456789abcdef"
#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789:-_.\\@"

enum level_kind {
	LEVEL_PLAIN,
	LEVEL_SLICE,
	LEVEL_UNIT, /* any but a slice */
};

/* Goes down a path, a level at a time. Zeroed apart from `rest` to begin with. */
struct walk {
	const char *rest;
	unsigned depth;
	enum level_kind kind;
	struct cgroup_name name;
	struct cgroup_name container; /* the innermost one so far */
	struct cgroup_name manager;   /* the container whose systemd this level belongs to; empty for the host's */
	bool is_at_top_of_container;  /* no unit or slice has come since the container began */

	/* The unit that we are in, unless that is known to hold a systemd or a container. systemd leaves what is below
	 * a unit to the unit's own processes, so a name there that looks like a unit's need not be one. */
	struct cgroup_name delegate;
	bool delegate_is_machine;
};

static struct cgroup_name name_from(const char *text, size_t length)
{
	struct cgroup_name name = {};

	memcpy(name.text, text, MIN(length, (size_t)NAME_MAX));
	return name;
}

static bool next_component(const char **path, struct cgroup_name *ret)
{
	const char *start = *path + strspn(*path, "/");
	size_t length = strcspn(start, "/");

	*path = start + length;
	*ret = name_from(start, length);
	return length > 0;
}

struct cgroup_name unit_name_unescape(const char *text, size_t length)
{
	struct cgroup_name escaped = name_from(text, length), plain = {};
	char *out = plain.text;

	for (const char *in = escaped.text; *in; out++) {
		long byte = 0;

		if (startswith(in, "\\x") && isxdigit((unsigned char)in[2]) && isxdigit((unsigned char)in[3]))
			byte = strtol((char[]){ in[2], in[3], '\0' }, NULL, 16);
		if (byte == 0 || byte == '/') {
			*out = *in++;
		} else {
			*out = (char)byte;
			in += strlen("\\xNN");
		}
	}
	return plain;
}

struct cgroup_name container_short_name(const char *container)
{
	size_t length = strlen(container);

	if (length == CONTAINER_ID_LENGTH && strspn(container, HEX_DIGITS) == length)
		length = SHORT_ID_LENGTH;
	return name_from(container, length);
}

/* By systemd's rules for a unit's name. A template, such as getty@.service, has no cgroup. */
static enum level_kind kind_of(const char *name)
{
	static const char *const types_with_processes[] = { ".service", ".scope", ".socket", ".mount", ".swap" };
	const char *type = strrchr(name, '.'), *at = strchr(name, '@');

	if (!type || type == name || name[strspn(name, UNIT_CHARACTERS)] || at == name || (at && at + 1 == type))
		return LEVEL_PLAIN;
	if (streq(type, ".slice") && !at)
		return LEVEL_SLICE;
	ARRAY_FOREACH(known, types_with_processes)
		if (streq(type, *known))
			return LEVEL_UNIT;
	return LEVEL_PLAIN;
}

/* Docker, containerd, CRI-O and Podman use the bare id, or "RUNTIME-ID", with ".scope" under systemd. conmon, which
 * only watches a container, has its id too. */
static struct cgroup_name find_container_id(const char *name)
{
	size_t length = strlen(name) - (endswith(name, ".scope") ? strlen(".scope") : 0);
	const char *id;

	if (length < CONTAINER_ID_LENGTH || strstr(name, "conmon"))
		return (struct cgroup_name){};
	id = name + length - CONTAINER_ID_LENGTH;
	if (strspn(id, HEX_DIGITS) != CONTAINER_ID_LENGTH || (id > name && !strchr("-:", id[-1])))
		return (struct cgroup_name){};
	return name_from(id, CONTAINER_ID_LENGTH);
}

/* The container that a runtime has named this level after, if any. */
static struct cgroup_name find_named_container(const char *name, const char *parent)
{
	const char *of_lxc = startswith(name, "lxc.payload.");

	if (streq(parent, "lxc") || streq(parent, "lxc.payload"))
		return name_from(name, strlen(name));
	if (of_lxc)
		return name_from(of_lxc, strlen(of_lxc));
	return find_container_id(name);
}

/* A machine runs in systemd-nspawn@NAME.service, machine-NAME.scope or NAME.scope, depending on how it was started. */
static struct cgroup_name machine_name(const char *unit)
{
	const char *type = strrchr(unit, '.'), *at = strchr(unit, '@'), *name = unit;

	if (at)
		name = at + 1;
	else if (startswith(unit, "machine-") && streq(type, ".scope") && type > unit + strlen("machine-"))
		name = unit + strlen("machine-");
	return unit_name_unescape(name, (size_t)(type - name));
}

static void enter_container(struct walk *walk, struct cgroup_name container)
{
	walk->container = container;
	walk->delegate = (struct cgroup_name){};
	walk->is_at_top_of_container = true;
}

/* Finds the containers that the level above does not name as such. */
static void look_for_unnamed_container(struct walk *walk, const struct cgroup_name *parent, enum level_kind parent_kind)
{
	const char *name = walk->name.text;
	/* What every systemd makes at the top of its tree. */
	bool shows_systemd = walk->kind == LEVEL_SLICE || streq(name, "init.scope");

	if (*walk->delegate.text) {
		/* systemd-nspawn itself stays beside "payload", in "supervisor". */
		bool is_payload = walk->delegate_is_machine && parent_kind == LEVEL_UNIT && streq(name, "payload");

		if (is_payload || shows_systemd || (walk->kind == LEVEL_UNIT && endswith(name, ".mount")))
			enter_container(walk, machine_name(walk->delegate.text));
		else
			walk->kind = LEVEL_PLAIN;
		return;
	}
	/* A tree that is only one level down is taken for the host's own, moved there as a whole. */
	if (shows_systemd && parent_kind == LEVEL_PLAIN && !walk->is_at_top_of_container && walk->depth > 2)
		enter_container(walk, *parent);
}

static bool walk_next(struct walk *walk)
{
	struct cgroup_name parent = walk->name, component, container;
	enum level_kind parent_kind = walk->kind;
	const char *unescaped;

	if (!next_component(&walk->rest, &component))
		return false;
	walk->depth++;
	/* systemd puts '_' before a name that could be one of the kernel's files, such as memory.service. */
	unescaped = startswith(component.text, "_") ?: component.text;
	walk->kind = kind_of(unescaped);
	STRING_SET(walk->name.text, walk->kind == LEVEL_PLAIN ? component.text : unescaped);

	look_for_unnamed_container(walk, &parent, parent_kind);
	walk->manager = walk->container;
	if (walk->kind != LEVEL_PLAIN)
		walk->is_at_top_of_container = false;
	/* These two run a user's systemd, which belongs to the system that it is in. */
	if (walk->kind == LEVEL_UNIT && !startswith(unescaped, "user@") && !startswith(unescaped, "capsule@")) {
		walk->delegate = walk->name;
		walk->delegate_is_machine = streq(parent.text, "machine.slice") ||
					    startswith(unescaped, "systemd-nspawn@") ||
					    startswith(unescaped, "machine-");
	}
	container = find_named_container(component.text, parent.text);
	if (*container.text)
		enter_container(walk, container);
	return true;
}

static struct cgroup_name qualified_name(const struct walk *walk)
{
	struct cgroup_name name;

	if (!*walk->manager.text)
		return walk->name;
	snprintf(name.text, sizeof(name.text), "%.*s/%.*s", NAME_MAX, container_short_name(walk->manager.text).text,
		 NAME_MAX, walk->name.text);
	return name;
}

struct cgroup_name cgroup_path_unit(const char *path)
{
	struct walk walk = { .rest = path };
	struct cgroup_name unit = {};

	while (walk_next(&walk))
		if (walk.kind == LEVEL_UNIT)
			unit = qualified_name(&walk);
	return unit;
}

struct cgroup_name cgroup_path_container(const char *path)
{
	struct walk walk = { .rest = path };

	while (walk_next(&walk))
		continue;
	return walk.container;
}

static bool is_unit(const char *name, const char *wanted)
{
	const char *rest = startswith(name, wanted);
	struct cgroup_name stem;

	if (rest && (!*rest || streq(rest, ".service") || (*rest == '@' && endswith(rest, ".service"))))
		return true;
	STRING_SET(stem.text, name);
	if (endswith(name, ".service"))
		stem.text[strlen(stem.text) - strlen(".service")] = '\0';
	return name_matches_glob(name, wanted) || name_matches_glob(stem.text, wanted);
}

static bool unit_name_matches(const char *name, const char *wanted)
{
	return name_list_any(wanted, is_unit, name);
}

bool cgroup_path_is_in_unit(const char *path, const char *unit)
{
	struct walk walk = { .rest = path };

	while (walk_next(&walk))
		if (walk.kind != LEVEL_PLAIN && unit_name_matches(qualified_name(&walk).text, unit))
			return true;
	return false;
}

bool cgroup_path_is_in_container(const char *path, const char *beginning, const char *unit)
{
	bool is_in_container = false, is_in_unit = !*unit || cgroup_path_is_in_unit(path, unit);
	struct walk walk = { .rest = path };

	while (walk_next(&walk)) {
		if (*walk.container.text && startswith(walk.container.text, beginning))
			is_in_container = true;
		if (walk.kind != LEVEL_PLAIN && unit_name_matches(walk.name.text, unit))
			is_in_unit = true;
	}
	return is_in_container && is_in_unit;
}

bool cgroup_path_is_under(const char *path, const char *ancestor)
{
	struct cgroup_name wanted, found;

	ancestor = startswith(ancestor, "/sys/fs/cgroup/unified") ?: startswith(ancestor, "/sys/fs/cgroup") ?: ancestor;
	while (next_component(&ancestor, &wanted))
		if (!next_component(&path, &found) || !streq(found.text, wanted.text))
			return false;
	return true;
}
