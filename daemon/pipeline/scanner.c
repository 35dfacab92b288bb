#include "daemon/pipeline/scanner.h"

#include <signal.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"

#define ROUTINE_REQUESTS_MAX 16

void scanner_done(struct scanner *scanner)
{
	VEC_FOREACH(answer, &scanner->answers)
		byte_vec_done(answer);
	answer_vec_done(&scanner->answers);
	u32_vec_done(&scanner->backlog);
	index_hash_done(&scanner->in_backlog);
}

static int send_request(struct scanner *scanner, uint32_t pid, enum snapshot_depth depth)
{
	int r = helpers_read_process(scanner->helpers, pid, depth);

	if (r < 0)
		return r;
	if (depth == SNAPSHOT_FULL)
		index_hash_remove(&scanner->in_backlog, pid);
	scanner->n_out++;
	return 0;
}

static void work_off_backlog(struct scanner *scanner)
{
	while (scanner->backlog.n > 0 && scanner->n_out < ROUTINE_REQUESTS_MAX) {
		uint32_t pid = VEC_LAST(&scanner->backlog);

		if (index_hash_get(&scanner->in_backlog, pid) && send_request(scanner, pid, SNAPSHOT_FULL) < 0)
			return;
		scanner->backlog.n--;
	}
}

static int read_process(void *userdata, uint32_t pid, enum snapshot_depth depth, bool urgent)
{
	struct scanner *scanner = userdata;

	if (urgent)
		return send_request(scanner, pid, depth);
	if (!index_hash_get(&scanner->in_backlog, pid) &&
	    (u32_vec_push(&scanner->backlog, pid) < 0 || index_hash_put(&scanner->in_backlog, pid, true) < 0))
		return -ENOMEM;
	work_off_backlog(scanner);
	return 0;
}

static bool process_exists(void *userdata, uint32_t pid)
{
	return kill((pid_t)pid, 0) == 0 || errno != ESRCH;
}

/* This needs no privileges, and takes none of the process's sleeping locks. */
static uint32_t owner_of_files(void *userdata, uint32_t tid, uint64_t *ret_now_ns)
{
	static bool has_warned;
	struct stat status;
	char path[32];

	*ret_now_ns = monotonic_ns();
	snprintf(path, sizeof(path), "/proc/%u/stat", tid);
	if (stat(path, &status) == 0)
		return status.st_uid;
	if (!has_warned && process_exists(userdata, tid) && stat("/proc/1/stat", &status) < 0) {
		has_warned = true;
		log_notice("/proc is mounted with hidepid=, so ordinary users will not see their own processes. Put "
			   "profd in the group that the mount's gid= names, with SupplementaryGroups=.");
	}
	return UID_UNKNOWN;
}

static int look_up_cgroup(void *userdata, uint64_t id)
{
	return helpers_look_up_cgroup(((struct scanner *)userdata)->helpers, id);
}

struct machine_host scanner_host(struct scanner *scanner)
{
	return (struct machine_host){
		.read_process = read_process,
		.process_exists = process_exists,
		.look_up_cgroup = look_up_cgroup,
		.owner_of_files = owner_of_files,
		.userdata = scanner,
	};
}

bool scanner_keep_answer(struct scanner *scanner, const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct snapshot_header header;
	struct byte_vec copy = {};

	scanner->n_out--;
	work_off_backlog(scanner);
	if (byte_vec_append(&copy, message->body.items, message->body.n) < 0 ||
	    answer_vec_push(&scanner->answers, copy) < 0)
		byte_vec_done(&copy);
	cursor_copy(&body, &header, sizeof(header));
	return header.depth == SNAPSHOT_FULL;
}

void scanner_apply_answers(struct scanner *scanner, struct machine *machine)
{
	VEC_FOREACH(answer, &scanner->answers) {
		struct snapshot snapshot;

		if (snapshot_parse(answer->items, answer->n, &snapshot) == 0)
			machine_apply_snapshot(machine, &snapshot);
		byte_vec_done(answer);
	}
	scanner->answers.n = 0;
}

bool scanner_is_idle(const struct scanner *scanner)
{
	return scanner->backlog.n == 0 && scanner->n_out == 0 && scanner->answers.n == 0;
}
