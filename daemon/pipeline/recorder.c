#include "daemon/pipeline/recorder.h"

void recorder_init(struct recorder *recorder, struct model model, struct recorder_settings settings)
{
	/* The stack is large, and is filled before it is used. */
	memset(recorder, 0, offsetof(struct recorder, stack));
	recorder->model = model;
	recorder->waiting_bytes_max = settings.waiting_bytes;
	history_init(&recorder->history, settings.begin_ns, settings.history_bytes);
	TAILQ_INIT(&recorder->waiting);
	wait_table_init(&recorder->waits, &recorder->model, &recorder->history, &recorder->stack,
			settings.waiting_bytes);
}

static void dismiss(struct recorder *recorder, struct held_sample *waiting)
{
	TAILQ_REMOVE(&recorder->waiting, waiting, entry);
	recorder->n_waiting--;
	recorder->waiting_bytes -= held_sample_bytes(waiting);
	held_sample_free(waiting);
}

void recorder_done(struct recorder *recorder)
{
	for (struct held_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		dismiss(recorder, waiting);
	}
	assert(recorder->waiting_bytes == 0);
	wait_table_done(&recorder->waits);
	carried_counts_done(&recorder->carried);
	history_done(&recorder->history);
}

static bool try_to_record_task(struct recorder *recorder, const struct record *record, bool can_wait,
			       struct unwind_progress *progress)
{
	struct sample_weight weights[EVENTS_MAX];
	struct resolved resolved;
	struct record weighted;

	if (!model_resolve(&recorder->model, record, can_wait, progress, &recorder->stack, &resolved))
		return false;
	weighted = *record;
	weighted.sample.weights = carried_counts_take(&recorder->carried, &record->sample, weights);
	history_add(&recorder->history, &weighted, &resolved.task, &recorder->stack);
	return true;
}

static void record_interrupt(struct recorder *recorder, const struct record *record, struct activity activity)
{
	struct task task = task_of_interrupt(interrupt_name(activity.kind));
	struct record interrupt = *record;
	struct unwind_request request = { .record = &interrupt, .catalog = recorder->model.catalog };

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

static void retry(struct recorder *recorder, struct held_sample *waiting, bool can_wait)
{
	bool is_recorded;

	if (can_wait && !unwind_is_worth_resuming(&waiting->progress))
		return;
	recorder->waiting_bytes -= held_sample_bytes(waiting);
	is_recorded = try_to_record(recorder, &waiting->record, can_wait, &waiting->progress);
	recorder->waiting_bytes += held_sample_bytes(waiting);
	if (is_recorded)
		dismiss(recorder, waiting);
}

static void keep_within_bound(struct recorder *recorder)
{
	for (struct held_sample *oldest = TAILQ_FIRST(&recorder->waiting), *next;
	     recorder->waiting_bytes > recorder->waiting_bytes_max; oldest = next) {
		next = TAILQ_NEXT(oldest, entry);
		retry(recorder, oldest, false);
	}
}

void recorder_retry(struct recorder *recorder, uint64_t give_up_ns)
{
	for (struct held_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		retry(recorder, waiting, waiting->record.time_ns >= give_up_ns);
	}
	keep_within_bound(recorder);
}

uint64_t recorder_oldest_waiting_ns(const struct recorder *recorder)
{
	const struct held_sample *waiting;
	uint64_t oldest_ns = FOREVER_NS;

	TAILQ_FOREACH(waiting, &recorder->waiting, entry)
		oldest_ns = MIN(oldest_ns, waiting->record.time_ns);
	return oldest_ns;
}

static void take_sample(struct recorder *recorder, const struct record *record)
{
	struct unwind_progress progress = {};
	struct held_sample *waiting;

	if (try_to_record(recorder, record, true, &progress))
		return;

	waiting = held_sample_new(record, &progress);
	if (!waiting) {
		try_to_record(recorder, record, false, &progress);
		unwind_progress_done(&progress);
		return;
	}

	TAILQ_INSERT_TAIL(&recorder->waiting, waiting, entry);
	recorder->n_waiting++;
	recorder->waiting_bytes += held_sample_bytes(waiting);
	keep_within_bound(recorder);
}

void recorder_take(struct recorder *recorder, const struct record *record)
{
	switch (record->type) {
	case RECORD_SAMPLE:
		take_sample(recorder, record);
		break;
	case RECORD_WAIT:
	case RECORD_SAME_WAIT:
	case RECORD_VISIT:
		wait_table_take(&recorder->waits, record);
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
