#include "tests/unit/support/station.h"

#include <ftw.h>
#include <inttypes.h>

#include "tests/unit/support/test.h"

struct station *station_new(void)
{
	struct station *station = must(calloc(1, sizeof(*station)));

	/* Tests need not wait for a disk. */
	STRING_SET(station->directory, "/dev/shm/profd-test-XXXXXX");
	assert_non_null(mkdtemp(station->directory));
	station->limits = (struct store_limits){ 1024 * MIB, NS_PER_S * 7 * DAY_S };
	station->events.all = (struct event_list){
		{ { .name = "cpu-clock", .frequency = 100, .variants = { { .type = 1 } }, .n_variants = 1 } }, 1
	};
	station->monotonic_ns = 100 * NS_PER_S;
	station->wall_ns = FIRST_WALL_S * NS_PER_S;
	return station;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position)
{
	return remove(path);
}

void station_free(struct station *station)
{
	if (station->sim)
		station_stop(station);
	profile_done(&station->profile);
	nftw(station->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
	free(station);
}

/* The sim's records take a microsecond each, which stays within the second that the station is in. */
static uint64_t now_ns(const struct station *station)
{
	return MAX(station->monotonic_ns, station->sim ? station->sim->now_ns : 0);
}

static struct clock_reading read_clocks(const struct station *station)
{
	return (struct clock_reading){ station->monotonic_ns, station->monotonic_ns + station->suspended_ns,
				       station->wall_ns };
}

void station_start(struct station *station)
{
	struct run *run = &station->history.timebase.run;

	station->sim = sim_new(64);
	station->sim->now_ns = station->monotonic_ns;
	sim_exec(station->sim, 1, "init");
	station->image = must(image_new(IMAGE_ELF, "/bin/app"));
	station->image->clues.build_id = (struct build_id){ 2, { 0xab, 0xcd } };
	history_init(&station->history, station->monotonic_ns, 64 * MIB);
	assert_ok(history_start_clock(&station->history, read_clocks(station)));
	snprintf(run->boot, sizeof(run->boot), "boot %u", station->n_boots);
	station->batcher = (struct batcher){ .events = &station->events.all, .store_bytes_max = station->limits.bytes };
	writer_init(&station->writer, station->directory, (struct writer_settings){ station->limits, *run });
	writer_open(&station->writer);
	station->state = (struct archive_state){ station->directory, station->limits, station->writer.report,
						 .has_reported = true };
	station->is_writing = true;
	station->n_repairs_followed = 0;
}

static void store_until(struct station *station, uint64_t until_at, bool ends_run)
{
	while (station->is_writing) {
		_cleanup_(byte_vec_done) struct byte_vec batch = {};
		struct batch_head head =
			batch_plan(&station->history, station->state.stored_until_at, until_at, &(bool){ false });
		int r;

		if (head.times.end_at <= head.times.begin_at)
			break;
		while (batcher_work_ahead(&station->batcher, &station->history, head))
			station->n_slices++;
		head.ends_run = ends_run && head.times.end_at == until_at;
		assert_ok(batcher_pack(&station->batcher, &station->history, head, &batch));
		r = writer_write(&station->writer, cursor_over(batch.items, batch.n));
		/* Only a repair may make the daemon send again what it has sent. */
		if (r == -STORE_OUT_OF_STEP && station->writer.report.n_repairs > station->n_repairs_followed) {
			station->n_repairs_followed = station->writer.report.n_repairs;
			batcher_start_over(&station->batcher);
			station->state.stored_until_at = station->writer.report.run_until_at;
			continue;
		}
		assert_ok(r);
		station->state.stored_until_at = head.times.end_at;
		while (station->writer.has_upkeep)
			assert_ok(writer_tidy(&station->writer));
	}
	station->state.report = station->writer.report;
}

void station_stop(struct station *station)
{
	store_until(station, timebase_at(&station->history.timebase, now_ns(station)), true);
	writer_done(&station->writer);
	batcher_start_over(&station->batcher);
	history_done(&station->history);
	image_unref(station->image);
	sim_free(TAKE_PTR(station->sim));
}

void station_reboot(struct station *station)
{
	station->n_boots++;
	station->monotonic_ns = 100 * NS_PER_S;
	station->suspended_ns = 0;
}

void station_spawn(struct station *station, uint32_t parent, uint32_t pid, const char *name, uint32_t uid)
{
	struct identity *identity;
	char path[32], command_line[64];

	sim_fork(station->sim, parent, parent, pid, pid);
	identity = must(sim_resolve(station->sim, pid, sim_exec(station->sim, pid, name)))->identity;
	identity->uid = uid;
	snprintf(path, sizeof(path), "/bin/%s", name);
	snprintf(command_line, sizeof(command_line), "%s --id %u", path, pid);
	identity_describe(identity, path, command_line);
}

static struct frame named_frame(struct image *image, uint32_t address)
{
	size_t n_sites = image->sites.n;
	struct frame frame = image_frame(image, address);
	char name[16];

	if (image->sites.n > n_sites) {
		snprintf(name, sizeof(name), "f%x", address >> 8);
		*frame_site(frame) =
			(struct site){ address, .name = image_add_text(image, name), .distance = address & 0xff };
	}
	return frame;
}

void station_sample(struct station *station, struct made_sample sample)
{
	struct sample_weight weights[] = { { 0, sample.weights[0] ?: SAMPLE_NS }, { 1, sample.weights[1] } };
	struct record record = { .time_ns = ++station->sim->now_ns,
				 .pid = sample.pid,
				 .tid = sample.tid ?: sample.pid };
	struct cgroups *cgroups = machine_cgroups(station->sim->machine);
	uint64_t cgroup_id = sample.cgroup ? digest_of(sample.cgroup, strlen(sample.cgroup)).low : 0;
	static struct stack stack;

	record.sample =
		(struct sample){ sample.cpu,
				 .weights = cursor_over(weights, sizeof(weights) / (sample.weights[1] ? 1 : 2)) };
	stack.depth = 0;
	stack.is_truncated = sample.is_truncated;
	for (size_t i = ARRAY_SIZE(sample.addresses); i > 0; i--)
		if (sample.addresses[i - 1])
			stack.frames[stack.depth++] = named_frame(station->image, sample.addresses[i - 1]);
	if (stack.depth == 0)
		stack.frames[stack.depth++] = (struct frame){ NULL, MARK_UNKNOWN };
	cgroups_name(cgroups, cgroup_id, sample.cgroup ?: "", record.time_ns);
	history_add_sample(&station->history, &record, sim_resolve(station->sim, sample.pid, record.time_ns),
			   cgroups_resolve(cgroups, cgroup_id, record.time_ns), &stack);
}

void station_wait(struct station *station, uint64_t seconds)
{
	while (seconds > 0) {
		uint64_t step_s = MIN(seconds, 60 - station->wall_ns / NS_PER_S % 60);

		seconds -= step_s;
		station->monotonic_ns += step_s * NS_PER_S;
		station->wall_ns += step_s * NS_PER_S;
		if (!station->sim)
			continue;
		station->sim->now_ns = station->monotonic_ns;
		timebase_observe(&station->history.timebase, read_clocks(station));
		if (station->wall_ns / NS_PER_S % 60 != 0)
			continue;
		store_until(station, timebase_at(&station->history.timebase, station->monotonic_ns), false);
		history_expire(&station->history, ns_minus(station->monotonic_ns, HISTORY_NS));
		machine_expire(station->sim->machine, station->monotonic_ns);
	}
}

void station_suspend(struct station *station, uint64_t seconds)
{
	station->suspended_ns += seconds * NS_PER_S;
	station_set_clock(station, (int64_t)seconds);
}

void station_set_clock(struct station *station, int64_t seconds_later)
{
	station->wall_ns = shifted(station->wall_ns, seconds_later);
	if (station->sim)
		timebase_observe(&station->history.timebase, read_clocks(station));
}

struct query station_query(struct station *station, const char *since, const char *until)
{
	struct query query = { .span_ns = HISTORY_NS,
			       .detail = DETAIL_THREADS,
			       .n_buckets_max = 100,
			       .events = &station->events,
			       .history = &station->history,
			       .machine = station->sim->machine,
			       .now_ns = now_ns(station),
			       .archive = &station->state };
	struct complaint why;

	assert_ok(since ? parse_moment(since, station->wall_ns, &query.filter.since, &why) : 0);
	assert_ok(until ? parse_moment(until, station->wall_ns, &query.filter.until, &why) : 0);
	return query;
}

uint64_t station_ask(struct station *station, const struct query *query)
{
	struct complaint why;
	uint64_t samples = 0;

	profile_done(&station->profile);
	assert_ok(query_profile(query, &station->profile, &why));
	assert_string_equal(station->profile.coverage.problem, "");
	VEC_FOREACH(stack, &station->profile.stacks)
		samples += stack->samples;
	return samples;
}

const char *wall_time(int64_t seconds)
{
	static char texts[4][32];
	static unsigned next;
	char *text = texts[next++ % ARRAY_SIZE(texts)];

	snprintf(text, sizeof(*texts), "@%" PRIu64, FIRST_WALL_S + (uint64_t)seconds);
	return text;
}
