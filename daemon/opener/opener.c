#include "daemon/opener/opener.h"
#include "common/clock.h"
#include "daemon/capture/proc/snapshot.h"
#include "daemon/opener/bpf-list.h"
#include "daemon/opener/cgroup-lookup.h"
#include "daemon/roles/message.h"
#include "daemon/roles/trouble.h"
#include "daemon/unwind/live-memory.h"

void opener_answer(enum message_type type, const void *body, size_t size, int fd)
{
	(void)message_send(OPENER_LOOP_FD,
			   &(struct parcel){ .type = type, .head = body, .head_size = size, .fd = &fd });
}

void opener_answer_with_bytes(enum message_type type, const void *head, size_t head_size, const struct byte_vec *bytes)
{
	/* The loop needs an answer even if the bytes are too many for a message. */
	if (message_send(OPENER_LOOP_FD, &(struct parcel){ type, head, bytes->items, head_size, bytes->n, NULL }) < 0)
		opener_answer(type, head, head_size, -1);
}

static void serve_list_pids(struct cursor body)
{
	_cleanup_(u32_vec_done) struct u32_vec pids = {};
	const char *cgroup = cursor_string(&body);

	/* A process that is missed here is read when it is first sampled. */
	(void)snapshot_list_pids(*cgroup ? cgroup : NULL, &pids);
	opener_answer(MESSAGE_LIST_PIDS, pids.items, pids.n * sizeof(*pids.items), -1);
}

static void serve_read_process(struct cursor body)
{
	_cleanup_(byte_vec_done) struct byte_vec snapshot = {};
	struct process_request request;

	cursor_copy(&body, &request, sizeof(request));
	(void)snapshot_read(request.pid, (enum snapshot_depth)request.depth, &snapshot);
	opener_answer(MESSAGE_READ_PROCESS, snapshot.items, snapshot.n, -1);
}

static void serve_look_up_cgroup(struct cursor body)
{
	struct {
		uint64_t id;
		char path[PATH_MAX];
	} reply = { .id = cursor_u64(&body) };

	(void)cgroup_lookup_path(reply.id, reply.path);
	opener_answer(MESSAGE_LOOK_UP_CGROUP, &reply, sizeof(reply.id) + strlen(reply.path) + 1, -1);
}

static void serve_read_memory(struct cursor body)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct memory_reply reply = { .read_ns = monotonic_ns() };

	cursor_copy(&body, &reply.request, sizeof(reply.request));
	(void)read_task_memory(reply.request.tid, reply.request.address, LIVE_MEMORY_READ_SIZE, &bytes);
	opener_answer_with_bytes(MESSAGE_READ_MEMORY, &reply, sizeof(reply), &bytes);
}

static void serve_list_bpf(struct cursor body)
{
	_cleanup_(byte_vec_done) struct byte_vec list = {};

	(void)bpf_list_functions(&list);
	opener_answer(MESSAGE_LIST_BPF, list.items, list.n, -1);
}

static void serve_ping(struct cursor body)
{
	int32_t error = check_descriptor_room();

	opener_answer(MESSAGE_PING, &error, sizeof(error), -1);
}

void opener_serve(const struct message *message)
{
	static void (*const servers[])(struct cursor) = {
		[MESSAGE_LIST_PIDS] = serve_list_pids,
		[MESSAGE_READ_PROCESS] = serve_read_process,
		[MESSAGE_LOOK_UP_CGROUP] = serve_look_up_cgroup,
		[MESSAGE_OPEN_FILE] = opener_open_file,
		[MESSAGE_RELEASE_FILE] = opener_release_file,
		[MESSAGE_JOB] = opener_pass_on_job,
		[MESSAGE_READ_JIT] = opener_read_jit,
		[MESSAGE_RELEASE_JIT] = opener_release_jit,
		[MESSAGE_READ_MEMORY] = serve_read_memory,
		[MESSAGE_LIST_BPF] = serve_list_bpf,
		[MESSAGE_PING] = serve_ping,
		[MESSAGE_OPEN_RING] = opener_open_ring,
	};

	if (message->type < ARRAY_SIZE(servers) && servers[message->type])
		servers[message->type](message_cursor(message));
}
