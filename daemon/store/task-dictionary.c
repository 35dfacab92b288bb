#include "daemon/store/task-dictionary.h"

#include "common/clock.h"

enum {
	COLUMN_PROCESS = COLUMN_STRINGS + 1,
	COLUMN_TID,
	COLUMN_NAME,
	COLUMN_OWNER,
	COLUMN_PID,
	COLUMN_SERIAL,
	COLUMN_STARTED,
	COLUMN_COMMAND,
	COLUMN_LINEAGE,
	COLUMN_ANCESTOR, /* version 1 wrote none */
};

/* Whether a process's own user could have debugged it is stored as its enum debuggable, but a yes as this plus the
 * group that it takes. A stored DEBUGGABLE_YES has no group, and so counts as unknown. */
#define DEBUGGING_FIRST_GROUP (DEBUGGABLE_NO + 1)

void task_writer_done(struct task_writer *writer)
{
	columns_done(&writer->columns);
	digest_hash_done(&writer->task_ids);
	digest_hash_done(&writer->process_ids);
	digest_hash_done(&writer->lineage_ids);
	digest_hash_done(&writer->program_ids);
}

/* A NULL text counts as an empty one. */
static struct digest with_text(struct digest digest, const char *text)
{
	if (!text)
		text = "";
	return digest_extend(digest, text, strlen(text));
}

static struct digest with_numbers(struct digest digest, uint64_t first, uint64_t second)
{
	return digest_extend(digest, (uint64_t[]){ first, second }, 2 * sizeof(uint64_t));
}

/* A lineage is an ancestor with all those beyond it. */
static struct digest digest_of_lineage(const struct ancestor_vec *ancestors, size_t first)
{
	struct digest digest = {};

	for (size_t i = first; i < ancestors->n; i++)
		digest = digest_extend(digest, &ancestors->items[i], sizeof(struct ancestor));
	return digest;
}

/* Writes the ancestors, nearest first, as far as one whose lineage has been written before. */
static void put_lineage(struct task_writer *writer, const struct ancestor_vec *ancestors)
{
	struct columns *columns = &writer->columns;

	for (size_t i = 0; i < ancestors->n; i++) {
		uint32_t *id = digest_hash_ensure(&writer->lineage_ids, digest_of_lineage(ancestors, i));

		if (!columns_put_reference(columns, COLUMN_LINEAGE, id, &writer->n_lineages))
			return;
		columns_put_difference(columns, COLUMN_PID, ancestors->items[i].pid, writer->last.pid);
		columns_put_difference(columns, COLUMN_SERIAL, ancestors->items[i].serial, writer->last.serial);
		columns_put_text(columns, COLUMN_ANCESTOR, ancestors->items[i].name);
		columns_put(columns, COLUMN_ANCESTOR, ancestors->items[i].uid + 1);
	}
	columns_put(columns, COLUMN_LINEAGE, REFERENCE_NONE);
}

static uint64_t debugging_code(const struct task *task, const struct identity *identity)
{
	if (task->may_be_undumpable)
		return DEBUGGABLE_NO;
	if (identity->debuggable == DEBUGGABLE_YES)
		return DEBUGGING_FIRST_GROUP + (uint64_t)identity->gid;
	return identity->debuggable;
}

static void put_process(struct task_writer *writer, const struct task *task, const struct identity *identity,
			uint64_t suspended_ns)
{
	struct process_numbers numbers = {
		.pid = identity->pid,
		.serial = identity->serial,
		.started_ms = (identity->seen_ns + suspended_ns) / NS_PER_MS,
	};
	struct columns *columns = &writer->columns;

	columns_put_difference(columns, COLUMN_PID, numbers.pid, writer->last.pid);
	columns_put_difference(columns, COLUMN_SERIAL, numbers.serial, writer->last.serial);
	columns_put_difference(columns, COLUMN_STARTED, numbers.started_ms, writer->last.started_ms);
	writer->last = numbers;

	columns_put(columns, COLUMN_OWNER, debugging_code(task, identity));
	columns_put_text(columns, COLUMN_NAME, identity->executable ?: "");
	columns_put_text(columns, COLUMN_COMMAND, identity->command_line ?: "");
	put_lineage(writer, &identity->ancestors);
}

/* The dictionary tells things apart by their contents, since an identity may have learned more since it was written. */
struct task_digests {
	struct digest program, process, task;
};

static struct task_digests digests_of(const struct task *task, const struct identity *identity)
{
	struct digest executable = { .low = debugging_code(task, identity) };
	struct task_digests digests;

	executable = with_text(executable, identity->executable);

	digests.program = with_text(executable, task->process_name);
	digests.program = with_text(digests.program, task_cgroup_path(task));
	digests.program = with_numbers(digests.program, identity_uid(identity, task->uid), 0);

	digests.process = digest_of_lineage(&identity->ancestors, 0);
	digests.process = with_text(digests.process, identity->command_line);
	digests.process = digest_extend(digests.process, &executable, sizeof(executable));
	digests.process = with_numbers(digests.process, identity->pid, identity->serial);

	digests.task = digest_extend(digests.process, &digests.program, sizeof(digests.program));
	digests.task = with_text(digests.task, task->thread_name);
	digests.task = with_numbers(digests.task, task->tid, 0);
	return digests;
}

static void put_task(struct task_writer *writer, const struct task *task, const struct identity *identity,
		     struct digest process, uint64_t suspended_ns)
{
	uint32_t *process_id = digest_hash_ensure(&writer->process_ids, process);
	/* UID_UNKNOWN wraps round to 0. */
	uint32_t owner = identity_uid(identity, task->uid) + 1;
	struct columns *columns = &writer->columns;

	if (columns_put_reference(columns, COLUMN_PROCESS, process_id, &writer->n_processes))
		put_process(writer, task, identity, suspended_ns);
	columns_put_difference(columns, COLUMN_TID, task->tid, task->pid);
	columns_put(columns, COLUMN_OWNER, owner);
	columns_put_text(columns, COLUMN_NAME, task->process_name);
	columns_put_text(columns, COLUMN_NAME, task->thread_name);
	columns_put_text(columns, COLUMN_NAME, task_cgroup_path(task));
}

struct written_task task_writer_add(struct task_writer *writer, const struct task *task, uint64_t suspended_ns)
{
	const struct identity unknown = { .pid = task->pid };
	const struct identity *identity = task->identity ?: &unknown;
	struct task_digests digests = digests_of(task, identity);
	uint32_t *program_id = digest_hash_ensure(&writer->program_ids, digests.program);
	uint32_t *task_id = digest_hash_ensure(&writer->task_ids, digests.task);

	if (!program_id || !task_id) {
		writer->columns.failed = true;
		return (struct written_task){};
	}
	if (*program_id == 0)
		*program_id = writer->program_ids.n;
	if (*task_id == 0) {
		put_task(writer, task, identity, digests.process, suspended_ns);
		writer->n_tasks++;
		*task_id = writer->n_tasks;
	}
	return (struct written_task){ .task = *task_id, .program = *program_id };
}

struct lineage {
	struct ancestor ancestor;
	uint32_t further; /* an id, or 0 */
};

DEFINE_VEC(lineage_vec, struct lineage);
DEFINE_VEC(identity_vec, struct identity *);

struct task_reader {
	struct column_reader in;
	struct identity_vec processes;
	struct lineage_vec lineages;
	struct cgroups cgroups;
	struct process_numbers last;
};

static void task_reader_done(struct task_reader *reader)
{
	VEC_FOREACH(process, &reader->processes)
		identity_unref(*process);
	column_reader_done(&reader->in);
	identity_vec_done(&reader->processes);
	lineage_vec_done(&reader->lineages);
	cgroups_done(&reader->cgroups);
}

static void read_lineage(struct task_reader *reader, struct ancestor_vec *ancestors)
{
	struct lineage_vec *lineages = &reader->lineages;
	struct column_reader *in = &reader->in;
	uint32_t first = column_read_reference(in, COLUMN_LINEAGE, lineages->n);

	/* First the definitions that follow. */
	for (uint32_t id = first; id > lineages->n && in->error == 0;) {
		struct lineage lineage = { .ancestor.uid = UID_UNKNOWN };

		lineage.ancestor.pid = (uint32_t)column_read_difference(in, COLUMN_PID, reader->last.pid);
		lineage.ancestor.serial = column_read_difference(in, COLUMN_SERIAL, reader->last.serial);
		if (column_has_more(in, COLUMN_ANCESTOR)) {
			STRING_SET(lineage.ancestor.name, column_read_text(in, COLUMN_ANCESTOR));
			lineage.ancestor.uid = (uint32_t)column_read(in, COLUMN_ANCESTOR) - 1;
		}
		lineage.further = column_read_reference(in, COLUMN_LINEAGE, lineages->n + 1);
		column_reader_note(in, lineage_vec_push(lineages, lineage));
		id = lineage.further;
	}

	/* Then the whole chain, which damage could have made a circle. */
	for (uint32_t id = first; id != 0 && in->error == 0; id = lineages->items[id - 1].further) {
		if (ancestors->n == ANCESTORS_MAX) {
			column_reader_note(in, -EBADMSG);
			return;
		}
		column_reader_note(in, ancestor_vec_push(ancestors, lineages->items[id - 1].ancestor));
	}
}

static void read_process(struct task_reader *reader)
{
	struct process_numbers *last = &reader->last;
	struct column_reader *in = &reader->in;
	struct identity *identity;
	const char *executable, *command_line;
	uint64_t debugging;

	last->pid = column_read_difference(in, COLUMN_PID, last->pid);
	last->serial = column_read_difference(in, COLUMN_SERIAL, last->serial);
	last->started_ms = column_read_difference(in, COLUMN_STARTED, last->started_ms);
	identity = identity_new((uint32_t)last->pid, last->serial, last->started_ms * NS_PER_MS);
	if (!identity || identity_vec_push(&reader->processes, identity) < 0) {
		identity_unref(identity);
		column_reader_note(in, -ENOMEM);
		return;
	}
	debugging = column_read(in, COLUMN_OWNER);
	if (debugging == DEBUGGABLE_NO)
		identity_set_debuggable(identity, DEBUGGABLE_NO, 0);
	else if (debugging >= DEBUGGING_FIRST_GROUP)
		identity_set_debuggable(identity, DEBUGGABLE_YES, (uint32_t)(debugging - DEBUGGING_FIRST_GROUP));
	executable = column_read_text(in, COLUMN_NAME);
	command_line = column_read_text(in, COLUMN_COMMAND);
	identity_describe(identity, executable, command_line);
	read_lineage(reader, &identity->ancestors);
}

static void read_task(struct task_reader *reader, struct segment *segment)
{
	struct column_reader *in = &reader->in;
	uint32_t process = column_read_reference(in, COLUMN_PROCESS, reader->processes.n);
	struct task task = {};
	const char *cgroup;

	if (process > reader->processes.n)
		read_process(reader);
	if (process == 0)
		column_reader_note(in, -EBADMSG);
	if (in->error < 0)
		return;

	task.identity = reader->processes.items[process - 1];
	task.pid = task.identity->pid;
	task.tid = (uint32_t)column_read_difference(in, COLUMN_TID, task.pid);
	task.uid = (uint32_t)column_read(in, COLUMN_OWNER) - 1;
	STRING_SET(task.process_name, column_read_text(in, COLUMN_NAME));
	STRING_SET(task.thread_name, column_read_text(in, COLUMN_NAME));

	/* Each text is in the columns once, so its address serves as the cgroup's id. */
	cgroup = column_read_text(in, COLUMN_NAME);
	cgroups_name(&reader->cgroups, (uintptr_t)cgroup, cgroup, 0);
	task.cgroup = cgroups_resolve(&reader->cgroups, (uintptr_t)cgroup, 0);
	column_reader_note(in, segment_push_task(segment, &task));
}

int task_dictionary_read(const struct columns *columns, struct segment *segment)
{
	_cleanup_(task_reader_done) struct task_reader reader = { .in = column_reader_over(columns) };

	while (column_has_more(&reader.in, COLUMN_PROCESS))
		read_task(&reader, segment);
	return reader.in.error;
}
