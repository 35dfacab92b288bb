#include "daemon/pipeline/recorder.h"

#include "common/clock.h"

#define WAITING_BYTES_MAX (16 * MIB)

struct waiting_sample {
	TAILQ_ENTRY(waiting_sample) entry;
	struct mapping *awaited; /* NULL if it waits for something else */
	struct record record;
	size_t size;
	uint8_t bytes[];
};

void recorder_init(struct recorder *recorder, struct catalog *catalog, struct machine *machine,
		   struct live_memory *memory, struct history *history)
{
	recorder->catalog = catalog;
	recorder->machine = machine;
	recorder->history = history;
	recorder->n_waiting = recorder->waiting_bytes = 0;
	recorder->waiting_bytes_max = WAITING_BYTES_MAX;
	recorder->memory = memory;
	recorder->carried = (struct carried_counts){};
	TAILQ_INIT(&recorder->waiting);
}

static void dismiss(struct recorder *recorder, struct waiting_sample *waiting)
{
	TAILQ_REMOVE(&recorder->waiting, waiting, entry);
	recorder->n_waiting--;
	recorder->waiting_bytes -= waiting->size;
	mapping_unref(waiting->awaited);
	free(waiting);
}

void recorder_done(struct recorder *recorder)
{
	for (struct waiting_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		dismiss(recorder, waiting);
	}
	carried_counts_done(&recorder->carried);
}

static void add_to_history(struct recorder *recorder, const struct record *record, const struct process *process,
			   struct cgroup *cgroup)
{
	struct sample_weight weights[EVENTS_MAX];
	struct record weighted = *record;

	weighted.sample.weights = carried_counts_take(&recorder->carried, &record->sample, weights);
	history_add_sample(recorder->history, &weighted, process, cgroup, &recorder->stack);
}

static bool try_to_record_task(struct recorder *recorder, const struct record *record, bool can_wait,
			       struct mapping **ret_awaited)
{
	struct process *process = machine_resolve(recorder->machine, record);
	struct cgroup *cgroup =
		cgroups_resolve(machine_cgroups(recorder->machine), record->sample.cgroup_id, record->time_ns);
	struct unwind_request request = {
		.record = record,
		.process = process,
		.catalog = recorder->catalog,
		.memory = recorder->memory,
		.can_wait = can_wait,
	};

	if (can_wait && process && process->knowledge == KNOWN_SOON)
		return false;
	if (!unwind(&request, &recorder->stack, ret_awaited))
		return false;
	if (process && !record->sample.in_kernel && !recorder->stack.frames[0].image)
		process->is_out_of_date = true;
	add_to_history(recorder, record, process, cgroup);
	return true;
}

static void record_interrupt(struct recorder *recorder, const struct record *record, struct activity activity)
{
	struct record interrupt = *record;
	struct unwind_request request = { .record = &interrupt,
					  .catalog = recorder->catalog,
					  .memory = recorder->memory };
	struct mapping *awaited;

	interrupt.sample.kernel_chain = activity.kernel_chain;
	unwind(&request, &recorder->stack, &awaited);
	history_add_interrupt(recorder->history, record, interrupt_name(activity.kind), &recorder->stack);
}

/* False if the sample must wait; `ret_awaited` then says for what. */
static bool try_to_record(struct recorder *recorder, const struct record *record, bool can_wait,
			  struct mapping **ret_awaited)
{
	const struct landmarks *landmarks;
	struct activity activity = {};

	*ret_awaited = NULL;
	if (!sample_may_be_idle(record))
		return try_to_record_task(recorder, record, can_wait, ret_awaited);

	landmarks = catalog_landmarks(recorder->catalog, record->sample.ip);
	if (landmarks)
		activity = activity_of_sample(&record->sample, landmarks);
	else if (can_wait)
		return false;

	if (activity.kind == LANDMARK_TASK)
		return try_to_record_task(recorder, record, can_wait, ret_awaited);
	if (activity.kind == LANDMARK_NONE)
		carried_counts_add(&recorder->carried, &record->sample);
	else
		record_interrupt(recorder, record, activity);
	return true;
}

static void retry(struct recorder *recorder, struct waiting_sample *waiting, bool can_wait)
{
	struct mapping *awaited;

	if (can_wait && waiting->awaited && !mapping_dso(waiting->awaited))
		return;
	if (try_to_record(recorder, &waiting->record, can_wait, &awaited)) {
		dismiss(recorder, waiting);
		return;
	}
	mapping_unref(waiting->awaited);
	waiting->awaited = awaited ? mapping_ref(awaited) : NULL;
}

void recorder_retry(struct recorder *recorder, uint64_t give_up_ns)
{
	for (struct waiting_sample *waiting = TAILQ_FIRST(&recorder->waiting), *next; waiting; waiting = next) {
		next = TAILQ_NEXT(waiting, entry);
		retry(recorder, waiting, waiting->record.time_ns >= give_up_ns);
	}
}

size_t recorder_names_pending(const struct recorder *recorder)
{
	return catalog_names_pending(recorder->catalog) + machine_cgroups(recorder->machine)->n_pending;
}

uint64_t recorder_oldest_waiting_ns(const struct recorder *recorder)
{
	const struct waiting_sample *waiting;
	uint64_t oldest_ns = FOREVER_NS;

	TAILQ_FOREACH(waiting, &recorder->waiting, entry)
		oldest_ns = MIN(oldest_ns, waiting->record.time_ns);
	return oldest_ns;
}

static struct waiting_sample *copy_sample(const struct record *record)
{
	struct record copy = *record;
	struct cursor *parts[] = {
		&copy.sample.kernel_chain, &copy.sample.user_chain, &copy.sample.registers,
		&copy.sample.stack,        &copy.sample.weights,
	};
	size_t size = sizeof(struct waiting_sample);
	struct waiting_sample *waiting;
	uint8_t *end;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		size += parts[i]->left;
	waiting = malloc(size);
	if (!waiting)
		return NULL;
	end = waiting->bytes;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		struct cursor original = TAKE(*parts[i], cursor_over(end, parts[i]->left));

		if (original.left > 0)
			end = mempcpy(end, original.at, original.left);
	}
	waiting->record = copy;
	waiting->size = size;
	return waiting;
}

static void take_sample(struct recorder *recorder, const struct record *record)
{
	struct waiting_sample *waiting;
	struct mapping *awaited;

	if (try_to_record(recorder, record, true, &awaited))
		return;

	waiting = copy_sample(record);
	if (!waiting) {
		try_to_record(recorder, record, false, &awaited);
		return;
	}
	waiting->awaited = awaited ? mapping_ref(awaited) : NULL;
	TAILQ_INSERT_TAIL(&recorder->waiting, waiting, entry);
	recorder->n_waiting++;
	recorder->waiting_bytes += waiting->size;
	while (recorder->waiting_bytes > recorder->waiting_bytes_max)
		retry(recorder, TAILQ_FIRST(&recorder->waiting), false);
}

static void take_record(void *userdata, const struct record *record)
{
	struct recorder *recorder = userdata;

	if (record->type == RECORD_SAMPLE)
		take_sample(recorder, record);
	else if (record->type == RECORD_LOST || record->type == RECORD_THROTTLED)
		history_add_missing(recorder->history, record);
	else if (record->type == RECORD_KERNEL_CODE)
		catalog_announce_kernel_code(recorder->catalog, record);
	else
		machine_apply(recorder->machine, record);
}

static bool is_idle(void *userdata, const struct record *record)
{
	struct recorder *recorder = userdata;
	const struct landmarks *landmarks;

	/* A group's counts may have to be carried. */
	if (!sample_may_be_idle(record) || record->sample.weights.left > sizeof(struct sample_weight))
		return false;
	landmarks = catalog_landmarks(recorder->catalog, record->sample.ip);
	return landmarks && activity_of_sample(&record->sample, landmarks).kind == LANDMARK_NONE;
}

struct idle_judge recorder_idle_judge(struct recorder *recorder)
{
	return (struct idle_judge){ is_idle, recorder };
}

struct record_sink recorder_sink(struct recorder *recorder)
{
	return (struct record_sink){ take_record, recorder };
}
