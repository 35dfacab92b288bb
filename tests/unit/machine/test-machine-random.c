/* The model against a naive one, which keeps a table of pages for each process and copies it at every fork. Samples are
 * judged by the naive model when they are taken, and by the real one later and out of order, as a pass would. */

#include "tests/unit/support/sim.h"
#include "tests/unit/support/test.h"

#define N_IDS 12
#define N_PAGES 16
#define PAGE 0x1000
#define N_SEEDS 150
#define N_PASSES 40
#define SAMPLES_MAX 128

struct naive_process {
	unsigned serial;
	char name[TASK_NAME_SIZE];
	char pages[N_PAGES][32];
};

struct naive_thread {
	uint32_t pid; /* 0 if the id is free */
	char name[TASK_NAME_SIZE];
};

struct expectation {
	uint64_t time_ns;
	uint32_t pid, tid, page;
	unsigned serial;
	char answer[96];
};

struct world {
	struct sim *sim;
	unsigned short seed[3];
	unsigned counter;
	struct naive_process processes[N_IDS + 1];
	struct naive_thread threads[N_IDS + 1];
	struct expectation samples[SAMPLES_MAX];
	size_t n_samples;
	struct index_hash naive_serials, real_serials;
};

static unsigned count_threads(const struct world *world, uint32_t pid)
{
	unsigned n = 0;

	ARRAY_FOREACH(thread, world->threads)
		n += thread->pid == pid;
	return n;
}

static void name_thread(struct world *world, uint32_t pid, uint32_t tid, const char *name)
{
	world->threads[tid].pid = pid;
	STRING_SET(world->threads[tid].name, name);
	if (pid == tid)
		STRING_SET(world->processes[pid].name, name);
}

static void do_exit(struct world *world, uint32_t tid)
{
	sim_exit(world->sim, TAKE(world->threads[tid].pid, 0), tid);
}

static void do_exec(struct world *world, uint32_t pid, uint32_t caller, const char *name)
{
	for (uint32_t tid = 1; tid <= N_IDS; tid++)
		if (world->threads[tid].pid == pid && tid != caller)
			do_exit(world, tid);
	world->threads[caller].pid = 0;
	memset(world->processes[pid].pages, 0, sizeof(world->processes[pid].pages));
	name_thread(world, pid, pid, name);
	sim_exec(world->sim, pid, name);
}

static void do_mmap(struct world *world, uint32_t pid, const char *path)
{
	uint32_t first = random_below(world->seed, N_PAGES),
		 end = first + 1 + random_below(world->seed, N_PAGES - first);

	for (uint32_t page = first; page < end; page++)
		snprintf(world->processes[pid].pages[page], sizeof(world->processes[pid].pages[page]), "%s+%x", path,
			 (page - first) * PAGE);
	sim_mmap(world->sim, pid, first * PAGE, end * PAGE, path);
}

static void do_clone(struct world *world, uint32_t pid, uint32_t tid, uint32_t new_id, bool is_thread)
{
	if (!is_thread) {
		world->processes[new_id] = world->processes[pid];
		world->processes[new_id].serial = ++world->counter;
	}
	name_thread(world, is_thread ? pid : new_id, new_id, world->threads[tid].name);
	sim_fork(world->sim, pid, tid, world->threads[new_id].pid, new_id);
}

static void take_sample(struct world *world, uint32_t pid, uint32_t tid)
{
	const struct naive_process *process = &world->processes[pid];
	struct expectation sample = { ++world->sim->now_ns, pid, tid, random_below(world->seed, N_PAGES),
				      process->serial,      "" };

	snprintf(sample.answer, sizeof(sample.answer), "%s %s %s", process->name, world->threads[tid].name,
		 process->pages[sample.page]);
	world->samples[world->n_samples++] = sample;
}

static void step(struct world *world)
{
	uint32_t tid = 1 + random_below(world->seed, N_IDS), other = 1 + random_below(world->seed, N_IDS);
	uint32_t pid = world->threads[tid].pid, choice = random_below(world->seed, 16);
	char name[TASK_NAME_SIZE];

	snprintf(name, sizeof(name), "/n%u", ++world->counter);
	if (pid == 0 && count_threads(world, tid) == 0 && choice == 0) {
		/* It enters the cgroup, and begins with its exec. */
		world->processes[tid].serial = world->counter;
		do_exec(world, tid, tid, name);
	} else if (pid == 0) {
		return;
	} else if (choice < 3) {
		if (world->threads[other].pid == 0 && count_threads(world, other) == 0)
			do_clone(world, pid, tid, other, choice == 0);
	} else if (choice < 5) {
		do_exit(world, tid);
	} else if (choice == 5) {
		do_exec(world, pid, tid, name);
	} else if (choice == 6) {
		name_thread(world, pid, tid, name);
		sim_rename(world->sim, pid, tid, name);
	} else if (choice < 10) {
		do_mmap(world, pid, name);
	} else {
		take_sample(world, pid, tid);
	}
}

/* Each side's serial must always go with the same one of the other side's. */
static void check_pairing(struct index_hash *pairs, uint64_t key, uint64_t value)
{
	uint32_t *known = must(index_hash_ensure(pairs, key));

	*known = *known ?: (uint32_t)value;
	assert_int_equal(*known, value);
}

static void check_samples(struct world *world, unsigned seed)
{
	while (world->n_samples > 0) {
		struct expectation *picked = &world->samples[random_below(world->seed, (uint32_t)world->n_samples)];
		struct expectation sample = TAKE(*picked, world->samples[world->n_samples - 1]);
		const struct process *process = must(sim_resolve(world->sim, sample.pid, sample.time_ns));
		char answer[256];

		world->n_samples--;
		snprintf(answer, sizeof(answer), "%s %s %s",
			 threads_name_at(&process->threads, sample.pid, sample.time_ns),
			 threads_name_at(&process->threads, sample.tid, sample.time_ns),
			 sim_code_at(world->sim, sample.pid, sample.page * PAGE, sample.time_ns));
		if (!streq(answer, sample.answer))
			fail_msg("seed %u: '%s' should be '%s'", seed, answer, sample.answer);
		check_pairing(&world->naive_serials, sample.serial, process->identity->serial);
		check_pairing(&world->real_serials, process->identity->serial, sample.serial);
	}
}

static size_t run_history(unsigned seed)
{
	struct world world = { .sim = sim_new(64), .seed = { (unsigned short)seed } };
	size_t n_checked = 0;

	for (int pass = 0; pass < N_PASSES; pass++) {
		size_t n_running = 0;

		for (uint32_t n = random_below(world.seed, SAMPLES_MAX); n > 0; n--)
			step(&world);
		n_checked += world.n_samples;
		check_samples(&world, seed);
		machine_settle(world.sim->machine, world.sim->now_ns += random_below(world.seed, 1500) * NS_PER_MS);
		machine_expire(world.sim->machine, world.sim->now_ns);
		for (uint32_t pid = 1; pid <= N_IDS; pid++)
			n_running += count_threads(&world, pid) > 0;
		assert_int_equal(machine_counts(world.sim->machine).running, n_running);
	}
	for (uint32_t tid = 1; tid <= N_IDS; tid++)
		if (world.threads[tid].pid)
			do_exit(&world, tid);
	machine_expire(world.sim->machine, world.sim->now_ns + 10 * NS_PER_S);
	assert_int_equal(machine_counts(world.sim->machine).tracked, 0);

	index_hash_done(&world.naive_serials);
	index_hash_done(&world.real_serials);
	sim_free(world.sim);
	return n_checked;
}

static void the_model_agrees_with_a_naive_one_on_random_histories(void **state)
{
	size_t n_checked = 0;

	for (unsigned seed = 1; seed <= N_SEEDS; seed++)
		n_checked += run_history(seed);
	assert_true(n_checked > 50000);
}

RUN_TESTS(TEST(the_model_agrees_with_a_naive_one_on_random_histories));
