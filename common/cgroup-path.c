#include "common/cgroup-path.h"

#define CONTAINER_ID_LENGTH 64

static bool next_component(const char **path, struct cgroup_name *ret)
{
	const char *start = *path + strspn(*path, "/");
	size_t length = strcspn(start, "/");

	*path = start + length;
	string_set(ret->text, MIN(length + 1, sizeof(ret->text)), start);
	return length > 0;
}

struct cgroup_name cgroup_path_unit(const char *path)
{
	struct cgroup_name unit = {}, component;

	while (next_component(&path, &component))
		if (endswith(component.text, ".service") || endswith(component.text, ".scope"))
			unit = component;
	return unit;
}

/* Docker, containerd, CRI-O and Podman use the bare id, or "RUNTIME-ID", with ".scope" under systemd. conmon, which
 * only watches a container, has its id too. */
static const char *find_container_id(char *component)
{
	size_t length = strlen(component) - (endswith(component, ".scope") ? strlen(".scope") : 0);
	char *id;

	if (length < CONTAINER_ID_LENGTH || strstr(component, "conmon"))
		return NULL;
	component[length] = '\0';
	id = component + length - CONTAINER_ID_LENGTH;
	return strspn(id, "0123456789abcdef") == CONTAINER_ID_LENGTH && (id == component || strchr("-:", id[-1]))
		       ? id
		       : NULL;
}

struct cgroup_name cgroup_path_container(const char *path)
{
	struct cgroup_name container = {}, component;

	for (bool is_below_lxc = false; next_component(&path, &component);) {
		const char *name = is_below_lxc ? component.text : startswith(component.text, "lxc.payload.") ?: find_container_id(component.text);

		if (name)
			STRING_SET(container.text, name);
		is_below_lxc = streq(component.text, "lxc") || streq(component.text, "lxc.payload");
	}
	return container;
}

bool cgroup_path_is_in_unit(const char *path, const char *unit)
{
	struct cgroup_name component;

	while (next_component(&path, &component)) {
		const char *rest = startswith(component.text, unit);

		if (rest && (!*rest || streq(rest, ".service")))
			return true;
	}
	return false;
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
