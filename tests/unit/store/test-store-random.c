/* Random lives of a daemon, compared with a plain list of its samples. */

#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

#define N_PROCESSES 6
#define FIRST_PID 100

struct taken {
	uint64_t second; /* from FIRST_WALL_S */
	struct made_sample sample;
};

DEFINE_VEC(taken_vec, struct taken);

static const char *const cgroups[] = { "/system.slice/web.service", "/system.slice/db.service" };
static struct station *station;
static struct taken_vec taken;
static unsigned short seed[3];

static uint64_t now_s(void)
{
	return station->wall_ns / NS_PER_S - FIRST_WALL_S;
}

static void start(void)
{
	station_start(station);
	for (uint32_t i = 0; i < N_PROCESSES; i++) {
		station_spawn(station, 1, FIRST_PID + i, i % 3 ? "worker" : "server", 1000 + i % 2);
		sim_fork(station->sim, FIRST_PID + i, FIRST_PID + i, FIRST_PID + i, 10 * (FIRST_PID + i));
	}
	/* So that none of them counts as short-lived. */
	station_wait(station, 61);
}

static void take_samples(void)
{
	for (uint32_t n = random_below(seed, 40); n > 0; n--) {
		uint32_t pid = FIRST_PID + random_below(seed, N_PROCESSES);
		struct made_sample sample = { pid,
					      random_below(seed, 2) ? pid : 10 * pid,
					      (uint16_t)random_below(seed, 4),
					      .weights = { pid % 2 ? SAMPLE_NS : 1 + random_below(seed, 1 << 30),
							   random_below(seed, 3) },
					      .cgroup = cgroups[pid / 2 % 2],
					      .is_truncated = random_below(seed, 10) == 0 };

		for (uint32_t i = 0, depth = 1 + random_below(seed, 4); i < depth; i++)
			sample.addresses[i] = 0x100 * (1 + random_below(seed, 3)) + random_below(seed, 3);
		station_sample(station, sample);
		assert_ok(taken_vec_push(&taken, (struct taken){ now_s(), sample }));
	}
}

static bool is_selected(const struct filter *filter, const struct made_sample *sample)
{
	return (filter->pids.n == 0 || filter->children || sample->pid == filter->pids.ids[0]) &&
	       (filter->tids.n == 0 || sample->tid == filter->tids.ids[0]) &&
	       (!filter->has_cpus || cpuset_has(&filter->cpus, sample->cpu)) &&
	       (!filter->has_uid || 1000 + (sample->pid - FIRST_PID) % 2 == filter->uid) &&
	       (!*filter->comm || (sample->pid - FIRST_PID) % 3 == 0) &&
	       (!*filter->unit || sample->cgroup == cgroups[1]);
}

static void choose_filter(struct filter *filter)
{
	uint32_t pid = FIRST_PID + random_below(seed, N_PROCESSES), kind = random_below(seed, 10);

	filter->children = kind == 0;
	if (kind <= 1)
		filter->pids = (struct id_list){ { kind == 0 ? 1 : pid }, 1 };
	if (kind == 2)
		filter->tids = (struct id_list){ { 10 * pid }, 1 };
	filter->has_cpus = kind == 3;
	cpuset_add(&filter->cpus, random_below(seed, 4));
	filter->has_uid = kind == 4;
	filter->uid = 1001;
	stpcpy(filter->comm, kind == 5 ? "server" : "");
	stpcpy(filter->unit, kind == 6 ? "db" : "");
	stpcpy(filter->event, random_below(seed, 4) == 0 ? "cycles" : "");
}

/* It changes if any weight is under the wrong stack. */
static uint64_t fingerprint_of_answer(const struct profile *profile, enum detail detail)
{
	uint64_t sum = 0;

	VEC_FOREACH(stack, &profile->stacks) {
		uint64_t print = 1;

		for (uint32_t level = stack->depth; level > 0; level--) {
			const struct profile_frame *frame = profile_frame_at(profile, stack, level - 1);
			const char *name = profile_string(profile, profile->functions.items[frame->function].name);

			if (*name != 'f')
				print = mix(print, 0);
			else if (detail == DETAIL_ADDRESSES)
				print = mix(print, frame->address);
			else
				print = mix(print, strtoul(name + 1, NULL, 16) << 8);
		}
		sum += mix(print, detail == DETAIL_NAMES ? 0 : profile->tasks.items[stack->task].pid) * stack->weight;
	}
	return sum;
}

static uint64_t fingerprint_of_sample(const struct made_sample *sample, enum detail detail)
{
	uint64_t print = sample->is_truncated ? mix(1, 0) : 1;

	ARRAY_FOREACH(address, sample->addresses)
		if (*address)
			print = mix(print, detail == DETAIL_ADDRESSES ? *address : *address & ~0xffU);
	return mix(print, detail == DETAIL_NAMES ? 0 : sample->pid);
}

static void check_timeline(const struct query *query, uint64_t n_samples)
{
	_cleanup_(json_decrefp) json_t *timeline = NULL;
	const struct coverage *coverage = &station->profile.coverage;
	uint64_t recorded_ns = 0;
	struct complaint why;
	const json_t *bucket;
	size_t index;

	assert_ok(query_timeline(query, &timeline, &why));
	json_array_foreach(json_object_get(timeline, "buckets"), index, bucket) {
		n_samples -= json_unsigned_at(bucket, "samples");
		recorded_ns += json_unsigned_at(bucket, "recorded_ns");
	}
	assert_int_equal(n_samples, 0);
	assert_int_equal(recorded_ns, coverage->duration_ns - coverage->missing_ns);
}

static void check_period(uint64_t since_s, uint64_t until_s)
{
	struct query query = station_query(station, wall_time((int64_t)since_s), wall_time((int64_t)until_s));
	const struct coverage *coverage = &station->profile.coverage;
	uint64_t age_s = now_s() - since_s, n_answered, n_expected = 0, n_in_period = 0, fingerprint = 0, begin_s,
		 end_s;

	choose_filter(&query.filter);
	query.detail = (enum detail[]){ DETAIL_NAMES, DETAIL_THREADS, DETAIL_ADDRESSES }[random_below(seed, 3)];
	n_answered = station_ask(station, &query);
	begin_s = coverage->begin_wall_ns / NS_PER_S - FIRST_WALL_S;
	end_s = coverage->end_wall_ns / NS_PER_S - FIRST_WALL_S;
	assert_true(coverage->resolution_ns / NS_PER_S <= (age_s <= 300 ? 1 : age_s <= DAY_S ? 10 : 300));
	VEC_FOREACH(each, &taken) {
		uint64_t weight = each->sample.weights[*query.filter.event != '\0'];
		bool is_covered = each->second >= begin_s && each->second < end_s;

		assert_true(is_covered || each->second < since_s || each->second >= until_s);
		n_in_period += is_covered;
		if (is_covered && weight > 0 && is_selected(&query.filter, &each->sample)) {
			n_expected++;
			fingerprint += fingerprint_of_sample(&each->sample, query.detail) * weight;
		}
	}
	assert_int_equal(station->profile.samples_taken, n_in_period);
	check_timeline(&query, n_answered);
	if (coverage->merged &
	    ((query.filter.has_cpus ? MERGED_CPUS : 0) | (query.filter.tids.n ? MERGED_THREADS : 0))) {
		assert_true(age_s > DAY_S && n_answered <= n_expected);
		return;
	}
	assert_int_equal(n_answered, n_expected);
	assert_int_equal(fingerprint_of_answer(&station->profile, query.detail), fingerprint);
}

/* Returns the seconds for which the machine was off, which do not age history. */
static uint32_t interrupt(void)
{
	uint32_t kind = random_below(seed, 3),
		 seconds = 1 + random_below(seed, random_below(seed, 3) ? 400 : DAY_S / 2);

	if (kind == 0) {
		station_suspend(station, seconds);
		return 0;
	}
	station_stop(station);
	station_wait(station, seconds);
	if (kind == 1)
		station_reboot(station);
	start();
	return kind == 1 ? seconds : 0;
}

static void live_one_life(void)
{
	uint64_t off_s = 0;

	start();
	while (now_s() - off_s < 2 * DAY_S) {
		for (uint32_t n = random_below(seed, 30); n > 0; n--) {
			take_samples();
			station_wait(station, 1 + random_below(seed, random_below(seed, 4) ? 3 : 100));
		}
		for (int i = 0; i < 6; i++) {
			uint64_t since_s = taken.n && i % 2 ? taken.items[random_below(seed, (uint32_t)taken.n)].second
							    : ns_minus(now_s(), 1 + random_below(seed, 900));

			check_period(since_s, MIN(since_s + 1 + random_below(seed, i < 4 ? 700 : DAY_S), now_s()));
		}
		check_period(0, now_s());
		off_s += interrupt();
	}
	station_wait(station, 60);
	check_period(0, now_s());
	assert_int_equal(station->profile.coverage.resolution_ns, 300 * NS_PER_S);
	assert_ok(writer_verify(&station->writer));
}

static void totals_are_conserved_through_storing_coarsening_and_restarts(void **state)
{
	for (unsigned short life = 1; life <= FEWER_IF_SANITIZED(8, 3); life++) {
		print_message("# Seed %u\n", life);
		memcpy(seed, (unsigned short[]){ life, 0, 0 }, sizeof(seed));
		station = station_new();
		station->events.all.events[station->events.all.n++] =
			(struct event_spec){ .name = "cycles", .frequency = 100, .leader = 1 };
		live_one_life();
		station_free(station);
		taken_vec_done(&taken);
	}
}

RUN_TESTS(TEST(totals_are_conserved_through_storing_coarsening_and_restarts));
