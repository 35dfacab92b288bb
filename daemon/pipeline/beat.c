#include "daemon/pipeline/beat.h"

#include "daemon/pipeline/pipeline.h"

/* A machine is quiet with so few samples for each beat. */
#define QUIET_SAMPLES_MAX 1

/* With so many in a quick beat, its own cost hardly counts, and the rings are better left their room. */
#define CROWDED_SAMPLES_MIN 200

/* At the idle pace, a beat comes this long after the chores are due. */
#define IDLE_DELAY_NS (20 * NS_PER_MS)

/* After so long without a side-band record no file is left to let go, and the chores can be later. A resume must still
 * be noticed within 2 s. */
#define DEEP_IDLE_AFTER_NS (10 * NS_PER_S)
#define DEEP_IDLE_DELAY_NS (800 * NS_PER_MS)

/* Whether next to nothing has happened since the last beat, and nothing is under way. */
static bool has_been_quiet(struct pipeline *pipeline, uint64_t n_samples, uint64_t span_ns)
{
	if (TAKE(pipeline->beat.n_side_band_records, 0) > 0 ||
	    n_samples > QUIET_SAMPLES_MAX * MAX(span_ns / QUICK_BEAT_NS, 1))
		return false;
	return recorder_count_waiting(&pipeline->recorder) == 0 && scanner_is_idle(&pipeline->scanner) &&
	       !machine_has_young_programs(pipeline->model.machine);
}

static enum pace choose_pace(struct pipeline *pipeline, uint64_t now_ns)
{
	struct beat *beat = &pipeline->beat;
	uint64_t n_unchecked = machine_counts(pipeline->model.machine).unchecked_samples;
	uint64_t n_samples = pipeline_sample_totals(pipeline).samples, span_ns = now_ns - beat->last_ns;
	uint64_t n_new_samples = n_samples - TAKE(beat->n_samples, n_samples);
	bool is_quiet = has_been_quiet(pipeline, n_new_samples, span_ns);

	/* The later a user's samples are read, the more of them are hidden from that user. */
	if (TAKE(beat->n_unchecked_samples, n_unchecked) < n_unchecked)
		beat->quick_until_ns = now_ns + QUICK_SPAN_NS;
	if (!pipeline->is_ready || !LIST_EMPTY(&pipeline->sessions))
		return PACE_QUICK;
	if (is_quiet)
		return PACE_IDLE;
	if (now_ns < beat->quick_until_ns ||
	    n_new_samples * QUICK_BEAT_NS >= CROWDED_SAMPLES_MIN * MAX(span_ns, QUICK_BEAT_NS))
		return PACE_QUICK;
	return PACE_SLOW;
}

static bool change_pace(struct pipeline *pipeline, enum pace pace)
{
	pipeline->beat.pace = pace;
	SOURCE_FOREACH(source, pipeline)
		if (source->kind->change_pace && !source->kind->change_pace(source, pace))
			return false;
	return true;
}

static uint64_t time_to_next_beat_ns(const struct pipeline *pipeline)
{
	const struct beat *beat = &pipeline->beat;
	uint64_t now_ns = loop_now_ns(pipeline->loop), to_chores_ns = ns_minus(pipeline->chores.next_ns, now_ns);

	if (beat->pace == PACE_QUICK)
		return QUICK_BEAT_NS;
	if (beat->pace == PACE_SLOW)
		return ns_minus(beat->last_ns + SLOW_BEAT_NS, now_ns);
	return to_chores_ns + (now_ns > beat->awake_ns + DEEP_IDLE_AFTER_NS ? DEEP_IDLE_DELAY_NS : IDLE_DELAY_NS);
}

static void on_beat(void *userdata)
{
	struct pipeline *pipeline = userdata;
	struct beat *beat = &pipeline->beat;
	uint64_t now_ns = loop_now_ns(pipeline->loop);

	pass_run(pipeline);
	if (!change_pace(pipeline, choose_pace(pipeline, now_ns)))
		(void)change_pace(pipeline, PACE_QUICK);
	beat->last_ns = now_ns;
	if (beat->pace != PACE_IDLE)
		beat->awake_ns = now_ns;
	timer_start(&beat->timer, time_to_next_beat_ns(pipeline));
}

int beat_init(struct pipeline *pipeline)
{
	return timer_init(&pipeline->beat.timer, pipeline->loop, on_beat, pipeline);
}

void beat_done(struct pipeline *pipeline)
{
	timer_done(&pipeline->beat.timer);
}

void beat_hurry(struct pipeline *pipeline, uint64_t span_ns)
{
	struct beat *beat = &pipeline->beat;
	uint64_t now_ns = loop_now_ns(pipeline->loop);

	beat->quick_until_ns = MAX(beat->quick_until_ns, now_ns + span_ns);
	if (beat->pace != PACE_SLOW)
		return;
	(void)change_pace(pipeline, PACE_QUICK);
	timer_start(&beat->timer, ns_minus(beat->last_ns + QUICK_BEAT_NS, now_ns));
}

void beat_note_reply(struct pipeline *pipeline, enum message_type type)
{
	/* What is read late from a process's memory, or about its generated code, may soon be gone. */
	if (type == MESSAGE_INSPECT || type == MESSAGE_LOOK_UP || type == MESSAGE_WALK || type == MESSAGE_READ_JIT ||
	    type == MESSAGE_READ_MEMORY)
		beat_hurry(pipeline, QUICK_SPAN_NS);
}

void beat_note_watermark(struct pipeline *pipeline)
{
	if (pipeline->beat.pace == PACE_IDLE)
		beat_wake(pipeline);
	else
		pass_request(pipeline);
}

void beat_wake(struct pipeline *pipeline)
{
	pipeline->beat.quick_until_ns = loop_now_ns(pipeline->loop) + QUICK_SPAN_NS;
	(void)change_pace(pipeline, PACE_QUICK);
	timer_trigger(&pipeline->beat.timer);
}
