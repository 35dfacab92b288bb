#include "daemon/config/config.h"

#include <grp.h>
#include <strings.h>

#include "common/clock.h"
#include "common/parse.h"
#include "common/socket-path.h"
#include "common/time-expr.h"
#include "common/wait-reason.h"

#define DEFAULT_FREQUENCY 99
#define DEFAULT_WAIT_FREQUENCY 1
#define DEFAULT_WAIT_BUDGET 12000
#define DEFAULT_HISTORY_AGE_NS (NS_PER_S * 7 * 86400)
#define DEFAULT_HISTORY_SIZE (1024 * MIB)

/* The most that fits in a record. */
#define STACK_SIZE_MAX 65528

static void clear_events(struct config *config)
{
	VEC_FOREACH(event, &config->events)
		free(event->spec);
	event_setting_vec_done(&config->events);
}

static void config_done(struct config *config)
{
	free(config->file);
	free(config->socket);
	free(config->group);
	free(config->state_directory);
	free(config->cgroup);
	free(config->replay);
	free(config->debuginfod_urls);
	clear_events(config);
}

void config_free(struct config *config)
{
	if (config)
		config_done(config);
	free(config);
}

/* In the file, an empty value restores the default, and a path cannot depend on where profd was started. */
static int set_path(const struct config *config, char **path, const char *value, struct complaint *why)
{
	if (config->line > 0 && *value && *value != '/')
		return complain(why, "'%s' is not an absolute path. Begin it with '/'.", value);
	if (config->line == 0 && !*value)
		return complain(why, "The value is empty. Give a path.");
	free(*path);
	*path = *value ? strdup(value) : NULL;
	return *value && !*path ? -ENOMEM : 0;
}

#define DEFINE_PATH_SETTER(member)                                                                                     \
	static int set_##member(void *target, const char *value, struct complaint *why)                                \
	{                                                                                                              \
		return set_path(target, &((struct config *)target)->member, value, why);                               \
	}                                                                                                              \
	struct config

DEFINE_PATH_SETTER(file);
DEFINE_PATH_SETTER(socket);
DEFINE_PATH_SETTER(state_directory);
DEFINE_PATH_SETTER(cgroup);
DEFINE_PATH_SETTER(replay);

static int set_group(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (config->line == 0 && !*value)
		return complain(why, "The value is empty. Give a group's name or number.");
	free(config->group);
	config->group = *value ? strdup(value) : NULL;
	return *value && !config->group ? -ENOMEM : 0;
}

static bool restores_default(const struct config *config, uint64_t *setting, const char *value)
{
	if (config->line == 0 || *value)
		return false;
	*setting = 0;
	return true;
}

static int set_frequency(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->frequency, value))
		return 0;
	return parse_frequency(value, INT32_MAX, &config->frequency, why);
}

static int set_stack_size(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->stack_size, value))
		return 0;
	if (parse_size(value, KIB, 64 * KIB, &config->stack_size, why) < 0)
		return -EINVAL;
	config->stack_size = MIN(config->stack_size, STACK_SIZE_MAX) / 8 * 8;
	return 0;
}

static int set_ring_size(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->ring_size, value))
		return 0;
	if (parse_size(value, 128 * KIB, 1024 * MIB, &config->ring_size, why) < 0)
		return -EINVAL;
	if (!powerof2(config->ring_size))
		return complain(why, "'%s' is not a power of two. Use a size such as 512K or 4M.", value);
	return 0;
}

static bool turns_off(uint64_t *setting, const char *value)
{
	if (strcasecmp(value, "off") != 0 && strcasecmp(value, "no") != 0 && !streq(value, "0"))
		return false;
	*setting = SETTING_OFF;
	return true;
}

static int set_history_age(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->history_age_ns, value) || turns_off(&config->history_age_ns, value))
		return 0;
	if (parse_span(value, &config->history_age_ns, why) < 0)
		return -EINVAL;
	if (config->history_age_ns == 0)
		config->history_age_ns = SETTING_OFF;
	return 0;
}

static int set_history_size(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->history_size, value) || turns_off(&config->history_size, value))
		return 0;
	return parse_size(value, MIB, MIB * MIB, &config->history_size, why);
}

static int set_share_of_core(const struct config *config, uint64_t *setting, const char *value, struct complaint *why)
{
	double percent;
	char *unit;

	if (restores_default(config, setting, value) || turns_off(setting, value))
		return 0;
	percent = strtod(value, &unit);
	if (!streq(unit + strspn(unit, " "), "%") || !(percent >= 0.01 && percent <= 1000))
		return complain(why,
				"'%s' is not a share of one core from 0.01%% to 1000%%. Write it like 2%% or 0.5%%, or "
				"say off.",
				value);
	*setting = (uint64_t)(percent * 1e4 + 0.5);
	return 0;
}

static int set_cpu_budget(void *target, const char *value, struct complaint *why)
{
	return set_share_of_core(target, &((struct config *)target)->cpu_budget, value, why);
}

static int set_wait_budget(void *target, const char *value, struct complaint *why)
{
	return set_share_of_core(target, &((struct config *)target)->wait_budget, value, why);
}

static int set_wait_frequency(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->wait_frequency, value) || turns_off(&config->wait_frequency, value))
		return 0;
	return parse_frequency(value, WAIT_FREQUENCY_MAX, &config->wait_frequency, why);
}

static int set_memory_budget(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (restores_default(config, &config->memory_budget, value) || turns_off(&config->memory_budget, value))
		return 0;
	return parse_size(value, 8 * MIB, MIB * MIB, &config->memory_budget, why);
}

static int set_command_lines(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (strcasecmp(value, "masked") == 0 || (config->line > 0 && !*value))
		config->command_lines = COMMAND_LINES_MASKED;
	else if (strcasecmp(value, "full") == 0)
		config->command_lines = COMMAND_LINES_FULL;
	else if (strcasecmp(value, "none") == 0 || strcasecmp(value, "off") == 0)
		config->command_lines = COMMAND_LINES_NONE;
	else
		return complain(why, "'%s' does not say what to keep of command lines. Use masked, full or none.",
				value);
	config->has_command_lines = true;
	return 0;
}

static int set_check(void *target, const char *value, struct complaint *why)
{
	((struct config *)target)->is_check = true;
	return 0;
}

static int set_debuginfod_urls(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;

	if (config->line == 0 && !value[strspn(value, " ")])
		return complain(why, "The value is empty. Give a server, such as https://debuginfod.debian.net.");
	for (const char *url = value; *(url += strspn(url, " ")); url += strcspn(url, " "))
		if (!startswith(url, "https://") && !startswith(url, "http://") && !startswith(url, "file://"))
			return complain(
				why,
				"'%.*s' is not a server's URL. Begin it with https://, and put spaces between several.",
				(int)strcspn(url, " "), url);
	free(config->debuginfod_urls);
	config->debuginfod_urls = *value ? strdup(value) : NULL;
	return *value && !config->debuginfod_urls ? -ENOMEM : 0;
}

static int add_event(void *target, const char *value, struct complaint *why)
{
	struct config *config = target;
	char *spec;

	if (config->line > 0 && !*value) {
		clear_events(config);
		return 0;
	}
	if (event_setting_vec_reserve(&config->events, 1) < 0)
		return -ENOMEM;
	spec = strdup(value);
	if (!spec)
		return -ENOMEM;
	return event_setting_vec_push(&config->events, (struct event_setting){ spec, config->line });
}

static const struct opt opts[] = {
	{ "config", 'c', "FILE", "Read this file instead of " PROFD_CONFIG_PATH, set_file },
	{ "socket", 0, "PATH", "Listen here instead of " DEFAULT_SOCKET_PATH, set_socket },
	{ "group", 0, "NAME", "Let this group see everything instead of the group " DEFAULT_GROUP, set_group },
	{ "state-dir", 0, "DIR", "Keep history and debug files here instead of " DEFAULT_STATE_DIRECTORY,
	  set_state_directory },
	{ "history-age", 0, "SPAN", "Keep history on disk for this long (7d), or not at all (off)", set_history_age },
	{ "history-size", 0, "SIZE", "The most disk space that history may take (1G)", set_history_size },
	{ "command-lines", 0, "MODE", "Keep command lines with secrets masked (the default), full, or none",
	  set_command_lines },
	{ "frequency", 'F', "HZ", "Samples a second on each busy CPU (99)", set_frequency },
	{ "event", 'e', "SPEC", "Sample this event or {group} instead of cpu-clock; may be repeated", add_event },
	{ "cgroup", 0, "DIR", "Sample only this cgroup v2 directory and what is below it", set_cgroup },
	{ "stack-size", 0, "SIZE", "How much of the stack each sample copies (64K)", set_stack_size },
	{ "ring-size", 0, "SIZE", "Each CPU's buffer for samples (by the rate: 2M at 99 Hz)", set_ring_size },
	{ "cpu-budget", 0, "PERCENT", "Lower the rate above this share of one core (5%, more at a high rate)",
	  set_cpu_budget },
	{ "wait-frequency", 0, "HZ", "Visits a second of each thread, to see what it waits for (1), or off",
	  set_wait_frequency },
	{ "wait-budget", 0, "PERCENT", "Visit only a part of the threads above this share of one core (1.2%)",
	  set_wait_budget },
	{ "memory-budget", 0, "SIZE", "Drop caches above this much memory (256M, and 2M a CPU)", set_memory_budget },
	{ "debuginfod", 0, "URLS", "Fetch missing debug files from these servers", set_debuginfod_urls },
	{ "replay", 0, "FILE", "Serve perf.data (- for a pipe) or a saved profile, and sample nothing", set_replay },
	{ "check", 0, NULL, "Tell whether this machine and configuration will work, and exit", set_check },
	{},
};

static const struct config_key keys[] = {
	{ "Frequency", set_frequency },
	{ "Event", add_event },
	{ "Cgroup", set_cgroup },
	{ "StackSize", set_stack_size },
	{ "RingSize", set_ring_size },
	{ "CPUBudget", set_cpu_budget },
	{ "WaitFrequency", set_wait_frequency },
	{ "WaitBudget", set_wait_budget },
	{ "MemoryBudget", set_memory_budget },
	{ "Socket", set_socket },
	{ "Group", set_group },
	{ "StateDirectory", set_state_directory },
	{ "HistoryAge", set_history_age },
	{ "HistorySize", set_history_size },
	{ "CommandLines", set_command_lines },
	{ "DebuginfodURLs", set_debuginfod_urls },
	{},
};

static void fill_text(char **setting, char **from_file)
{
	if (!*setting)
		*setting = TAKE_PTR(*from_file);
}

static void fill_number(uint64_t *setting, uint64_t from_file, uint64_t default_value)
{
	if (*setting == 0)
		*setting = from_file ?: default_value;
}

/* What no flag has set comes from the file, or else is the default. */
static void fill_unset(struct config *config, struct config *from)
{
	fill_text(&config->socket, &from->socket);
	fill_text(&config->group, &from->group);
	fill_text(&config->state_directory, &from->state_directory);
	fill_text(&config->cgroup, &from->cgroup);
	fill_text(&config->debuginfod_urls, &from->debuginfod_urls);
	fill_number(&config->frequency, from->frequency, DEFAULT_FREQUENCY);
	fill_number(&config->stack_size, from->stack_size, STACK_SIZE_MAX);
	fill_number(&config->ring_size, from->ring_size, 0);
	fill_number(&config->cpu_budget, from->cpu_budget, 0);
	fill_number(&config->wait_frequency, from->wait_frequency, DEFAULT_WAIT_FREQUENCY);
	fill_number(&config->wait_budget, from->wait_budget, DEFAULT_WAIT_BUDGET);
	fill_number(&config->memory_budget, from->memory_budget, 0);
	fill_number(&config->history_age_ns, from->history_age_ns, DEFAULT_HISTORY_AGE_NS);
	fill_number(&config->history_size, from->history_size, DEFAULT_HISTORY_SIZE);
	if (!config->group)
		config->group = strdup(DEFAULT_GROUP);
	if (!config->has_command_lines)
		config->command_lines = from->command_lines;
	if (config->events.n == 0)
		config->events = TAKE(from->events, (struct event_setting_vec){});
}

static int look_up_group(struct config *config)
{
	const struct group *entry = config->group ? getgrnam(config->group) : NULL;
	uint64_t id = entry ? entry->gr_gid : NO_GROUP;

	/* The default group exists only once the service is installed. */
	if (!entry && config->group && !streq(config->group, DEFAULT_GROUP) &&
	    (parse_u64(config->group, &id) < 0 || id >= NO_GROUP))
		return log_error_errno(EINVAL, "There is no group '%s'. Create it, or correct Group= or --group.",
				       config->group);
	config->group_id = (gid_t)id;
	return 0;
}

static int fill(struct config *config)
{
	static const struct usage usage = {
		.command = "profd",
		.synopsis = "[OPTION]...",
		.summary = "Samples every CPU and serves the profiles to profctl. Stays in the foreground.",
		.examples = "profd --frequency 49 --history-age 30d\n"
			    "profd --event '{cycles,instructions}'\n"
			    "profd --replay perf.data\n"
			    "profd --check\n",
	};
	_cleanup_(config_done) struct config from_file = {};
	bool file_is_required;

	if (options_parse(config->argc, config->argv, &usage, (struct opt_group[]){ { "Options", opts, config }, {} }) <
	    0)
		return EXIT_USAGE;
	/* The file describes the service, which a replay must leave alone. */
	if (config->replay) {
		if (config->events.n == 0 && !config->cgroup && !config->frequency && !config->stack_size &&
		    !config->ring_size && !config->is_check)
			return EXIT_SUCCESS;
		log_error("A recording has already been sampled, so --replay takes no --event, --frequency, --cgroup, "
			  "--stack-size, --ring-size or --check.");
		return EXIT_USAGE;
	}

	file_is_required = config->file;
	if (!config->file)
		config->file = strdup(PROFD_CONFIG_PATH);
	if (!config->file || config_read_file(config->file, file_is_required, keys, &from_file) < 0)
		return EXIT_FAILURE;
	fill_unset(config, &from_file);
	return EXIT_SUCCESS;
}

int config_load(int argc, char **argv, struct config **ret)
{
	_cleanup_(config_freep) struct config *config = calloc(1, sizeof(*config));
	int status;

	if (!config) {
		log_oom();
		return EXIT_FAILURE;
	}
	config->argc = argc;
	config->argv = argv;
	status = fill(config);
	if (status != EXIT_SUCCESS)
		return status;
	if (look_up_group(config) < 0)
		return EXIT_FAILURE;
	*ret = TAKE_PTR(config);
	return EXIT_SUCCESS;
}

const char *config_state_directory(const struct config *config)
{
	return config->state_directory ?: DEFAULT_STATE_DIRECTORY;
}

bool config_stores_history(const struct config *config)
{
	return !config->replay && config->history_age_ns != SETTING_OFF && config->history_size != SETTING_OFF;
}

static int keep_path(const char *key, char **path, const char *old, const char *default_path)
{
	if (streq(*path ?: default_path, old ?: default_path))
		return 0;
	log_warning("The new %s= takes effect when profd is restarted.", key);
	free(*path);
	*path = strdup(old ?: default_path);
	return *path ? 0 : log_oom();
}

int config_reload(const struct config *old, struct config **ret)
{
	_cleanup_(config_freep) struct config *config = NULL;

	if (config_load(old->argc, old->argv, &config) != EXIT_SUCCESS ||
	    keep_path("Socket", &config->socket, old->socket, DEFAULT_SOCKET_PATH) < 0 ||
	    keep_path("StateDirectory", &config->state_directory, old->state_directory, DEFAULT_STATE_DIRECTORY) < 0)
		return EXIT_FAILURE;
	if (config_stores_history(config) != config_stores_history(old)) {
		log_warning("History on disk is turned %s when profd is restarted.",
			    config_stores_history(old) ? "off" : "on");
		config->history_age_ns = old->history_age_ns;
		config->history_size = old->history_size;
	}
	*ret = TAKE_PTR(config);
	return EXIT_SUCCESS;
}
