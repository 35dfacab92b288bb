#include "daemon/pipeline/recorder.h"

struct waiting_sample {
	TAILQ_ENTRY(waiting_sample) entry;
	struct unwind_progress progress;
	struct record record; /* its cursors point into `bytes` */
	size_t size;          /* without the progress */
	uint8_t bytes[];
};

void recorder_init(struct recorder *recorder, struct model model, struct recorder_settings settings)
{
	/* The stack is large, and is filled before it is used. */
	memset(recorder, 0, offsetof(struct recorder, stack));
	recorder->model = model;
	recorder->waiting_bytes_max = settings.waiting_bytes;
	history_init(&recorder->history, settings.begin_ns, settings.history_bytes);
	TAILQ_INIT(&recorder->waiting);
}

static size_t bytes_of(const struct waiting_sample *waiting)
{
	return waiting->size + unwind_progress_bytes(&waiting->progress);
}

static void dismiss(struct recorder *recorder, struct waiting_sample *waiting)
{
	TAILQ_REMOVE(&recorder->waiting, waiting, entry);
	recorder->n_waiting--;
	recorder->waiting_bytes -= bytes_of(waiting);
	unwind_progress_done(&waiting->progress);
	free(waiting);
}

void recorder_done(struct recorder *recorder)
{
	for (struct waiting_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		dismiss(recorder, waiting);
	}
	assert(recorder->waiting_bytes == 0);
	carried_counts_done(&recorder->carried);
	history_done(&recorder->history);
}

static struct unwind_request request_for(const struct recorder *recorder, const struct record *record)
{
	return (struct unwind_request){
		.record = record,
		.catalog = recorder->model.catalog,
		.memory = recorder->model.memory,
	};
}

static bool try_to_record_task(struct recorder *recorder, const struct record *record, bool can_wait,
			       struct unwind_progress *progress)
{
	struct machine *machine = recorder->model.machine;
	struct process *process = machine_resolve(machine, record);
	struct cgroup *cgroup = cgroups_resolve(machine_cgroups(machine), record->sample.cgroup_id, record->time_ns);
	struct unwind_request request = request_for(recorder, record);
	struct sample_weight weights[EVENTS_MAX];
	struct record weighted;
	struct task task;

	if (can_wait && process && process->knowledge == KNOWN_SOON)
		return false;
	request.process = process;
	request.can_wait = can_wait;
	if (!unwind(&request, progress, &recorder->stack))
		return false;
	if (process && !record->sample.in_kernel && !recorder->stack.frames[0].image)
		process->is_out_of_date = true;

	task = task_of_sample(record, process, cgroup);
	weighted = *record;
	weighted.sample.weights = carried_counts_take(&recorder->carried, &record->sample, weights);
	history_add(&recorder->history, &weighted, &task, &recorder->stack);
	return true;
}

static void record_interrupt(struct recorder *recorder, const struct record *record, struct activity activity)
{
	struct task task = task_of_interrupt(interrupt_name(activity.kind));
	struct record interrupt = *record;
	struct unwind_request request = request_for(recorder, &interrupt);

	interrupt.sample.kernel_chain = activity.kernel_chain;
	(void)unwind(&request, &(struct unwind_progress){}, &recorder->stack);
	history_add(&recorder->history, record, &task, &recorder->stack);
}

/* False if the sample must wait. */
static bool try_to_record(struct recorder *recorder, const struct record *record, bool can_wait,
			  struct unwind_progress *progress)
{
	const struct landmarks *landmarks;
	struct activity activity = {};

	if (!sample_may_be_idle(record))
		return try_to_record_task(recorder, record, can_wait, progress);

	landmarks = kernel_code_landmarks(&recorder->model.catalog->kernel, record->sample.ip);
	if (landmarks)
		activity = activity_of_sample(&record->sample, landmarks);
	else if (can_wait)
		return false;

	if (activity.kind == LANDMARK_TASK)
		return try_to_record_task(recorder, record, can_wait, progress);
	if (activity.kind == LANDMARK_NONE)
		carried_counts_add(&recorder->carried, &record->sample);
	else
		record_interrupt(recorder, record, activity);
	return true;
}

static void retry(struct recorder *recorder, struct waiting_sample *waiting, bool can_wait)
{
	bool is_recorded;

	if (can_wait && !unwind_is_worth_resuming(&waiting->progress))
		return;
	recorder->waiting_bytes -= bytes_of(waiting);
	is_recorded = try_to_record(recorder, &waiting->record, can_wait, &waiting->progress);
	recorder->waiting_bytes += bytes_of(waiting);
	if (is_recorded)
		dismiss(recorder, waiting);
}

static void keep_within_bound(struct recorder *recorder)
{
	for (struct waiting_sample *oldest = TAILQ_FIRST(&recorder->waiting), *next;
	     recorder->waiting_bytes > recorder->waiting_bytes_max; oldest = next) {
		next = TAILQ_NEXT(oldest, entry);
		retry(recorder, oldest, false);
	}
}

void recorder_retry(struct recorder *recorder, uint64_t give_up_ns)
{
	for (struct waiting_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		retry(recorder, waiting, waiting->record.time_ns >= give_up_ns);
	}
	keep_within_bound(recorder);
}

uint64_t recorder_oldest_waiting_ns(const struct recorder *recorder)
{
	const struct waiting_sample *waiting;
	uint64_t oldest_ns = FOREVER_NS;

	TAILQ_FOREACH(waiting, &recorder->waiting, entry)
		oldest_ns = MIN(oldest_ns, waiting->record.time_ns);
	return oldest_ns;
}

/* NULL without memory. */
static struct waiting_sample *copy_sample(const struct record *record, const struct unwind_progress *progress)
{
	struct record copy = *record;
	struct cursor *parts[] = {
		&copy.sample.kernel_chain, &copy.sample.user_chain, &copy.sample.registers,
		&copy.sample.stack,        &copy.sample.weights,    &copy.sample.copy,
	};
	size_t size = sizeof(struct waiting_sample);
	struct waiting_sample *waiting;
	uint8_t *end;

	if (progress->n_stack_bytes != 0)
		copy.sample.stack.left = progress->n_stack_bytes;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		size += parts[i]->left;
	waiting = malloc(size);
	if (!waiting)
		return NULL;

	end = waiting->bytes;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		struct cursor *part = parts[i];

		if (part->left > 0)
			memcpy(end, part->at, part->left);
		*part = cursor_over(end, part->left);
		end += part->left;
	}
	waiting->record = copy;
	waiting->size = size;
	return waiting;
}

static void take_sample(struct recorder *recorder, const struct record *record)
{
	struct unwind_progress progress = {};
	struct waiting_sample *waiting;

	if (try_to_record(recorder, record, true, &progress))
		return;

	waiting = copy_sample(record, &progress);
	if (!waiting) {
		try_to_record(recorder, record, false, &progress);
		unwind_progress_done(&progress);
		return;
	}
	waiting->progress = progress;
	TAILQ_INSERT_TAIL(&recorder->waiting, waiting, entry);
	recorder->n_waiting++;
	recorder->waiting_bytes += bytes_of(waiting);
	keep_within_bound(recorder);
}

void recorder_take(struct recorder *recorder, const struct record *record)
{
	switch (record->type) {
	case RECORD_SAMPLE:
		take_sample(recorder, record);
		break;
	case RECORD_LOST:
	case RECORD_THROTTLED:
		history_add_missing(&recorder->history, record);
		break;
	case RECORD_KERNEL_CODE:
		kernel_code_announce(&recorder->model.catalog->kernel, record);
		break;
	default:
		machine_apply(recorder->model.machine, record);
	}
}

static void take_record(void *userdata, const struct record *record)
{
	recorder_take(userdata, record);
}

struct record_sink recorder_sink(struct recorder *recorder)
{
	return (struct record_sink){ take_record, recorder };
}

static bool is_idle(void *userdata, const struct record *record)
{
	struct recorder *recorder = userdata;
	const struct landmarks *landmarks;

	/* A group's counts may have to be carried. */
	if (!sample_may_be_idle(record) || record->sample.weights.left > sizeof(struct sample_weight))
		return false;
	landmarks = kernel_code_landmarks(&recorder->model.catalog->kernel, record->sample.ip);
	return landmarks && activity_of_sample(&record->sample, landmarks).kind == LANDMARK_NONE;
}

struct idle_judge recorder_idle_judge(struct recorder *recorder)
{
	return (struct idle_judge){ is_idle, recorder };
}
