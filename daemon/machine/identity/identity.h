/* identity: which process ran which program. History shares it with the model and keeps it after the process has gone,
 * so what /proc tells a moment after the first sample still reaches that sample. */
#pragma once

#include "daemon/capture/record.h"
#include "daemon/machine/identity/owners.h"

/* A program that keeps forking and exiting has endless ancestors. Those in the middle are forgotten. */
#define ANCESTORS_MAX 64

struct ancestor {
	uint32_t pid;
	uint32_t uid;              /* who may see its name besides root, or UID_UNKNOWN */
	uint64_t serial;           /* 0 if it is not known */
	char name[TASK_NAME_SIZE]; /* when it forked; empty if it is not known */
};

DEFINE_VEC(ancestor_vec, struct ancestor);

/* Whether the process's own user could have debugged it. It is not worked out for root, who sees everything. */
enum debuggable {
	DEBUGGABLE_UNKNOWN,
	DEBUGGABLE_YES,
	DEBUGGABLE_NO, /* at any time that it was looked at */
};

/* What it takes to debug a process without privileges. */
struct debugger {
	uint32_t uid, gid;
};

#define DEBUGGER_NONE ((struct debugger){ .uid = UID_UNKNOWN })

struct identity {
	unsigned n_refs;
	uint32_t pid;
	uint32_t uid; /* when the program began */
	enum debuggable debuggable;
	uint32_t gid;                    /* if it is debuggable, else 0 */
	uint64_t serial;                 /* the same across an exec, different when the pid is reused */
	uint64_t seen_ns;                /* the process existed by then */
	char *executable, *command_line; /* NULL if unknown */
	struct ancestor_vec ancestors;   /* nearest first, as they were when it began */
	bool ancestors_complete;
};

struct identity *identity_new(uint32_t pid, uint64_t serial, uint64_t seen_ns);
void identity_unref(struct identity *identity);

static inline struct identity *identity_ref(struct identity *identity)
{
	if (identity)
		identity->n_refs++;
	return identity;
}

/* Resolves UID_AS_AT_FIRST. */
static inline uint32_t identity_uid(const struct identity *identity, uint32_t uid)
{
	return uid == UID_AS_AT_FIRST ? identity->uid : uid;
}

static inline struct debugger identity_debugger(const struct identity *identity, uint32_t uid)
{
	if (!identity || identity->debuggable != DEBUGGABLE_YES)
		return DEBUGGER_NONE;
	return (struct debugger){ identity_uid(identity, uid), identity->gid };
}

/* A no is final. */
void identity_set_debuggable(struct identity *identity, enum debuggable debuggable, uint32_t gid);

/* Without memory, these leave things unknown. An empty or NULL string changes nothing. */
void identity_describe(struct identity *identity, const char *executable, const char *command_line);
void identity_set_parent(struct identity *identity, struct ancestor ancestor, const struct identity *parent);
void identity_copy_ancestors(struct identity *identity, const struct identity *from);
