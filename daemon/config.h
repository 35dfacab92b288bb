/* config: profd's settings: the defaults, overridden by the configuration file, overridden by flags. */
#pragma once

#include "common/options.h"
#include "common/vec.h"

#define DEFAULT_STATE_DIRECTORY "/var/lib/profd"
#define HISTORY_OFF UINT64_MAX

struct event_setting {
	char *spec;
	unsigned line; /* in the file, or 0 for a flag */
};

DEFINE_VEC(event_setting_vec, struct event_setting);

/* Zero and NULL mean not set. */
struct config {
	char *file, *socket, *group, *state_directory, *cgroup, *replay, *debuginfod_urls;
	uint64_t frequency, stack_size, ring_size;
	uint64_t history_age_ns, history_size; /* either may be HISTORY_OFF */
	struct event_setting_vec events;
	unsigned line; /* that is being read */
};

/* Logs its failures, and returns an exit status. */
int config_load(int argc, char **argv, struct config *config);
void config_done(struct config *config);

/* For config-file.c. Their target is a struct config. */
struct config_key {
	const char *name;
	int (*set)(void *target, const char *value, struct complaint *why);
};

/* `keys` ends with an empty row. A missing file is fine unless it is `required`. Logs its failures. */
int config_read_file(const char *path, bool required, const struct config_key *keys, struct config *config);
