#include "daemon/machine/machine-private.h"

/* A thread is still sampled after its EXIT record, while the kernel takes its memory apart. */
#define AFTERLIFE_NS (2 * NS_PER_S)

/* With so many that have ended, those that had little to take apart get a shorter one. */
#define MANY_ENDED 1024
#define BRIEF_LIFE_NS (50 * NS_PER_MS)
#define BRIEF_AFTERLIFE_NS (250 * NS_PER_MS)

#define OBITUARIES_MAX 16384
#define STALE_MAPS_MAX 2048

int machine_new(struct catalog *catalog, const struct machine_host *host, uint64_t begin_ns, struct machine **ret)
{
	struct machine *machine = malloc(sizeof(*machine));

	if (!machine)
		return -ENOMEM;
	*machine = (struct machine){ .catalog = catalog,
				     .host = host ? *host : (struct machine_host){},
				     .complete_since_ns = begin_ns };
	machine->cgroups =
		(struct cgroups){ .look_up = machine->host.look_up_cgroup, .userdata = machine->host.userdata };
	TAILQ_INIT(&machine->fresh);
	TAILQ_INIT(&machine->untidy);
	TAILQ_INIT(&machine->ended);
	*ret = machine;
	return 0;
}

static void process_free(struct process *process)
{
	identity_unref(process->identity);
	maps_unref(process->maps);
	map_backlog_done(&process->backlog);
	threads_done(&process->threads);
	owner_vec_done(&process->owners);
	jit_release(process->jit);
	free(process);
}

void machine_free(struct machine *machine)
{
	if (!machine)
		return;
	HASH_FOREACH(slot, &machine->latest)
		for (struct process *process = slot->value, *earlier; process; process = earlier) {
			earlier = process->earlier;
			process_free(process);
		}
	backlog_slab_unref(machine->slab);
	cgroups_done(&machine->cgroups);
	process_hash_done(&machine->latest);
	time_range_vec_done(&machine->gaps);
	obituary_vec_done(&machine->obituaries);
	free(machine);
}

struct cgroups *machine_cgroups(struct machine *machine)
{
	return &machine->cgroups;
}

struct machine_counts machine_counts(const struct machine *machine)
{
	return machine->counts;
}

struct process *machine_latest(const struct machine *machine, uint32_t pid)
{
	struct process **latest = process_hash_get(&machine->latest, pid);

	return latest ? *latest : NULL;
}

struct process *machine_process_at(const struct machine *machine, uint32_t pid, uint64_t time_ns)
{
	struct process *process = machine_latest(machine, pid);

	while (process && process->begin_ns > time_ns)
		process = process->earlier;
	return process;
}

void machine_mark_fresh(struct machine *machine, struct process *process)
{
	if (!TAKE(process->is_fresh, true))
		TAILQ_INSERT_TAIL(&machine->fresh, process, in_fresh);
}

void machine_mark_untidy(struct machine *machine, struct process *process)
{
	if (!TAKE(process->is_untidy, true))
		TAILQ_INSERT_TAIL(&machine->untidy, process, in_untidy);
}

static struct debugger debugger_of(const struct process *process)
{
	return identity_debugger(process->identity, owners_at(&process->owners, FOREVER_NS));
}

static void write_obituary(struct machine *machine, const struct process *process)
{
	struct obituary obituary = { .pid = process->pid,
				     .debugger = debugger_of(process),
				     .serial = process->identity->serial,
				     .seen_ns = process->identity->seen_ns,
				     .exit_ns = process->end_ns };

	STRING_SET(obituary.name, threads_name_at(&process->threads, process->pid, process->end_ns));
	if (machine->obituaries.n == OBITUARIES_MAX)
		machine->obituaries.items[machine->n_deaths++ % OBITUARIES_MAX] = obituary;
	else if (obituary_vec_push(&machine->obituaries, obituary) == 0)
		machine->n_deaths++;
}

void machine_end_process(struct machine *machine, struct process *process, uint64_t time_ns)
{
	if (!process_is_running(process))
		return;
	process->end_ns = MAX(time_ns, process->begin_ns);
	if (process->knowledge == KNOWN_IN_PART)
		process->knowledge = KNOWN_NO_BETTER;
	process_end_jit(process);
	if (!process->has_successor)
		write_obituary(machine, process);
	machine->counts.running--;
	TAILQ_INSERT_TAIL(&machine->ended, process, in_ended);
}

/* The main thread can exit first, so only a full list of threads can show that a process has ended. */
void machine_end_if_threadless(struct machine *machine, struct process *process, uint64_t time_ns)
{
	if (process->threads.n_running == 0 && process->knowledge == KNOWN_IN_FULL)
		machine_end_process(machine, process, time_ns);
}

struct process *machine_begin_process(struct machine *machine, uint32_t pid, uint64_t time_ns)
{
	struct process *earlier = machine_latest(machine, pid), *process = malloc(sizeof(*process));

	machine_end_process(machine, earlier, time_ns);
	if (!process)
		return NULL;
	*process = (struct process){
		.pid = pid,
		.begin_ns = time_ns,
		.end_ns = FOREVER_NS,
		.knowledge = machine->host.read_process ? KNOWN_IN_PART : KNOWN_IN_FULL,
		.identity = identity_new(pid, ++machine->last_serial, time_ns),
		.earlier = earlier,
	};
	if (!process->identity || process_hash_put(&machine->latest, pid, process) < 0) {
		process_free(process);
		return NULL;
	}
	machine->counts.running++;
	machine->counts.tracked++;
	return process;
}

struct process *machine_begin_successor(struct machine *machine, struct process *process, uint64_t time_ns)
{
	struct process *successor;

	process->has_successor = true;
	successor = machine_begin_process(machine, process->pid, time_ns);
	if (!successor)
		return NULL;
	successor->identity->serial = process->identity->serial;
	successor->identity->seen_ns = process->identity->seen_ns;
	successor->exec_ns = process->exec_ns;
	successor->generated = process->generated;
	successor->generated_earlier = process->generated_earlier;
	identity_copy_ancestors(successor->identity, process->identity);
	return successor;
}

/* No FORK was reported, so it has been there for as long as the records are complete, or it has entered the cgroup. */
struct process *machine_ensure_running(struct machine *machine, uint32_t pid, uint64_t time_ns)
{
	struct process *process = machine_latest(machine, pid);

	if (process_is_running(process))
		return process;
	process =
		machine_begin_process(machine, pid, MAX(machine->complete_since_ns, process ? process->end_ns + 1 : 0));
	if (process)
		process->identity->seen_ns = time_ns;
	return process;
}

static bool is_in_gap(const struct machine *machine, uint64_t time_ns)
{
	VEC_FOREACH(gap, &machine->gaps)
		if (time_ns > gap->begin_ns && time_ns < gap->end_ns)
			return true;
	return false;
}

static uint32_t uid_at(const struct process *process, uint64_t time_ns)
{
	return identity_uid(process->identity, owners_at(&process->owners, time_ns));
}

/* Nothing reports that a process has made itself undumpable, and once it has ended nothing shows that it was. So only
 * a check after a sample can vouch for it. One check serves all the samples of a pass. */
static void check_dumpable(struct machine *machine, struct process *process, uint64_t sample_ns)
{
	uint32_t uid = uid_at(process, sample_ns), owner;

	if (!machine->host.owner_of_files || sample_ns <= process->checked_ns || uid == 0 ||
	    process->identity->debuggable == DEBUGGABLE_NO)
		return;
	if (!process_is_running(process)) {
		process->checked_ns = FOREVER_NS;
		return;
	}
	owner = machine->host.owner_of_files(
		machine->host.userdata, threads_pick_running(&process->threads, process->pid), &process->checked_ns);
	if (owner != 0 && owner != UID_UNKNOWN && (owner == uid || uid == UID_UNKNOWN))
		process->dumpable_ns = process->checked_ns;
}

bool process_may_be_undumpable(const struct process *process, uint64_t time_ns)
{
	return time_ns > process->dumpable_ns && time_ns <= process->checked_ns && uid_at(process, time_ns) != 0;
}

struct process *machine_resolve(struct machine *machine, const struct record *sample)
{
	struct process *process;

	machine_advance(machine, sample->time_ns);
	/* 0 is a task outside our pid namespace, and -1 one that has been reaped. */
	if ((int32_t)sample->pid <= 0 || is_in_gap(machine, sample->time_ns))
		return NULL;
	process = machine_process_at(machine, sample->pid, sample->time_ns);
	if (!process || (sample->time_ns > process->end_ns && !sample->sample.in_kernel))
		process = machine_ensure_running(machine, sample->pid, sample->time_ns);
	if (!process || process->begin_ns > sample->time_ns)
		return NULL;

	check_dumpable(machine, process, sample->time_ns);
	machine_complete(machine, process, true);
	if (!process->is_wanted)
		machine_prepare(machine, process);
	return process;
}

void machine_settle(struct machine *machine, uint64_t time_ns)
{
	struct process *process;

	machine_advance(machine, time_ns);
	while ((process = TAILQ_FIRST(&machine->fresh))) {
		TAILQ_REMOVE(&machine->fresh, process, in_fresh);
		process->is_fresh = false;
		if (!process_is_running(process))
			continue;
		machine_complete(machine, process, false);
		if (process->is_wanted || process->began_with_exec)
			machine_prepare(machine, process);
	}
}

static void forget(struct machine *machine, struct process *process)
{
	struct process **link = process_hash_get(&machine->latest, process->pid);

	while (*link != process)
		link = &(*link)->earlier;
	*link = process->earlier;
	if (!machine_latest(machine, process->pid))
		process_hash_remove(&machine->latest, process->pid);

	TAILQ_REMOVE(&machine->ended, process, in_ended);
	if (process->is_fresh)
		TAILQ_REMOVE(&machine->fresh, process, in_fresh);
	if (process->is_untidy)
		TAILQ_REMOVE(&machine->untidy, process, in_untidy);
	machine->counts.tracked--;
	process_free(process);
}

/* A forked child may have all the memory of a large parent. */
static bool had_little_to_take_apart(const struct process *process)
{
	return process->has_successor ||
	       (process->began_with_exec && process->end_ns - process->begin_ns < BRIEF_LIFE_NS);
}

bool machine_is_in_storm(const struct machine *machine)
{
	return machine->counts.tracked - machine->counts.running > MANY_ENDED;
}

void machine_forget_ended(struct machine *machine, uint64_t horizon_ns)
{
	uint64_t dead_ns = ns_minus(horizon_ns, AFTERLIFE_NS),
		 last_ns = machine_is_in_storm(machine) ? ns_minus(horizon_ns, BRIEF_AFTERLIFE_NS) : dead_ns;
	struct process *process, *next;

	machine_link_ancestors(machine);
	for (process = TAILQ_FIRST(&machine->ended); process && process->end_ns < last_ns; process = next) {
		next = TAILQ_NEXT(process, in_ended);
		if (process->end_ns < dead_ns || had_little_to_take_apart(process))
			forget(machine, process);
	}
}

void machine_expire(struct machine *machine, uint64_t horizon_ns)
{
	uint64_t dead_ns = ns_minus(horizon_ns, AFTERLIFE_NS);
	struct process *process, *next;

	machine_forget_ended(machine, horizon_ns);
	cgroups_expire(&machine->cgroups, horizon_ns);
	for (process = TAILQ_FIRST(&machine->untidy); process; process = next) {
		bool maps_left = maps_expire(process->maps, horizon_ns);

		next = TAILQ_NEXT(process, in_untidy);
		if (process->knowledge == KNOWN_SOON || threads_expire(&process->threads, process->pid, dead_ns) ||
		    maps_left)
			continue;
		TAILQ_REMOVE(&machine->untidy, process, in_untidy);
		process->is_untidy = false;
	}
	time_range_vec_splice(&machine->gaps, 0, VEC_PARTITION(gap, &machine->gaps, gap->end_ns < horizon_ns), NULL, 0);
}

void machine_restart_process(struct machine *machine, struct process *process, uint64_t time_ns)
{
	struct process *successor = machine_begin_successor(machine, process, time_ns);

	if (successor)
		machine_mark_fresh(machine, successor);
}

void machine_describe_again(struct machine *machine, struct process *process)
{
	process->is_described = false;
	machine_mark_fresh(machine, process);
}

void machine_set_command_lines(struct machine *machine, enum command_lines policy)
{
	if (policy == machine->command_lines)
		return;
	machine->command_lines = policy;
	HASH_FOREACH(slot, &machine->latest)
		for (struct process *process = slot->value; process; process = process->earlier) {
			_cleanup_free_ char *old = TAKE_PTR(process->identity->command_line);
			_cleanup_free_ char *new = command_line_reformat(old, policy);

			identity_describe(process->identity, NULL, new);
			machine_describe_again(machine, process);
		}
}

enum command_lines machine_command_lines(const struct machine *machine)
{
	return machine->command_lines;
}

void machine_forget_owners(struct machine *machine, uint64_t time_ns)
{
	HASH_FOREACH(slot, &machine->latest)
		if (process_is_running(slot->value)) {
			owners_change(&slot->value->owners, UID_UNKNOWN, time_ns);
			machine_describe_again(machine, slot->value);
		}
}

/* Nothing reports an unmapping. */
static bool may_have_many_stale_maps(const struct process *process)
{
	return process->maps && process->maps->live.n > 2 * process->n_maps_read + STALE_MAPS_MAX;
}

/* A successor takes its predecessor's slot, so the table can be walked meanwhile. */
void machine_sweep(struct machine *machine, uint64_t now_ns)
{
	HASH_FOREACH(slot, &machine->latest) {
		struct process *process = slot->value;

		if (!process_is_running(process))
			continue;
		process->n_opened_ahead = 0;
		/* The first time, its last records may only be unread. */
		if (!machine->host.process_exists(machine->host.userdata, process->pid)) {
			if (TAKE(process->is_missing, true))
				machine_end_process(machine, process, now_ns);
		} else if (process->is_out_of_date || process->knowledge == KNOWN_NO_BETTER ||
			   may_have_many_stale_maps(process)) {
			/* No record is missing, so it is still the same program. */
			struct jit *jit = TAKE_PTR(process->jit);

			machine_restart_process(machine, process, now_ns);
			slot->value->jit = jit;
		} else if (process->is_wanted &&
			   (!machine->host.hears_of_owners || process->identity->debuggable == DEBUGGABLE_YES)) {
			/* Nothing reports a change of its groups or capabilities, which can forbid debuggers. */
			machine_describe_again(machine, process);
		}
	}
}

int machine_list_holders(const struct machine *machine, uint32_t pid, uint64_t since_ns, uint64_t until_ns,
			 struct ancestor_vec *out)
{
	const struct process *latest = machine_latest(machine, pid);
	int r = process_is_running(latest) && latest->identity->seen_ns <= until_ns
			? ancestor_vec_push(out, (struct ancestor){ pid, latest->identity->serial })
			: 0;

	VEC_FOREACH(obituary, &machine->obituaries)
		if (obituary->pid == pid && obituary->exit_ns >= since_ns && obituary->seen_ns <= until_ns)
			r = r ?: ancestor_vec_push(out, (struct ancestor){ pid, obituary->serial });
	return r;
}

struct pid_report machine_report_pid(const struct machine *machine, uint32_t pid)
{
	struct pid_report report = { .debugger = DEBUGGER_NONE };

	HASH_FOREACH(slot, &machine->latest) {
		const struct threads *threads = &slot->value->threads;
		const struct thread *thread = thread_hash_get(&threads->by_tid, pid);

		if (!process_is_running(slot->value) ||
		    (slot->key != pid && (!thread || thread->exit_ns != FOREVER_NS)))
			continue;
		report.state = slot->key == pid ? PID_RUNNING : PID_THREAD;
		report.process_pid = slot->key;
		report.debugger = debugger_of(slot->value);
		STRING_SET(report.name, threads_name_at(threads, slot->key, FOREVER_NS));
		return report;
	}
	VEC_FOREACH(obituary, &machine->obituaries)
		if (obituary->pid == pid && obituary->exit_ns >= report.exit_ns) {
			report.state = PID_EXITED;
			report.exit_ns = obituary->exit_ns;
			report.debugger = obituary->debugger;
			STRING_SET(report.name, obituary->name);
		}
	return report;
}
