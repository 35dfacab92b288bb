/* The kernel's records, through the rings, a pass and the model. An input is the counters' attributes and then records.
 * Types that the kernel does not have stand for what else happens to the daemon. */

#include <fcntl.h>

#include "daemon/capture/perf/drain.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/made-records.h"
#include "tests/fuzz/model.h"

#define SIDEBAND_RING_SIZE (8 * KIB)
#define UPTIME_MAX_NS (NS_PER_S * 86400 * 365 * 10)
#define SAMPLE_WAIT_NS (5 * NS_PER_S)

enum {
	STEP_PASS = RECORD_FINISHED_ROUND, /* after so many milliseconds */
	STEP_SNAPSHOT = 100,
	STEP_OWNER,
	STEP_SWEEP,
};

struct settings {
	struct perf_event_attr attr;
	uint64_t words_before_wrapping;
};

struct session {
	struct model *model;
	struct counters counters;
	struct drain drain;
	uint64_t n_samples; /* that the recorder should count */
};

static const struct event_roster events = { .all = { { { .name = "cpu-clock" }, { .name = "member" } }, 2 } };

static void session_done(struct session *session)
{
	drain_done(&session->drain);
	VEC_FOREACH(cpu, &session->counters.cpus) {
		ring_done(&cpu->sideband);
		ring_done(&cpu->samples);
	}
	cpu_counters_vec_done(&session->counters.cpus);
	decoder_done(&session->counters.decoder);
	model_free(session->model);
}

static void start_ring(struct ring *ring, void **pages, size_t size, const struct settings *settings)
{
	struct perf_event_mmap_page *control = *pages = *pages ?: calloc(1, (size_t)getpagesize() + size);

	expect(control);
	control->data_head = control->data_tail = size - settings->words_before_wrapping % 256 * 8;
	ring_init(ring, control, size);
}

static void take_record(void *userdata, const struct record *record)
{
	struct session *session = userdata;
	struct record_sink recorder = recorder_sink(&session->model->recorder);

	session->n_samples += record->type == RECORD_SAMPLE && record->pid != 0;
	record_sink_put(&recorder, record);
}

static void start(struct session *session, struct settings settings)
{
	struct decoder *decoder = &session->counters.decoder;
	static void *pages[2][2];

	session->model = model_new((struct world){}, NULL, MADE_BEGIN_NS);
	/* No counter is opened without these. */
	settings.attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	expect(decoder_add_stream(decoder, MADE_LEADER, 0, &settings.attr) == 0);
	settings.attr.sample_period = 0;
	expect(decoder_add_stream(decoder, MADE_MEMBER, 1, &settings.attr) == 0);
	expect(decoder_add_stream(decoder, MADE_SIDEBAND, EVENT_NONE, &settings.attr) == 0);
	expect(cpu_counters_vec_extend_to(&session->counters.cpus, ARRAY_SIZE(pages)) == 0);
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		start_ring(&session->counters.cpus.items[i].sideband, &pages[i][0], SIDEBAND_RING_SIZE, &settings);
		start_ring(&session->counters.cpus.items[i].samples, &pages[i][1], SAMPLE_RING_MIN, &settings);
	}
	expect(drain_init(&session->drain, &session->counters, (struct record_sink){ take_record, session },
			  monotonic_ns) == 0);
}

static void write_record(struct session *session, struct cursor record)
{
	uint32_t type = record_header(record).type;
	struct cpu_counters *cpu = &session->counters.cpus.items[record.left / 8 % 2];
	bool is_of_sampler = type == PERF_RECORD_SAMPLE || type == PERF_RECORD_THROTTLE ||
			     type == PERF_RECORD_UNTHROTTLE ||
			     (type == PERF_RECORD_LOST && cpu->sideband.position % 16);
	struct ring *ring = is_of_sampler ? &cpu->samples : &cpu->sideband;
	uint64_t time_ns = decoder_time_of(&session->counters.decoder, record);
	size_t offset = ring->control->data_head % ring->size, before_end = MIN(record.left, ring->size - offset);

	if (ring->control->data_head - ring->control->data_tail + record.left > ring->size)
		return;
	memcpy((uint8_t *)ring->data + offset, record.at, before_end);
	memcpy((uint8_t *)ring->data, record.at + before_end, record.left - before_end);
	ring->control->data_head += record.left;
	if (time_ns < UPTIME_MAX_NS)
		fuzz_now_ns = MAX(fuzz_now_ns, time_ns);
}

/* As live.c does it. */
static void pass(struct session *session, uint16_t delay_ms)
{
	struct model *model = session->model;
	uint64_t now_ns = fuzz_now_ns += 1 + delay_ms * NS_PER_MS;

	drain_pass(&session->drain);
	machine_settle(model->machine, now_ns);
	model_answer(model);
	recorder_retry(&model->recorder, ns_minus(now_ns, SAMPLE_WAIT_NS));
	live_memory_expire(&model->memory, now_ns);
	machine_expire(model->machine, MIN(now_ns, recorder_oldest_waiting_ns(&model->recorder)));
	catalog_request_names(model->catalog);
	catalog_expire(model->catalog, now_ns);
	history_expire(&model->history, ns_minus(now_ns, HISTORY_NS));
}

static void apply_snapshot(struct session *session, struct cursor body)
{
	_cleanup_free_ char *bytes = copy_of(body);
	struct snapshot snapshot;

	if (snapshot_parse(bytes, body.left, &snapshot) < 0)
		return;
	/* The opener's clock is ours. */
	snapshot.header.read_end_ns = session->drain.done_ns;
	snapshot.header.read_begin_ns = ns_minus(session->drain.done_ns, snapshot.header.read_begin_ns);
	machine_apply_snapshot(session->model->machine, &snapshot);
}

static void take_step(struct session *session, struct cursor record)
{
	struct record owner = { .type = RECORD_OWNER, .time_ns = session->drain.done_ns };
	struct cursor body = record;

	cursor_take(&body, sizeof(struct perf_event_header));
	switch (record_header(record).type) {
	case STEP_PASS:
		pass(session, cursor_u16(&body));
		break;
	case STEP_SNAPSHOT:
		apply_snapshot(session, body);
		break;
	case STEP_OWNER:
		owner.pid = cursor_u32(&body);
		owner.uid = cursor_u32(&body);
		take_record(session, &owner);
		break;
	case STEP_SWEEP:
		machine_sweep(session->model->machine, session->drain.done_ns);
		break;
	default:
		write_record(session, record);
	}
}

bool fuzz_input(struct cursor input)
{
	_cleanup_(session_done) struct session session = {};
	const struct history_totals *totals;
	struct settings settings;

	cursor_copy(&input, &settings, sizeof(settings));
	start(&session, settings);
	while (input.left >= 8)
		take_step(&session, cursor_take(&input, MIN(MAX(record_header(input).size, 8), input.left) / 8 * 8));
	pass(&session, 0);

	totals = &session.model->history.totals;
	model_count_samples(session.model, &events, fuzz_now_ns);
	expect(totals->samples >= session.n_samples);
	return totals->samples > 0 && session.drain.n_malformed == 0;
}

static void put_snapshot(uint32_t pid)
{
	static const char *const files[] = {
		"104 (old) S 100 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 50",
		"Name:\told\nUid:\t1000\t1000\t1000\t1000\nGid:\t100\t100\t100\t100\nCapPrm:\t0\n",
		"/bin/old",
		"old",
		"400000-401000 r-xp 00000000 08:01 77 /bin/old\n401000-402000 rw-p 00000000 00:00 0\n",
	};
	struct snapshot_header header = { .pid = pid, .depth = SNAPSHOT_FULL, .files_uid = 1000 };
	struct snapshot_thread thread = { pid, "old" };
	_cleanup_(byte_vec_done) struct byte_vec body = {};
	int r = byte_vec_append(&body, (const char *)&header, sizeof(header));

	ARRAY_FOREACH(file, files) {
		uint32_t size = (uint32_t)strlen(*file) + 1;

		r = r ?: byte_vec_append(&body, (const char *)&size, sizeof(size)) ?: byte_vec_append(&body, *file, size);
	}
	expect(r == 0 && byte_vec_append(&body, (const char *)&thread, sizeof(thread)) == 0);
	seed_put_bare_record(STEP_SNAPSHOT, body.items, body.n);
}

static void seed_from_recording(const char *path)
{
	_cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC);
	_cleanup_(recording_done) struct recording recording = {};
	static struct event_list recorded;
	struct settings settings = {};
	struct complaint why;
	struct cursor attrs, field;

	recording_init(&recording, &recorded);
	expect(recording_read_file(&recording, fd, &why) == 0);
	/* The header says there where the attributes are. */
	field = cursor_slice(recording.file, 24, sizeof(uint64_t));
	attrs = cursor_slice(recording.file, cursor_u64(&field), sizeof(settings.attr));
	cursor_copy(&attrs, &settings.attr, sizeof(settings.attr));
	seed_put(&settings, sizeof(settings));
	VEC_FOREACH(entry, &recording.index) {
		struct cursor record = recording_bytes_of(&recording, entry);

		seed_put(record.at, record.left);
		if ((entry - recording.index.items) % 8 == 7)
			seed_put_bare_record(STEP_PASS, NULL, 0);
	}
	seed_save();
}

void fuzz_make_seeds(char **files)
{
	for (int has_all_fields = 0; has_all_fields < 2; has_all_fields++) {
		struct settings settings = { made_attr(has_all_fields), .words_before_wrapping = 20 };

		seed_put(&settings, sizeof(settings));
		seed_put_records(&settings.attr);
		seed_put_bare_record(STEP_PASS, &(uint16_t){ 100 }, sizeof(uint16_t));
		put_snapshot(104);
		seed_put_bare_record(STEP_OWNER, (uint32_t[]){ 100, 1000 }, 2 * sizeof(uint32_t));
		seed_put_bare_record(STEP_SWEEP, NULL, 0);
		seed_save();
	}
	for (; *files; files++)
		seed_from_recording(*files);
}
