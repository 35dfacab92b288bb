#include "tests/unit/support/sim.h"

#include <inttypes.h>

#include "tests/unit/support/test.h"

static int note_open(void *userdata, const struct open_request *request, const char *path)
{
	struct sim_open open = { .request = *request };

	if (request->source == FILE_KALLSYMS)
		return -ENOENT;
	STRING_SET(open.path, path);
	return sim_open_vec_push(&((struct sim *)userdata)->opens, open);
}

static void note_release(void *userdata, const struct release_request *request)
{
	((struct sim *)userdata)->n_holds -= (int64_t)request->n_holds;
}

static int note_job(void *userdata, const struct job *job, const uint64_t *addresses, size_t n_addresses)
{
	struct sim *sim = userdata;

	sim->jobs[job->kind] = *job;
	sim->n_jobs++;
	return u64_vec_append(&sim->naming, addresses, n_addresses);
}

static int note_read(void *userdata, uint32_t pid, enum snapshot_depth depth, bool urgent)
{
	return depth == SNAPSHOT_FULL ? u32_vec_push(&((struct sim *)userdata)->full_reads, pid) : 0;
}

static bool process_exists(void *userdata, uint32_t pid)
{
	return !((struct sim *)userdata)->nothing_exists;
}

struct sim *sim_new(size_t max_held_files)
{
	struct sim *sim = must(calloc(1, sizeof(*sim)));

	sim->now_ns = 1000 * NS_PER_S;
	assert_ok(catalog_new((struct catalog_host){ note_open, note_release, note_job, NULL, NULL, sim, NULL }, NULL,
			      max_held_files, &sim->catalog));
	assert_ok(machine_new(sim->catalog,
			      &(struct machine_host){ .read_process = note_read,
						      .process_exists = process_exists,
						      .userdata = sim,
						      .hears_of_owners = true },
			      sim->now_ns, &sim->machine));
	catalog_expire(sim->catalog, sim->now_ns);
	return sim;
}

void sim_free(struct sim *sim)
{
	machine_free(sim->machine);
	catalog_free(sim->catalog);
	sim_open_vec_done(&sim->opens);
	u32_vec_done(&sim->full_reads);
	u64_vec_done(&sim->naming);
	free(sim);
}

static uint64_t apply(struct sim *sim, struct record record)
{
	record.time_ns = sim->now_ns += NS_PER_US;
	machine_apply(sim->machine, &record);
	return sim->now_ns;
}

uint64_t sim_fork(struct sim *sim, uint32_t parent_pid, uint32_t parent_tid, uint32_t pid, uint32_t tid)
{
	return apply(sim,
		     (struct record){
			     .type = RECORD_FORK, .pid = pid, .tid = tid, .fork = { parent_pid, parent_tid, false } });
}

uint64_t sim_exec(struct sim *sim, uint32_t pid, const char *name)
{
	return apply(sim, (struct record){ .type = RECORD_EXEC, .pid = pid, .tid = pid, .name = name });
}

uint64_t sim_rename(struct sim *sim, uint32_t pid, uint32_t tid, const char *name)
{
	return apply(sim, (struct record){ .type = RECORD_RENAME, .pid = pid, .tid = tid, .name = name });
}

uint64_t sim_exit(struct sim *sim, uint32_t pid, uint32_t tid)
{
	return apply(sim, (struct record){ .type = RECORD_EXIT, .pid = pid, .tid = tid });
}

uint64_t sim_mmap(struct sim *sim, uint32_t pid, uint64_t start, uint64_t end, const char *path)
{
	return apply(sim, (struct record){ .type = RECORD_MAP,
					   .pid = pid,
					   .tid = pid,
					   .map = { .start = start, .end = end, .path = path } });
}

void sim_snapshot(struct sim *sim, uint32_t pid, uint32_t parent_pid, uint64_t started_ns, const char *name,
		  const char *maps)
{
	_cleanup_free_ char *maps_copy = strdup(maps ?: "");
	struct snapshot_thread leader = { .tid = pid };
	struct snapshot snapshot = {
		.header = { pid, SNAPSHOT_FULL, maps ? 0 : -ESRCH, .read_begin_ns = sim->now_ns + 1,
			    .read_end_ns = sim->now_ns + 2 },
		.parent_pid = parent_pid,
		.started_ns = started_ns,
		.executable = name,
		.arguments = cursor_over(name, strlen(name)),
		.maps = maps_copy,
		.threads = cursor_over(&leader, sizeof(leader)),
	};

	STRING_SET(leader.name, name);
	sim->now_ns += NS_PER_US;
	machine_settle(sim->machine, sim->now_ns);
	machine_apply_snapshot(sim->machine, &snapshot);
}

struct process *sim_resolve(struct sim *sim, uint32_t pid, uint64_t time_ns)
{
	return machine_resolve(sim->machine,
			       &(struct record){ .type = RECORD_SAMPLE, .time_ns = time_ns, .pid = pid, .tid = pid });
}

const char *sim_code_at(struct sim *sim, uint32_t pid, uint64_t address, uint64_t time_ns)
{
	const struct process *process = sim_resolve(sim, pid, time_ns);
	const struct map *map = process ? maps_find(process->maps, address, time_ns) : NULL;
	static char text[128];

	if (!map)
		return "";
	snprintf(text, sizeof(text), "%s+%" PRIx64, mapping_path(map->mapping),
		 address - map->start + map->file_offset);
	return text;
}

void sim_answer_opens(struct sim *sim, int error)
{
	VEC_FOREACH(open, &sim->opens) {
		sim->n_holds += error == 0;
		catalog_file_opened(
			sim->catalog,
			&(struct open_reply){ open->request.cookie, error, true, { .inode = strlen(open->path) }, 0 });
	}
	sim->opens.n = 0;
}

static void answer_job(struct sim *sim, enum job_kind kind, const void *bytes, size_t size)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	struct job_reply reply = { .serial = sim->jobs[kind].serial };

	assert_ok(byte_vec_append(&message.body, (const char *)&reply, sizeof(reply)));
	assert_ok(byte_vec_append(&message.body, bytes, size));
	assert_true(catalog_job_answered(sim->catalog, kind, &message));
}

void sim_answer_load(struct sim *sim, uint64_t content)
{
	struct elf_layout layout = { .content = { content, 1 }, .segments = { { .size = UINT32_MAX } } };

	answer_job(sim, JOB_LOAD, &layout, sizeof(layout));
}

void sim_answer_names(struct sim *sim)
{
	_cleanup_(byte_vec_done) struct byte_vec answer = {};

	assert_ok(byte_vec_append(&answer, (const char *)&(struct name_summary){}, sizeof(struct name_summary)));
	for (uint32_t i = 0; i < sim->naming.n; i++) {
		uint32_t numbers[] = { sim->naming.items[i] & 0xff, i };
		char name[32];

		assert_ok(byte_vec_append(&answer, (const char *)numbers, sizeof(numbers)));
		assert_ok(byte_vec_append(&answer, name,
					  (size_t)sprintf(name, "f%" PRIx64, sim->naming.items[i] >> 8) + 1));
	}
	sim->naming.n = 0;
	answer_job(sim, JOB_NAME, answer.items, answer.n);
}
