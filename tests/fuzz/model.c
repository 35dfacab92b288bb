#include "tests/fuzz/model.h"

#include "daemon/opener/file-open.h"
#include "daemon/symbols/elf/elf-load.h"
#include "daemon/symbols/namer.h"
#include "tests/fuzz/answers.h"

#define HELD_FILES_MAX 4
#define HISTORY_BYTES (64 * MIB)

/* An answer can lead to the next question: a file is opened, then read, and then needs another. */
#define ROUNDS_MAX 8

static int note_open(void *userdata, const struct open_request *request, const char *path)
{
	struct model *model = userdata;
	struct open_reply reply = { request->cookie, 0, true, model->program_stamp };

	if (request->source == FILE_KALLSYMS || strstr(path, "gone"))
		reply.error = -ENOENT;
	return open_reply_vec_push(&model->opens, reply);
}

static void ignore_release(void *userdata, const struct release_request *request)
{
}

static int note_job(void *userdata, const struct job *job, const uint64_t *addresses, size_t n_addresses)
{
	struct model *model = userdata;

	expect(model->jobs[job->kind].serial == 0);
	model->jobs[job->kind] = *job;
	return job->kind == JOB_NAME ? u64_vec_append(&model->addresses, addresses, n_addresses) : 0;
}

static int note_jit(void *userdata, const struct jit_request *request, const char *dump_path)
{
	return u64_vec_push(&((struct model *)userdata)->jit_serials, request->serial);
}

static void ignore_jit_release(void *userdata, uint64_t serial)
{
}

static int note_reading(void *userdata, const struct memory_request *request)
{
	return memory_request_vec_push(&((struct model *)userdata)->readings, *request);
}

static int note_cgroup(void *userdata, uint64_t id)
{
	return u64_vec_push(&((struct model *)userdata)->cgroup_ids, id);
}

/* The input has the answer, or none comes. */
static int ignore_process_read(void *userdata, uint32_t pid, enum snapshot_depth depth, bool urgent)
{
	return 0;
}

static bool process_exists(void *userdata, uint32_t pid)
{
	return pid % 2 == 0;
}

struct model *model_new(struct world world, const struct recording_origin *origin, uint64_t begin_ns)
{
	/* Its stack is too large to allocate for every input. */
	static struct model only;
	struct model *model = &only;
	struct catalog_host files = { note_open, ignore_release, note_job, note_jit, ignore_jit_release, model };
	struct machine_host processes = { ignore_process_read, process_exists, note_cgroup, model, true };

	model->world = world;
	model->memory = (struct live_memory){ origin ? NULL : note_reading, model };
	memset(model->jobs, 0, sizeof(model->jobs));
	if (world.program.left > 0) {
		model->program_fd = file_of(world.program);
		expect(file_stamp_of(model->program_fd, &model->program_stamp) == 0);
	}
	fuzz_now_ns = begin_ns;
	expect(catalog_new(files, origin, HELD_FILES_MAX, &model->catalog) == 0);
	expect(machine_new(model->catalog, origin ? NULL : &processes, origin ? 0 : begin_ns, &model->machine) == 0);
	history_init(&model->history, begin_ns, HISTORY_BYTES);
	expect(origin || history_start_clock(&model->history, clocks_read()) == 0);
	recorder_init(&model->recorder, model->catalog, model->machine, &model->memory, &model->history);
	return model;
}

void model_free(struct model *model)
{
	recorder_done(&model->recorder);
	live_memory_done(&model->memory);
	history_done(&model->history);
	machine_free(model->machine);
	catalog_free(model->catalog);
	open_reply_vec_done(&model->opens);
	u64_vec_done(&model->addresses);
	u64_vec_done(&model->jit_serials);
	u64_vec_done(&model->cgroup_ids);
	memory_request_vec_done(&model->readings);
}

static int load(const struct model *model, const struct job *job, struct message *answer)
{
	struct elf_layout layout = { .segments = { { .size = UINT32_MAX } } };
	int r = model->world.program.left > 0 ? elf_load(model->program_fd, job, &layout, &answer->fd) : 0;

	layout.runtimes |= model->world.runtimes;
	return r ?: byte_vec_append(&answer->body, (const char *)&layout, sizeof(layout));
}

static int name(struct model *model, const struct job *job, struct message *answer)
{
	_cleanup_(u64_vec_done) struct u64_vec addresses = TAKE(model->addresses, (struct u64_vec){});
	_cleanup_(table_cache_done) struct table_cache cache = { .free_table = namer_free_table };

	if (!model->world.has_names)
		return -ENOEXEC;
	return namer_answer(&cache, job, model->program_fd, &(struct debug_files){}, BYTES_OF(addresses),
			    &answer->body);
}

static bool answer_job(struct model *model, enum job_kind kind)
{
	_cleanup_(message_done) struct message answer = MESSAGE_EMPTY;
	struct job job = TAKE(model->jobs[kind], (struct job){});
	struct job_reply reply = { job.serial, -ENOENT };

	if (job.serial == 0)
		return false;
	expect(byte_vec_extend_to(&answer.body, sizeof(reply)) == 0);
	if (kind != JOB_LOCATE)
		reply.error = kind == JOB_LOAD ? load(model, &job, &answer) : name(model, &job, &answer);
	memcpy(answer.body.items, &reply, sizeof(reply));
	expect(catalog_job_answered(model->catalog, kind, &answer));
	return true;
}

static void answer_jit(struct model *model, uint64_t serial)
{
	struct {
		struct jit_reply reply;
		char perf_map[32];
	} answer = { { serial, fuzz_now_ns, fuzz_now_ns, .begins_again = true }, "7f0000000000 100 generated\n" };

	catalog_jit_was_read(model->catalog, cursor_over(&answer, sizeof(answer)));
}

static void answer_reading(struct model *model, const struct memory_request *request)
{
	struct memory_reply reply = { *request, .read_ns = fuzz_now_ns };
	_cleanup_(byte_vec_done) struct byte_vec answer = {};
	const struct world *world = &model->world;
	struct cursor bytes = world->program;

	cursor_take(&bytes, request->address - world->program_start);
	expect(byte_vec_append(&answer, (const char *)&reply, sizeof(reply)) == 0);
	expect(byte_vec_append(&answer, (const char *)bytes.at, MIN(bytes.left, LIVE_MEMORY_READ_SIZE)) == 0);
	live_memory_take_answer(&model->memory, BYTES_OF(answer));
}

/* False if nothing had been asked. */
static bool answer_once(struct model *model)
{
	size_t n_answers = model->opens.n + model->jit_serials.n + model->cgroup_ids.n + model->readings.n;

	fuzz_now_ns += NS_PER_US;
	for (size_t n = model->opens.n; n > 0; n--)
		catalog_file_opened(model->catalog, &model->opens.items[--model->opens.n]);
	for (enum job_kind kind = 0; kind < N_JOB_KINDS; kind++)
		n_answers += answer_job(model, kind);
	for (size_t n = model->jit_serials.n; n > 0; n--)
		answer_jit(model, model->jit_serials.items[--model->jit_serials.n]);
	while (model->cgroup_ids.n > 0)
		cgroups_name(machine_cgroups(model->machine), model->cgroup_ids.items[--model->cgroup_ids.n],
			     "/system.slice/found.service", fuzz_now_ns);
	while (model->readings.n > 0)
		answer_reading(model, &model->readings.items[--model->readings.n]);
	return n_answers > 0;
}

void model_answer(struct model *model)
{
	for (int round = 0; round < ROUNDS_MAX; round++) {
		recorder_retry(&model->recorder, 0);
		if (!answer_once(model))
			return;
	}
}

uint64_t model_count_samples(struct model *model, const struct event_roster *events, uint64_t now_ns)
{
	struct query query = { .span_ns = HISTORY_NS,
			       .detail = DETAIL_ADDRESSES,
			       .n_buckets_max = 4,
			       .events = events,
			       .history = &model->history,
			       .machine = model->machine,
			       .now_ns = now_ns };
	struct answer_totals profile, timeline;

	recorder_retry(&model->recorder, FOREVER_NS);
	expect(model->recorder.n_waiting == 0);
	catalog_request_names(model->catalog);
	model_answer(model);
	expect(ask_for_profile(&query, &profile) == 0 && ask_for_timeline(&query, &timeline) == 0);
	expect(profile.taken == timeline.taken && profile.selected == timeline.selected);
	return profile.taken;
}
