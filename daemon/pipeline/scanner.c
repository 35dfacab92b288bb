#include "daemon/pipeline/scanner.h"

#define ROUTINE_REQUESTS_MAX 16

void scanner_init(struct scanner *scanner, const struct loop *loop, const struct host *host, struct requests *requests,
		  struct timer *pass)
{
	*scanner = (struct scanner){ .loop = loop, .host = host, .requests = requests, .pass = pass };
}

void scanner_done(struct scanner *scanner)
{
	requests_cancel_all(scanner->requests, scanner);
	VEC_FOREACH(answer, &scanner->answers)
		byte_vec_done(answer);
	answer_vec_done(&scanner->answers);
	u32_vec_done(&scanner->backlog);
	index_hash_done(&scanner->in_backlog);
}

static void on_process_read(void *owner, struct reply *reply);

static int send_request(struct scanner *scanner, uint32_t pid, enum snapshot_depth depth)
{
	struct process_request body = { .pid = pid, .depth = depth };
	struct request request = {
		.type = MESSAGE_READ_PROCESS,
		.head = &body,
		.head_size = sizeof(body),
		.on_reply = on_process_read,
		.owner = scanner,
		.tag = (uint64_t)depth << 32 | pid,
	};
	int r = requests_send(scanner->requests, &request, NULL);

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

		/* An urgent request may have overtaken it. */
		if (index_hash_get(&scanner->in_backlog, pid) && send_request(scanner, pid, SNAPSHOT_FULL) < 0)
			return;
		scanner->backlog.n--;
	}
}

static void keep_answer(struct scanner *scanner, struct cursor body)
{
	struct byte_vec copy = {};

	if (answer_vec_reserve(&scanner->answers, 1) < 0)
		return;
	if (byte_vec_append(&copy, (const char *)body.at, body.left) == 0)
		answer_vec_push(&scanner->answers, copy);
}

static void on_process_read(void *owner, struct reply *reply)
{
	struct scanner *scanner = owner;
	enum snapshot_depth depth = (enum snapshot_depth)(reply->tag >> 32);

	scanner->n_out--;
	work_off_backlog(scanner);
	if (reply->error == 0) {
		keep_answer(scanner, reply->body);
	} else {
		/* The model must hear of it, or the process's samples would wait for nothing. */
		uint64_t now_ns = loop_now_ns(scanner->loop);
		struct snapshot_header failure = {
			.pid = (uint32_t)reply->tag,
			.depth = depth,
			.error = reply->error,
			.read_begin_ns = now_ns,
			.read_end_ns = now_ns,
		};

		keep_answer(scanner, cursor_over(&failure, sizeof(failure)));
	}
	if (depth == SNAPSHOT_FULL)
		timer_trigger(scanner->pass);
}

static int read_process(void *userdata, uint32_t pid, enum snapshot_depth depth, bool urgent)
{
	struct scanner *scanner = userdata;

	if (urgent)
		return send_request(scanner, pid, depth);
	if (!index_hash_get(&scanner->in_backlog, pid)) {
		if (u32_vec_push(&scanner->backlog, pid) < 0)
			return -ENOMEM;
		if (index_hash_put(&scanner->in_backlog, pid, true) < 0)
			return -ENOMEM;
	}
	work_off_backlog(scanner);
	return 0;
}

static bool process_exists(void *userdata, uint32_t pid)
{
	const struct scanner *scanner = userdata;

	return scanner->host->process_exists(scanner->host->userdata, pid);
}

static uint32_t owner_of_files(void *userdata, uint32_t tid, uint64_t *ret_now_ns)
{
	const struct scanner *scanner = userdata;

	*ret_now_ns = loop_now_ns(scanner->loop);
	return scanner->host->owner_of_files(scanner->host->userdata, tid);
}

static void on_cgroup_found(void *owner, struct reply *reply)
{
	const struct scanner *scanner = owner;
	const char *path = reply->error == 0 ? cursor_string(&reply->body) : "";

	cgroups_name(machine_cgroups(scanner->machine), reply->tag, path, loop_now_ns(scanner->loop));
}

static int look_up_cgroup(void *userdata, uint64_t id)
{
	struct scanner *scanner = userdata;
	struct request request = {
		.type = MESSAGE_LOOK_UP_CGROUP,
		.head = &id,
		.head_size = sizeof(id),
		.on_reply = on_cgroup_found,
		.owner = scanner,
		.tag = id,
	};

	return requests_send(scanner->requests, &request, NULL);
}

struct machine_host scanner_machine_host(struct scanner *scanner)
{
	return (struct machine_host){
		.read_process = read_process,
		.process_exists = process_exists,
		.look_up_cgroup = look_up_cgroup,
		.owner_of_files = owner_of_files,
		.hears_of_owners = scanner->hears_of_owners,
		.userdata = scanner,
	};
}

/* After a failure the list is empty, and each process is read when it is first sampled. */
static void on_processes_listed(void *owner, struct reply *reply)
{
	struct scanner *scanner = owner;

	while (reply->body.left >= sizeof(uint32_t))
		machine_discover(scanner->machine, cursor_u32(&reply->body));
	scanner->has_listed = true;
	timer_trigger(scanner->pass);
}

int scanner_list_processes(struct scanner *scanner, const char *cgroup)
{
	struct request request = {
		.type = MESSAGE_LIST_PIDS,
		.path = cgroup ?: "",
		.on_reply = on_processes_listed,
		.owner = scanner,
	};

	return requests_send(scanner->requests, &request, NULL);
}

void scanner_apply_answers(struct scanner *scanner)
{
	VEC_FOREACH(answer, &scanner->answers) {
		struct snapshot snapshot;

		if (snapshot_parse(answer->items, answer->n, &snapshot) == 0)
			machine_apply_snapshot(scanner->machine, &snapshot);
		byte_vec_done(answer);
	}
	scanner->answers.n = 0;
}

bool scanner_is_idle(const struct scanner *scanner)
{
	return scanner->backlog.n == 0 && scanner->n_out == 0 && scanner->answers.n == 0;
}
