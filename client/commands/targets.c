#include "client/commands/targets.h"

#include <fts.h>
#include <signal.h>

#include "client/formats/quantity.h"

/* The answer of /v1/process, or NULL. */
static json_t *ask_about(const struct targets *targets, uint32_t id)
{
	json_t *report = NULL;
	struct complaint why;
	char target[48];

	snprintf(target, sizeof(target), "/v1/process?pid=%u", id);
	return request_json(&targets->client, target, &report, &why) == 0 ? report : NULL;
}

static bool has_state(const json_t *report, const char *state)
{
	return streq(json_string_value(json_object_get(report, "state")) ?: "", state);
}

/* Just after its start, profd has not yet read every process. */
static bool does_not_exist(const struct targets *targets, const json_t *report, uint32_t id)
{
	if (!has_state(report, "unknown"))
		return false;
	return !targets->shares_pids || (kill((pid_t)id, 0) < 0 && errno == ESRCH);
}

/* 1 if the file has the id on a line of its own, and 0 if not. */
static int lists_id(const char *path, uint32_t id)
{
	_cleanup_(fclosep) FILE *list = fopen(path, "re");
	char line[32], wanted[32];

	if (!list)
		return negative_errno();
	snprintf(wanted, sizeof(wanted), "%u\n", id);
	while (fgets(line, sizeof(line), list))
		if (streq(line, wanted))
			return 1;
	return 0;
}

/* Goes by the cgroups' own lists, since /proc/PID/cgroup does not tell where its paths are mounted. False if any of
 * them cannot be read. */
static bool is_outside(const char *directory, uint32_t id)
{
	FTS *tree = fts_open((char *[]){ (char *)directory, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	size_t n_lists = 0;
	bool may_be_inside = false;

	if (!tree)
		return false;
	for (const FTSENT *entry = fts_read(tree); entry && !may_be_inside; entry = fts_read(tree)) {
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
			may_be_inside = true;
		} else if (streq(entry->fts_name, "cgroup.procs") || streq(entry->fts_name, "cgroup.threads")) {
			may_be_inside = lists_id(entry->fts_path, id) != 0;
			n_lists++;
		}
	}
	fts_close(tree);
	return n_lists > 0 && !may_be_inside;
}

/* Complains if the id can have no samples. `cgroup` is the directory that profd samples, or NULL. */
static int check_id(const struct targets *targets, const struct filter *filter, const char *cgroup, bool is_pid,
		    uint32_t id, struct complaint *why)
{
	_cleanup_(json_decrefp) json_t *report = ask_about(targets, id);
	const char *name = json_string_value(json_object_get(report, "name")) ?: UNKNOWN_NAME;
	const char *noun = is_pid ? "Process" : "Thread";

	if (does_not_exist(targets, report, id))
		return complain(why, "%s %u is not running. Check the id, or use --comm NAME.", noun, id);
	if (is_pid && has_state(report, "thread"))
		return complain(why, "%u is a thread of %s, not a process. Use --tid %u, or --pid %lld.", id, name, id,
				json_integer_value(json_object_get(report, "process")));
	/* Descendants may outlive it, and run in other cgroups. */
	if (is_pid && filter->children)
		return 0;
	if (has_state(report, "exited"))
		return complain(why, "%s %u (%s) exited %s ago. For what it did, use 'profctl dump --%s %u'.", noun, id,
				name,
				format_duration(json_number_value(json_object_get(report, "exited_seconds_ago"))).text,
				is_pid ? "pid" : "tid", id);
	if (targets->shares_pids && cgroup && *cgroup == '/' && is_outside(cgroup, id))
		return complain(why,
				"%s %u is outside %s, the cgroup that profd samples. Move it there, or change Cgroup=.",
				noun, id, cgroup);
	return 0;
}

/* Keeps the ids that can have samples. */
static int check_ids(const struct targets *targets, const struct filter *filter, const char *cgroup, bool is_pid,
		     struct id_list *ret)
{
	const struct id_list *ids = is_pid ? &filter->pids : &filter->tids;

	for (size_t i = 0; i < ids->n; i++) {
		struct complaint why;

		if (check_id(targets, filter, cgroup, is_pid, ids->ids[i], &why) == 0)
			ret->ids[ret->n++] = ids->ids[i];
		else if (ret->n == 0 && i + 1 == ids->n)
			return log_error_errno(ESRCH, "%s", why.text);
		else
			log_warning("%s", why.text);
	}
	return 0;
}

int targets_init(struct targets *targets, struct client client, const struct filter *filter, bool shares_pids)
{
	_cleanup_(json_decrefp) json_t *status = NULL;
	struct complaint why;
	const char *cgroup;

	*targets = (struct targets){ .client = client, .shares_pids = shares_pids };
	if (filter->pids.n + filter->tids.n == 0)
		return 0;
	if (request_json(&client, "/v1/status", &status, &why) < 0)
		return log_error_errno(EIO, "%s", why.text);
	cgroup = json_string_value(json_object_get(status, "cgroup"));
	if (check_ids(targets, filter, cgroup, true, &targets->pids) < 0 ||
	    check_ids(targets, filter, cgroup, false, &targets->tids) < 0)
		return -ESRCH;
	if (filter->children)
		targets->pids.n = 0;
	return 0;
}

/* Drops ids from the end until one still runs, so that most calls ask once. True if that empties the list. */
static bool last_has_ended(const struct targets *targets, struct id_list *ids)
{
	if (ids->n == 0)
		return false;
	for (; ids->n > 0; ids->n--) {
		uint32_t id = ids->ids[ids->n - 1];
		_cleanup_(json_decrefp) json_t *report = ask_about(targets, id);

		if (!has_state(report, "exited") && !does_not_exist(targets, report, id))
			return false;
	}
	return true;
}

bool targets_have_ended(struct targets *targets)
{
	/* A sample must match both lists. */
	return last_has_ended(targets, &targets->pids) || last_has_ended(targets, &targets->tids);
}
