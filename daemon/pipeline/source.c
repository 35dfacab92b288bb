#include "daemon/pipeline/source.h"

#include "daemon/pipeline/pipeline.h"

void source_attach(struct source *source, const struct source_kind *kind, struct pipeline *pipeline)
{
	const struct source *last = TAILQ_LAST(&pipeline->sources, source_list);

	*source = (struct source){
		.kind = kind,
		.pipeline = pipeline,
		.number = last ? last->number + 1 : 0,
		.sink = recorder_sink(&pipeline->recorder),
	};
	TAILQ_INSERT_TAIL(&pipeline->sources, source, entry);
}

void source_free(struct source *source)
{
	if (!source)
		return;
	TAILQ_REMOVE(&source->pipeline->sources, source, entry);
	source->kind->free(source);
}

void source_enter_events(struct source *source, const struct event_list *events, uint32_t ret_numbers[EVENTS_MAX])
{
	struct pipeline *pipeline = source->pipeline;

	source->events = events;
	event_roster_enter(&pipeline->events, source->number, events, ret_numbers);
	if (pipeline->model.machine)
		timebase_change_events(&pipeline->recorder.history.timebase, pipeline->events.absent);
}

void source_announce(struct source *source, struct status_line line)
{
	struct pipeline *pipeline = source->pipeline;

	assert(!pipeline->is_ready);
	pipeline->is_ready = true;
	pipeline->told = line;
	pipeline->listener.on_ready(pipeline->listener.userdata, line.text);
}

void source_summary_changed(struct source *source)
{
	struct pipeline *pipeline = source->pipeline;
	struct status_line line = source->kind->summarize(source);

	if (!pipeline->is_ready || source->number != 0 || streq(line.text, pipeline->told.text))
		return;
	pipeline->told = line;
	pipeline->listener.on_status(pipeline->listener.userdata, line.text);
}

void source_reloaded(struct source *source, uint64_t number, bool has_succeeded, const struct log_book *log)
{
	const struct pipeline *pipeline = source->pipeline;

	if (has_succeeded)
		log_info("Reloaded %s.", pipeline->config->file);
	else
		log_warning(RELOAD_FAILED_MESSAGE);
	pipeline->listener.on_reloaded(pipeline->listener.userdata, number, has_succeeded, log);
}
