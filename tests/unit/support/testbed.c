#include "tests/unit/support/testbed.h"

#include "daemon/files/regular-file.h"
#include "daemon/store/writer/writer-role.h"
#include "daemon/symbols/elf/elf-load.h"
#include "daemon/symbols/loader.h"
#include "daemon/symbols/namer.h"
#include "tests/unit/support/test.h"

#define HELD_FILES_MAX 64

/* An answer can lead to the next question: a file is opened, then read, and then needs another. So many rounds of that
 * without an end are a fault. */
#define ROUNDS_MAX 100000

const struct event_list *made_events;

static void free_made(struct source *source)
{
	free(source);
}

static int open_made(struct pipeline *pipeline)
{
	source_attach(must(malloc(sizeof(struct source))), &source_made, pipeline);
	return EXIT_SUCCESS;
}

static int start_made(struct source *source)
{
	static const struct event_list cpu_clock = {
		.events = { { .name = "cpu-clock", .frequency = 100, .measure = MEASURE_CPU_TIME } },
		.n = 1,
	};

	source->pipeline->n_cpus = 16;
	source_enter_events(source, made_events ?: &cpu_clock, (uint32_t[EVENTS_MAX]){});
	return 0;
}

const struct source_kind source_made = { .open = open_made, .start = start_made, .free = free_made };

static bool process_exists(void *userdata, uint32_t pid)
{
	return true;
}

static uint32_t owner_of_files(void *userdata, uint32_t tid)
{
	return UID_UNKNOWN;
}

void testbed_init(struct testbed *bed, uint64_t now_ns, uint64_t now_wall_ns)
{
	memset(bed, 0, sizeof(*bed));
	fake_loop_init(&bed->loop, now_ns, now_wall_ns);
	fake_helpers_init(&bed->helpers);
	bed->host = (struct host){ .process_exists = process_exists, .owner_of_files = owner_of_files };
}

void testbed_done(struct testbed *bed)
{
	pipeline_done(&bed->pipeline);
	if (bed->has_writer)
		writer_done(bed->writer);
	fake_helpers_done(&bed->helpers);
	fake_loop_done(&bed->loop);
	fd_by_inode_done(&bed->files);
}

struct config *testbed_config(void)
{
	struct config *config = must(calloc(1, sizeof(*config)));

	config->history_age_ns = SETTING_OFF;
	config->history_size = SETTING_OFF;
	config->group_id = NO_GROUP;
	return config;
}

static void ignore_status(void *userdata, const char *status)
{
}

static void count_reload(void *userdata, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	((struct testbed *)userdata)->n_reloads[has_succeeded]++;
}

static void note_end(void *userdata, bool has_failed)
{
	((struct testbed *)userdata)->has_ended = true;
}

int testbed_start(struct testbed *bed, struct config *config, const struct source_kind *const *kinds)
{
	struct pipeline_settings settings = {
		.config = config,
		.loop = &bed->loop.loop,
		.host = &bed->host,
		.requests = bed->helpers.requests,
		.listener = { ignore_status, ignore_status, count_reload, note_end, bed },
		.max_held_files = HELD_FILES_MAX,
	};

	assert_ok(pipeline_init(&bed->pipeline, &settings));
	bed->pipeline.scanner.hears_of_owners = true;
	if (pipeline_open(&bed->pipeline, kinds) != EXIT_SUCCESS)
		return -EINVAL;
	return pipeline_start(&bed->pipeline);
}

static void answer_open(struct testbed *bed, const struct letter *letter)
{
	struct open_reply reply = { .same_inode = true };
	struct cursor body = letter_cursor(letter);
	struct open_request request;
	const char *path;
	int fd;

	cursor_copy(&body, &request, sizeof(request));
	path = cursor_string(&body);
	fd = bed->find_file ? bed->find_file(bed, path) : -1;
	if (request.source == FILE_KALLSYMS || strstr(path, "gone")) {
		reply.error = -ENOENT;
	} else if (fd >= 0) {
		assert_ok(file_stamp_of(fd, &reply.stamp));
		assert_ok(fd_by_inode_put(&bed->files, reply.stamp.inode, fd));
	} else {
		reply.stamp.inode = digest_of(path, strlen(path)).low;
	}
	if (reply.error == 0)
		bed->n_opened++;
	fake_helpers_answer(&bed->helpers, letter, PARCEL_OF(&reply));
}

static int load(const struct testbed *bed, const struct job *job, const int *fd, struct byte_vec *out, int *ret_fd)
{
	struct elf_layout layout = { .content = { job->stamp.inode, 1 }, .segments = { { .size = UINT32_MAX } } };

	if (fd) {
		int r = elf_load(*fd, job, &layout, ret_fd);

		if (r < 0)
			return r;
	}
	layout.runtimes |= bed->runtimes;
	return byte_vec_append(out, (const char *)&layout, sizeof(layout));
}

static int find_rules(const struct job *job, int fd, struct cursor addresses, struct byte_vec *out)
{
	_cleanup_(table_cache_done) struct table_cache cache = { .free_table = loader_free_table };

	return loader_answer(&cache, job, fd, addresses, out, NULL);
}

static int name(const struct job *job, const int *fd, struct cursor addresses, struct byte_vec *out)
{
	_cleanup_(table_cache_done) struct table_cache cache = { .free_table = namer_free_table };

	if (fd)
		return namer_answer(&cache, job, *fd, &(struct debug_files){}, addresses, out);
	put_made_up_names(addresses, out);
	return 0;
}

static void answer_job(struct testbed *bed, const struct letter *letter)
{
	_cleanup_(byte_vec_done) struct byte_vec result = {};
	struct job_reply reply = { .error = -ENOENT };
	struct parcel answer = PARCEL_OF(&reply);
	struct cursor body = letter_cursor(letter);
	_cleanup_close_ int tables_fd = -1;
	struct job job;
	const int *fd;

	cursor_copy(&body, &job, sizeof(job));
	fd = fd_by_inode_get(&bed->files, job.stamp.inode);
	if (job.kind == JOB_LOAD && body.left > 0)
		reply.error = find_rules(&job, *(const int *)must(fd), body, &result);
	else if (job.kind == JOB_LOAD)
		reply.error = load(bed, &job, fd, &result, &tables_fd);
	else if (job.kind == JOB_NAME)
		reply.error = name(&job, fd, body, &result);
	answer.tail = result.items;
	answer.tail_size = result.n;
	answer.fd = &tables_fd;
	fake_helpers_answer(&bed->helpers, letter, answer);
}

static void answer_for_writer(struct testbed *bed, const struct letter *letter)
{
	struct writer *writer = must(bed->writer);

	if (!bed->has_writer) {
		struct writer_settings settings = { .run = bed->pipeline.recorder.history.timebase.run };

		assert_int_equal(letter->type, MESSAGE_STORE_OPEN);
		writer_init(writer, config_state_directory(bed->pipeline.config), settings);
	}
	writer_serve(writer, letter->type, letter_cursor(letter));
	bed->has_writer = letter->type != MESSAGE_STORE_CLOSE;
	while (letter->type == MESSAGE_STORE_WRITE && writer->has_upkeep)
		assert_ok(writer_tidy(writer));
	fake_helpers_answer(&bed->helpers, letter, PARCEL_OF(&writer->report));
}

/* No process can be read, and no program has a perf map. */
static void answer_by_default(struct testbed *bed, const struct letter *letter)
{
	static const char cgroup[] = "/system.slice/found.service";
	uint64_t now_ns = loop_now_ns(&bed->loop.loop);
	struct snapshot_header snapshot = { .error = -EACCES, .read_begin_ns = now_ns, .read_end_ns = now_ns };
	struct jit_reply jit = { .read_begin_ns = now_ns, .read_end_ns = now_ns };
	struct cursor body = letter_cursor(letter);
	struct parcel answer = {};

	switch (letter->type) {
	case MESSAGE_OPEN_FILE:
		answer_open(bed, letter);
		return;
	case MESSAGE_JOB:
		answer_job(bed, letter);
		return;
	case MESSAGE_STORE_OPEN ... MESSAGE_STORE_CLOSE:
		answer_for_writer(bed, letter);
		return;
	case MESSAGE_READ_PROCESS:
		snapshot.pid = cursor_u32(&body);
		snapshot.depth = cursor_u32(&body);
		answer = PARCEL_OF(&snapshot);
		break;
	case MESSAGE_READ_JIT:
		answer = PARCEL_OF(&jit);
		break;
	case MESSAGE_LOOK_UP_CGROUP:
		answer = PARCEL_OF(&cgroup);
		break;
	default:
		break;
	}
	fake_helpers_answer(&bed->helpers, letter, answer);
}

static const struct letter *find_answerable(const struct testbed *bed)
{
	VEC_FOREACH(letter, &bed->helpers.letters)
		if (!(bed->silent_helpers >> letter->helper & 1))
			return letter;
	return NULL;
}

size_t testbed_answer(struct testbed *bed)
{
	size_t n_answered = 0;

	for (const struct letter *next = find_answerable(bed); next; next = find_answerable(bed)) {
		_cleanup_(letter_done) struct letter letter = fake_helpers_take(&bed->helpers, next);

		if (!bed->answer || !bed->answer(bed, &letter))
			answer_by_default(bed, &letter);
		n_answered++;
		assert_true(n_answered < ROUNDS_MAX);
	}
	return n_answered;
}

void testbed_settle(struct testbed *bed)
{
	for (unsigned round = 0; testbed_answer(bed) > 0 || fake_loop_fire(&bed->loop, bed->loop.clock.monotonic_ns);
	     round++)
		assert_true(round < ROUNDS_MAX);
}

void testbed_run_for(struct testbed *bed, uint64_t span_ns)
{
	uint64_t end_ns = bed->loop.clock.monotonic_ns + span_ns;

	do
		testbed_settle(bed);
	while (fake_loop_fire(&bed->loop, end_ns));
	fake_clock_advance(&bed->loop.clock, end_ns - bed->loop.clock.monotonic_ns);
}

void testbed_stop(struct testbed *bed)
{
	pipeline_stop(&bed->pipeline, true);
	testbed_settle(bed);
	while (!bed->has_ended) {
		assert_true(fake_loop_fire(&bed->loop, FOREVER_NS - 1));
		testbed_settle(bed);
	}
}

void testbed_kill(struct testbed *bed, enum helper helper)
{
	if (helper == HELPER_WRITER && bed->has_writer) {
		writer_done(bed->writer);
		bed->has_writer = false;
	}
	fake_helpers_kill(&bed->helpers, helper, "died of SIGKILL");
}

void testbed_put(struct testbed *bed, struct record record)
{
	record.time_ns = loop_now_ns(&bed->loop.loop);
	recorder_take(&bed->pipeline.recorder, &record);
}

void testbed_spawn(struct testbed *bed, uint32_t pid, const char *path)
{
	struct map_record map = { .end = MIB, .path = path };

	testbed_put(bed, (struct record){ .type = RECORD_EXEC, .pid = pid, .tid = pid, .name = path_name(path) });
	testbed_put(bed, (struct record){ .type = RECORD_MAP, .pid = pid, .tid = pid, .map = map });
}

struct profile testbed_ask(struct testbed *bed, const struct session *session, const char *event)
{
	struct query query = { .span_ns = 86400 * NS_PER_S, .detail = DETAIL_THREADS };
	struct profile profile = {};
	struct complaint why;

	pass_run(&bed->pipeline);
	testbed_settle(bed);
	jobs_request_names(&bed->pipeline.model.catalog->jobs);
	testbed_settle(bed);
	STRING_SET(query.filter.event, event);
	pipeline_fill_query(&bed->pipeline, session, &query);
	assert_ok(query_profile(&query, &profile, &why));
	assert_string_equal(profile.coverage.problem, "");
	return profile;
}

struct profile_stack profile_sum(const struct profile *profile)
{
	struct profile_stack sum = {};

	VEC_FOREACH(stack, &profile->stacks) {
		sum.samples += stack->samples;
		sum.weight += stack->weight;
	}
	return sum;
}

const char *profile_name_at(const struct profile *profile, const struct profile_stack *stack, uint32_t level)
{
	assert_true(level < stack->depth);
	return profile_string(profile, profile->functions.items[profile_function_at(profile, stack, level)].name);
}

static void put_section(const char *text, struct byte_vec *out)
{
	uint32_t size = (uint32_t)strlen(text) + 1;

	assert_ok(byte_vec_append(out, (const char *)&size, sizeof(size)));
	assert_ok(byte_vec_append(out, text, size));
}

void put_made_up_snapshot(struct snapshot_header header, const char *name, const char *maps, struct byte_vec *out)
{
	struct snapshot_thread thread = { .tid = header.pid };
	char stat[128];

	STRING_SET(thread.name, name);
	snprintf(stat, sizeof(stat), "%u (%s) S 1 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 50", header.pid, name);
	assert_ok(byte_vec_append(out, (const char *)&header, sizeof(header)));
	if (header.depth != SNAPSHOT_COMMAND_LINE) {
		put_section(stat, out);
		put_section("Name:\tany\nUid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\nCapPrm:\t0\n", out);
		put_section(name, out);
	}
	put_section(name, out);
	if (header.depth == SNAPSHOT_FULL) {
		put_section(maps, out);
		assert_ok(byte_vec_append(out, (const char *)&thread, sizeof(thread)));
	}
}
