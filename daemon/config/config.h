/* config: profd's settings: the defaults, overridden by the configuration file, overridden by flags. */
#pragma once

#include "common/options.h"
#include "common/socket-path.h"
#include "common/vec.h"
#include "daemon/machine/identity/command-line.h"

#define DEFAULT_STATE_DIRECTORY "/var/lib/profd"
#define SETTING_OFF UINT64_MAX

struct event_setting {
	char *spec;
	unsigned line; /* in the file, or 0 for a flag */
};

DEFINE_VEC(event_setting_vec, struct event_setting);

/* Zero and NULL mean not set. */
struct config {
	char *file, *socket, *group, *state_directory, *cgroup, *replay, *debuginfod_urls;
	uint64_t frequency, stack_size, ring_size;
	/* These may be SETTING_OFF. The budgets of CPU time are in millionths of a core. */
	uint64_t history_age_ns, history_size, cpu_budget, memory_budget, wait_frequency, wait_budget;
	gid_t group_id; /* NO_GROUP if there is none */
	enum command_lines command_lines;
	bool has_command_lines, is_check;
	struct event_setting_vec events;
	unsigned line; /* that is being read */
	int argc;
	char **argv;
};

/* These two block, log their failures, and return an exit status. */
int config_load(int argc, char **argv, struct config **ret);

/* What only a restart can change stays as it is, with a warning. */
int config_reload(const struct config *old, struct config **ret);

void config_free(struct config *config);
DEFINE_CLEANUP(struct config *, config_free);

const char *config_state_directory(const struct config *config);
bool config_stores_history(const struct config *config);

/* For config-file.c. Their target is a struct config. */
struct config_key {
	const char *name;
	int (*set)(void *target, const char *value, struct complaint *why);
};

/* `keys` ends with an empty row. A missing file is fine unless it is `required`. Logs its failures. */
int config_read_file(const char *path, bool required, const struct config_key *keys, struct config *config);
