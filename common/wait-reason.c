#include "common/wait-reason.h"

#include <strings.h>

static const char *const names[N_WAIT_REASONS] = {
	[WAIT_NONE] = "running",  [WAIT_CPU] = "cpu",     [WAIT_THROTTLED] = "throttled", [WAIT_DISK] = "disk",
	[WAIT_MEMORY] = "memory", [WAIT_LOCK] = "lock",   [WAIT_NETWORK] = "network",     [WAIT_PIPE] = "pipe",
	[WAIT_CHILD] = "child",   [WAIT_SLEEP] = "sleep", [WAIT_IDLE] = "idle",           [WAIT_STOPPED] = "stopped",
	[WAIT_OTHER] = "other",
};

const char *wait_reason_name(enum wait_reason reason)
{
	assert(reason < N_WAIT_REASONS);
	return names[reason];
}

enum wait_reason wait_reason_from_name(const char *name)
{
	for (enum wait_reason reason = WAIT_CPU; reason < N_WAIT_REASONS; reason++)
		if (strcasecmp(name, names[reason]) == 0)
			return reason;
	return WAIT_NONE;
}

int wait_reasons_parse(const char *text, uint32_t *set, struct complaint *why)
{
	static const char separators[] = ", ";
	_cleanup_free_ char *copy = strdup(text);
	char *rest;

	if (!copy)
		return -ENOMEM;
	if (text[strspn(text, separators)] == '\0')
		return complain(why, "The value is empty. Give all, or some of %s.",
				wait_reasons_format(WAITS_ALL).text);
	for (char *word = strtok_r(copy, separators, &rest); word; word = strtok_r(NULL, separators, &rest)) {
		enum wait_reason reason = wait_reason_from_name(word);

		if (reason != WAIT_NONE)
			*set |= WAIT_BIT(reason);
		else if (strcasecmp(word, "all") == 0)
			*set |= WAITS_ALL;
		else
			return complain(why, "'%s' is not a reason to wait. Give all, or some of %s.", word,
					wait_reasons_format(WAITS_ALL).text);
	}
	return 0;
}

struct wait_reasons_text wait_reasons_format(uint32_t set)
{
	struct wait_reasons_text out = {};
	char *end = out.text;

	for (enum wait_reason reason = WAIT_CPU; reason < N_WAIT_REASONS; reason++)
		if (set & WAIT_BIT(reason))
			end = stpcpy(stpcpy(end, end == out.text ? "" : ","), names[reason]);
	return out;
}

const char *wait_reason_words(enum wait_reason reason)
{
	static const char *const words[N_WAIT_REASONS] = {
		[WAIT_CPU] = "waiting for a CPU",     [WAIT_THROTTLED] = "throttled by a CPU quota",
		[WAIT_DISK] = "waiting for the disk", [WAIT_MEMORY] = "waiting for memory",
		[WAIT_LOCK] = "waiting for a lock",   [WAIT_NETWORK] = "waiting for the network",
		[WAIT_PIPE] = "waiting for a pipe",   [WAIT_CHILD] = "waiting for a child",
		[WAIT_STOPPED] = "stopped",
	};

	return words[reason] ?: "waiting";
}
