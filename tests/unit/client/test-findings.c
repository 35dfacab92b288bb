/* Made-up machines whose loads wander, burst and pulse, sampled at random as the kernel would. */

#include <math.h>

#include "client/analysis/culprit.h"
#include "client/analysis/findings.h"
#include "common/clock.h"
#include "tests/unit/support/test.h"

#define BUCKET_S 10
#define N_BEFORE 180
#define N_AFTER 30
#define N_BUCKETS (N_BEFORE + N_AFTER)
#define SAMPLE_NS (10 * NS_PER_MS)

#define N_SERVICES 4
#define N_FUNCTIONS 500
#define FUNCTIONS_PER_CALLER 25

struct incident {
	size_t service, function, first, end;
	double cores;
	bool is_saturated; /* the service takes the time from its other functions */
};

static unsigned short seed[3];
static struct profile profiles[N_SIDES];
static struct trend trend;
static struct finding_vec findings;

static double normal(void)
{
	return sqrt(-2 * log(1 - erand48(seed))) * cos(2 * M_PI * erand48(seed));
}

static uint64_t poisson(double mean)
{
	uint64_t n = 0;

	if (mean > 50)
		return (uint64_t)llround(MAX(mean + sqrt(mean) * normal(), 0));
	for (double product = erand48(seed), limit = exp(-mean); product > limit; n++)
		product *= erand48(seed);
	return n;
}

/* Each service's noise is of another kind: white, slow, in bursts, and from a job that runs every few minutes. */
static void make_load(size_t service, double *cores)
{
	double drift = normal(), mean = 0.3 + 2 * erand48(seed);
	uint32_t phase = random_below(seed, 18);

	for (size_t i = 0; i < N_BUCKETS; i++) {
		drift = 0.9 * drift + sqrt(1 - 0.9 * 0.9) * normal();
		cores[i] = mean * exp(0.1 * normal());
		if (service == 0)
			cores[i] *= exp(0.3 * normal());
		if (service == 1)
			cores[i] *= exp(0.2 * drift);
		if (service == 2 && erand48(seed) < 0.05)
			cores[i] *= 1 - 2 * log(1 - erand48(seed));
		if (service == 3 && i % 18 == phase)
			cores[i] *= 4;
	}
}

static uint32_t add_frame(struct profile *profile, const char *format, size_t number)
{
	struct profile_function function = { .named = true };
	struct profile_frame frame = {};
	struct profile_image image = {};
	char name[32];

	snprintf(name, sizeof(name), format, (int)number);
	assert_ok(profile_add_string(profile, "/bin/app", &image.path));
	assert_ok(profile_add_image(profile, image, &function.image));
	assert_ok(profile_add_string(profile, name, &function.name));
	assert_ok(profile_add_function(profile, function, &frame.function));
	assert_ok(profile_frame_vec_push(&profile->frames, frame));
	return (uint32_t)profile->frames.n - 1;
}

static void add_stack(enum side side, size_t service, size_t function, const double *cores)
{
	struct profile *profile = &profiles[side];
	struct profile_stack stack = { .first = (uint32_t)profile->stack_frames.n, .depth = 3 };
	struct profile_task task = {};
	char unit[32];

	snprintf(unit, sizeof(unit), "s%zu.service", service);
	assert_ok(profile_add_string(profile, unit, &task.unit));
	assert_ok(profile_add_string(profile, "app", &task.process_name));
	assert_ok(profile_add_task(profile, task, &stack.task));
	assert_ok(profile_push_frame(profile, add_frame(profile, "leaf%d", function)));
	assert_ok(profile_push_frame(profile,
				     add_frame(profile, "caller%d", function % (N_FUNCTIONS / FUNCTIONS_PER_CALLER))));
	assert_ok(profile_push_frame(profile, add_frame(profile, "main%d", 0)));
	for (uint32_t i = 0; i < profile->buckets.n; i++) {
		uint64_t samples = poisson(cores[i] * BUCKET_S * NS_PER_S / SAMPLE_NS);

		if (samples == 0)
			continue;
		assert_ok(profile_count_vec_push(
			&profile->counts, (struct profile_count){ i, stack.counts, samples, samples * SAMPLE_NS }));
		stack.counts = (uint32_t)profile->counts.n;
		stack.samples += samples;
	}
	stack.weight = stack.samples * SAMPLE_NS;
	assert_ok(profile_stack_vec_push(&profile->stacks, stack));
}

static void add_service(size_t service, struct incident incident)
{
	double load[N_BUCKETS], cores[N_BUCKETS];

	make_load(service, load);
	for (size_t function = 0; function < N_FUNCTIONS; function++) {
		/* Shares fall off as in real programs, and the mix of requests varies too. */
		double share = 1 / ((double)(function + 1) * (log(N_FUNCTIONS) + 0.58));

		for (size_t i = 0; i < N_BUCKETS; i++) {
			bool is_hit = service == incident.service && i >= incident.first && i < incident.end;

			cores[i] = (incident.is_saturated ? 1 : load[i]) * share *
				   (function < 20 ? exp(0.15 * normal()) : 1);
			if (is_hit && incident.is_saturated)
				cores[i] *= 1 - incident.cores;
			if (is_hit && function == incident.function)
				cores[i] += incident.cores;
		}
		add_stack(BEFORE, service, function, cores);
		add_stack(AFTER, service, function, cores + N_BEFORE);
	}
}

static void forget(void)
{
	finding_vec_done(&findings);
	trend_done(&trend);
	ARRAY_FOREACH(profile, profiles)
		profile_done(profile);
}

static void lay_out(struct profile sides[N_SIDES], enum measure measure)
{
	for (size_t i = 0; i < N_BUCKETS; i++) {
		struct profile *profile = &sides[i < N_BEFORE ? BEFORE : AFTER];
		struct time_bucket bucket = { .recorded_ns = BUCKET_S * NS_PER_S, .begin_position = i * BUCKET_S };

		profile->measure = measure;
		assert_ok(time_bucket_vec_push(&profile->buckets, bucket));
	}
}

static void investigate(unsigned number, struct incident incident)
{
	forget();
	memcpy(seed, (unsigned short[]){ 7, (unsigned short)number, 19 }, sizeof(seed));
	lay_out(profiles, MEASURE_CPU_TIME);
	for (size_t service = 0; service < N_SERVICES; service++)
		add_service(service, incident);
	trend = (struct trend){ .profiles = { &profiles[BEFORE], &profiles[AFTER] } };
	assert_ok(trend_make(&trend));
	assert_ok(findings_add(&findings, &trend, true));
}

/* Whether the first finding has the incident's service, function and beginning. */
static bool finds(unsigned number, struct incident incident)
{
	const struct effect *effect;
	struct culprit culprit;
	char unit[32], label[32];

	investigate(number, incident);
	if (findings.n == 0)
		return false;
	effect = &findings.items[0].effects[0];
	assert_ok(culprit_find(&trend, effect->line, &effect->shift, &culprit));
	snprintf(unit, sizeof(unit), "s%zu.service", incident.service);
	snprintf(label, sizeof(label), "leaf%zu\t", incident.function);
	return streq(trend_text(&trend, effect->line->subject.service), unit) && culprit.n_steps == 3 &&
	       streq(culprit.own->label, label) && labs((long)effect->shift.window.first - (long)incident.first) <= 2;
}

static void steady_but_noisy_periods_have_hardly_any_findings(void **state)
{
	unsigned n_periods = FEWER_IF_SANITIZED(100, 5), n_reported = 0;

	for (unsigned number = 0; number < n_periods; number++) {
		investigate(number, (struct incident){});
		n_reported += findings.n > 0;
	}
	forget();
	print_message("# %u of %u steady periods have a finding\n", n_reported, n_periods);
	assert_in_range(n_reported, 0, 2);
}

static void a_slower_function_is_found_under_each_kind_of_noise(void **state)
{
	unsigned n_incidents = FEWER_IF_SANITIZED(40, 4), n_missed = 0;

	for (unsigned number = 0; number < n_incidents; number++) {
		size_t first = N_BEFORE + number % 20;

		n_missed += !finds(number, (struct incident){ number % N_SERVICES, 3 + 7 * number, first, N_BUCKETS,
							      .cores = 0.3 });
	}
	forget();
	print_message("# %u of %u incidents are missed\n", n_missed, n_incidents);
	assert_in_range(n_missed, 0, n_incidents / 10);
}

static void a_function_is_found_in_a_service_whose_total_stays(void **state)
{
	assert_true(finds(1, (struct incident){ 1, 5, N_BEFORE + 10, N_BUCKETS, 0.2, true }));
	assert_float_equal(findings.items[0].effects[0].service_rates[AFTER], 1e9, 1e8);
	forget();
}

static void a_change_that_began_before_the_period_has_its_true_beginning(void **state)
{
	assert_true(finds(2, (struct incident){ 0, 40, N_BEFORE - 15, N_BUCKETS, .cores = 0.5 }));
	forget();
}

static void a_change_that_is_over_has_its_end(void **state)
{
	assert_true(finds(3, (struct incident){ 1, 40, N_BEFORE + 5, N_BEFORE + 12, .cores = 0.8 }));
	assert_int_equal(findings.items[0].effects[0].shift.window.end, N_BEFORE + 12);
	forget();
}

static void a_change_that_was_over_before_the_period_is_not_reported(void **state)
{
	investigate(4, (struct incident){ 1, 40, N_BEFORE - 20, N_BEFORE - 5, .cores = 0.8 });
	assert_int_equal(findings.n, 0);
	forget();
}

/* One thread is throttled at one visit in each of these buckets. */
static void add_throttling(struct profile *profile, const char *unit, uint32_t first, uint32_t end)
{
	struct profile_stack stack = { .first = (uint32_t)profile->stack_frames.n, .depth = 1 };
	struct profile_task task = {};

	assert_ok(profile_add_string(profile, unit, &task.unit));
	assert_ok(profile_add_string(profile, "app", &task.process_name));
	assert_ok(profile_add_string(profile, "throttled", &task.wait));
	assert_ok(profile_add_task(profile, task, &stack.task));
	assert_ok(profile_push_frame(profile, add_frame(profile, "leaf%d", 0)));
	for (uint32_t i = first; i < end; i++) {
		assert_ok(profile_count_vec_push(&profile->counts,
						 (struct profile_count){ i, stack.counts, 1, BUCKET_S * NS_PER_S }));
		stack.counts = (uint32_t)profile->counts.n;
		stack.samples++;
		stack.weight += BUCKET_S * NS_PER_S;
	}
	assert_ok(profile_stack_vec_push(&profile->stacks, stack));
}

/* The reason that leads the only finding, after a service's CPU time has fallen for the last nine buckets. */
static enum wait_reason explain_fall(const char *unit, uint32_t first, uint32_t end)
{
	struct profile waiting[N_SIDES] = {};
	struct trend waits = { .profiles = { &waiting[BEFORE], &waiting[AFTER] } };
	enum wait_reason reason;
	double cores[N_BUCKETS];

	for (size_t i = 0; i < N_BUCKETS; i++)
		cores[i] = i < N_BUCKETS - 9 ? 0.3 : 0.05;
	lay_out(profiles, MEASURE_CPU_TIME);
	add_stack(BEFORE, 0, 0, cores);
	add_stack(AFTER, 0, 0, cores + N_BEFORE);
	lay_out(waiting, MEASURE_WAIT_TIME);
	add_throttling(&waiting[AFTER], unit, first, end);
	trend = (struct trend){ .profiles = { &profiles[BEFORE], &profiles[AFTER] } };
	assert_ok(trend_make(&trend));
	assert_ok(trend_make(&waits));

	assert_ok(findings_add(&findings, &waits, true));
	assert_int_equal(findings.n, 0);
	assert_ok(findings_add(&findings, &trend, true));
	assert_ok(findings_explain_falls(&findings, &waits));
	assert_int_equal(findings.n, 1);
	reason = findings.items[0].effects[0].line->subject.reason;
	forget();
	trend_done(&waits);
	ARRAY_FOREACH(profile, waiting)
		profile_done(profile);
	return reason;
}

static void a_fall_is_explained_by_a_wait_that_is_too_brief_to_be_found_alone(void **state)
{
	assert_int_equal(explain_fall("s0.service", N_AFTER - 9, N_AFTER), WAIT_THROTTLED);
	assert_int_equal(explain_fall("s1.service", N_AFTER - 9, N_AFTER), WAIT_NONE);
	assert_int_equal(explain_fall("s0.service", 0, 9), WAIT_NONE);
	assert_int_equal(explain_fall("s0.service", N_AFTER - 2, N_AFTER), WAIT_NONE);
}

RUN_TESTS(TEST(a_fall_is_explained_by_a_wait_that_is_too_brief_to_be_found_alone),
	  TEST(steady_but_noisy_periods_have_hardly_any_findings),
	  TEST(a_slower_function_is_found_under_each_kind_of_noise),
	  TEST(a_function_is_found_in_a_service_whose_total_stays),
	  TEST(a_change_that_began_before_the_period_has_its_true_beginning), TEST(a_change_that_is_over_has_its_end),
	  TEST(a_change_that_was_over_before_the_period_is_not_reported));
