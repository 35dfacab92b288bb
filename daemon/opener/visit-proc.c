/* Visits through /proc, for a kernel that refuses the BPF program. They cost about 20 times as much, and give the
 * kernel's frames only, by name. */

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/hash.h"
#include "common/io.h"
#include "daemon/capture/cgroup-mount.h"
#include "daemon/opener/process-read.h"
#include "daemon/opener/visit-method.h"

#define FILE_SIZE_MAX (16 * KIB)

/* Of /proc/PID/stat, counting from the one after the name. */
#define STAT_FIELD_CPU 36

DEFINE_HASH(known_thread_hash, uint32_t, struct known_thread);

struct proc_visitor {
	struct visitor visitor;
	struct known_thread_hash known;
	uint16_t visit;
	char cgroup_mount[PATH_MAX];
	struct byte_vec text;
	bool has_seen_displaced;
};

/* "" if it cannot be read. It is valid until the next call. */
static char *read_text(struct proc_visitor *self, int task_fd, const char *name)
{
	self->text.n = 0;
	if (read_file_at(task_fd, name, FILE_SIZE_MAX, &self->text) < 0 || byte_vec_push(&self->text, '\0') < 0)
		return "";
	return self->text.items;
}

/* What follows the key, or "". */
static const char *field_of(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) : "";
}

static uint32_t number_in(const char *text)
{
	return (uint32_t)strtoull(text, NULL, 10);
}

static const char *skip_words(const char *text, unsigned n)
{
	for (; n > 0 && *text; n--)
		text = field_of(text, " ");
	return text;
}

static uint16_t read_cpu(struct proc_visitor *self, int task_fd)
{
	const char *fields = strrchr(read_text(self, task_fd, "stat"), ')');

	return fields ? (uint16_t)number_in(skip_words(fields, STAT_FIELD_CPU + 1)) : UINT16_MAX;
}

/* The state R stands for both. A thread that is on a CPU has come to one more often than it has left one. */
static enum thread_state running_or_runnable(struct proc_visitor *self, int task_fd, uint32_t n_switches)
{
	if (number_in(skip_words(read_text(self, task_fd, "schedstat"), 2)) != n_switches)
		return THREAD_RUNNING;
	/* One of those that wait for our own CPU would have it, but for this visit. */
	if (!self->has_seen_displaced && read_cpu(self, task_fd) == sched_getcpu()) {
		self->has_seen_displaced = true;
		return THREAD_RUNNING;
	}
	return THREAD_RUNNABLE;
}

static enum thread_state state_of(struct proc_visitor *self, int task_fd, char letter, uint32_t n_switches)
{
	switch (letter) {
	case 'R':
		return running_or_runnable(self, task_fd, n_switches);
	case 'S':
		return THREAD_ASLEEP;
	case 'D':
		return THREAD_BLOCKED;
	case 'T':
	case 't':
		return THREAD_STOPPED;
	case 'I':
	case 'P':
		return THREAD_IDLE;
	default:
		return THREAD_RUNNING;
	}
}

static uint64_t read_cgroup_id(struct proc_visitor *self, int task_fd)
{
	const char *text = read_text(self, task_fd, "cgroup");
	const char *path = startswith(text, "0::") ?: field_of(text, "\n0::");
	char full[2 * PATH_MAX];
	struct stat status;

	snprintf(full, sizeof(full), "%s%.*s", self->cgroup_mount, (int)strcspn(path, "\n"), path);
	return *path && stat(full, &status) == 0 ? status.st_ino : 0;
}

/* A line is like "[<0>] do_wait+0x5c/0x110". */
static int append_kernel_names(char *stack, struct byte_vec *out)
{
	for (char *name = strstr(stack, "] "); name; name = strstr(name + 1, "\n[<")) {
		size_t length;

		name = (char *)field_of(name, "] ");
		length = strcspn(name, "+\n");
		/* An address stands for a function that has no name. */
		if (byte_vec_append(out, name, isdigit((unsigned char)*name) ? 0 : length) < 0 ||
		    byte_vec_push(out, '\0') < 0)
			return -ENOMEM;
		if (!*name)
			break;
	}
	return 0;
}

static int append_copy(struct proc_visitor *self, int task_fd, struct visit_copy copy, struct byte_vec *out)
{
	size_t start = out->n;

	if (byte_vec_append(out, (const char *)&copy, sizeof(copy)) < 0)
		return -ENOMEM;
	if (append_kernel_names(read_text(self, task_fd, "stack"), out) < 0)
		return -ENOMEM;
	copy.head.type = VISIT_COPY;
	copy.head.cpu = read_cpu(self, task_fd);
	copy.kernel_size = (uint32_t)(out->n - start - sizeof(copy));
	copy.cgroup_id = read_cgroup_id(self, task_fd);
	memcpy(out->items + start, &copy, sizeof(copy));
	return 0;
}

static int visit_thread(struct proc_visitor *self, int task_fd, uint32_t pid, uint32_t tid, struct byte_vec *out)
{
	struct visit_copy copy = { .head = { .tid = tid, .cpu = UINT16_MAX },
				   .time_ns = monotonic_ns(),
				   .pid = pid,
				   .flags = COPY_HAS_NAMES };
	struct known_thread *known = known_thread_hash_ensure(&self->known, tid);
	const char *status = read_text(self, task_fd, "status");
	uint32_t identity = (uint32_t)digest_of(status, strcspn(status, "\n")).low;

	if (!known)
		return -ENOMEM;
	known->visit = self->visit;
	copy.identity = identity;
	if (known->is_unwanted && known->identity == identity)
		return 0;
	copy.n_switches = number_in(field_of(status, "\nvoluntary_ctxt_switches:")) +
			  number_in(field_of(status, "\nnonvoluntary_ctxt_switches:"));
	if (strstr(status, "\nVmSize:"))
		copy.flags |= COPY_LACKS_STACK;
	copy.head.state = state_of(self, task_fd, *field_of(status, "\nState:\t"), copy.n_switches);
	if (copy.head.state == THREAD_RUNNING)
		return 0;
	if (!known->wants_copy && known->identity == identity && known->n_switches == copy.n_switches)
		return byte_vec_append(out, (const char *)&copy.head, sizeof(copy.head));
	*known = (struct known_thread){
		.tid = tid, .identity = identity, .n_switches = copy.n_switches, .visit = self->visit
	};
	return append_copy(self, task_fd, copy, out);
}

static int visit_process(struct proc_visitor *self, uint32_t pid, const struct visit_plan *plan,
			 struct visit_output *output)
{
	_cleanup_(closedirp) DIR *threads = NULL;
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	threads = opendir(path);
	for (struct dirent *entry = threads ? readdir(threads) : NULL; entry; entry = readdir(threads)) {
		uint32_t tid = number_in(entry->d_name);
		_cleanup_close_ int task_fd = -1;
		int r;

		if (tid == 0 || !visit_part_has(plan->n_parts, plan->part, tid))
			continue;
		task_fd = openat(dirfd(threads), entry->d_name, O_PATH | O_CLOEXEC);
		if (task_fd < 0)
			continue;
		r = visit_thread(self, task_fd, pid, tid, &output->bytes);
		if (r < 0)
			return r;
		r = output->flush_if_full(output);
		if (r < 0)
			return r;
	}
	return 0;
}

static void forget_ended(struct proc_visitor *self)
{
	_cleanup_(u32_vec_done) struct u32_vec ended = {};

	HASH_FOREACH(slot, &self->known)
		if ((uint16_t)(self->visit - slot->value.visit) > VISIT_PARTS_MAX)
			(void)u32_vec_push(&ended, slot->key);
	VEC_FOREACH(tid, &ended)
		known_thread_hash_remove(&self->known, *tid);
}

static int visit(struct visitor *visitor, const struct visit_plan *plan, struct visit_output *output)
{
	struct proc_visitor *self = (struct proc_visitor *)visitor;
	_cleanup_(u32_vec_done) struct u32_vec pids = {};

	self->visit++;
	self->has_seen_displaced = false;
	/* The cgroup may be created again. */
	(void)snapshot_list_pids(plan->cgroup, &pids);
	VEC_FOREACH(pid, &pids) {
		int r = visit_process(self, *pid, plan, output);

		if (r < 0)
			return r;
	}
	forget_ended(self);
	return 0;
}

static void obey(struct visitor *visitor, struct visit_order order)
{
	struct known_thread *known = known_thread_hash_get(&((struct proc_visitor *)visitor)->known, order.tid);

	if (!known || (order.is_unwanted && known->identity != order.identity))
		return;
	known->is_unwanted = order.is_unwanted;
	known->wants_copy = true;
}

static void free_visitor(struct visitor *visitor)
{
	struct proc_visitor *self = (struct proc_visitor *)visitor;

	known_thread_hash_done(&self->known);
	byte_vec_done(&self->text);
	free(self);
}

int visitor_new_proc(struct visitor **ret)
{
	struct proc_visitor *self = calloc(1, sizeof(*self));

	if (!self)
		return -ENOMEM;
	self->visitor = (struct visitor){ .method = VISIT_PROC, .visit = visit, .obey = obey, .free = free_visitor };
	(void)cgroup_find_mount(self->cgroup_mount);
	*ret = &self->visitor;
	return 0;
}
