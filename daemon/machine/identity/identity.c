#include "daemon/machine/identity/identity.h"

struct identity *identity_new(uint32_t pid, uint64_t serial, uint64_t seen_ns)
{
	struct identity *identity = malloc(sizeof(*identity));

	if (identity)
		*identity = (struct identity){
			.n_refs = 1, .pid = pid, .uid = UID_UNKNOWN, .serial = serial, .seen_ns = seen_ns
		};
	return identity;
}

void identity_unref(struct identity *identity)
{
	if (!identity || --identity->n_refs > 0)
		return;
	free(identity->executable);
	free(identity->command_line);
	ancestor_vec_done(&identity->ancestors);
	free(identity);
}

void identity_set_debuggable(struct identity *identity, enum debuggable debuggable, uint32_t gid)
{
	if (identity->debuggable == DEBUGGABLE_NO)
		return;
	identity->debuggable = debuggable;
	identity->gid = debuggable == DEBUGGABLE_YES ? gid : 0;
}

static void replace(char **field, const char *text)
{
	if (!text || !*text)
		return;
	free(*field);
	*field = strdup(text);
}

void identity_describe(struct identity *identity, const char *executable, const char *command_line)
{
	replace(&identity->executable, executable);
	replace(&identity->command_line, command_line);
}

void identity_copy_ancestors(struct identity *identity, const struct identity *from)
{
	identity->ancestors.n = 0;
	identity->ancestors_complete =
		ancestor_vec_append(&identity->ancestors, from->ancestors.items, from->ancestors.n) == 0 &&
		from->ancestors_complete;
}

void identity_set_parent(struct identity *identity, struct ancestor ancestor, const struct identity *parent)
{
	identity->ancestors.n = 0;
	identity->ancestors_complete = ancestor.pid == 0;
	if (ancestor.pid == 0)
		return;
	if (parent)
		identity_copy_ancestors(identity, parent);
	if (identity->ancestors.n == ANCESTORS_MAX)
		ancestor_vec_splice(&identity->ancestors, ANCESTORS_MAX / 2, 1, NULL, 0);
	(void)ancestor_vec_splice(&identity->ancestors, 0, 0, &ancestor, 1);
}
