#include "client/analysis/extract.h"
#include "client/analysis/wait-callers.h"
#include "client/query/dump-output.h"
#include "client/view/view.h"

static int write_listing(const void *what, FILE *out)
{
	const struct view *view = what;
	const struct snapshot *snapshot = view->snapshot;
	_cleanup_free_ char *trail = trail_describe(&view->trail);
	struct filter filter = snapshot->request.filter;

	if (!trail)
		return -ENOMEM;
	/* In a file, "the last 10 s" needs a date. */
	filter.until.kind = MOMENT_AGO;
	print_headline(&snapshot->profile, &filter, view->listing.grouping, snapshot->wait_note.text, out);
	if (*trail)
		fprintf(out, "Within: %s\n", trail);
	if (*view->place.search)
		fprintf(out, "Search: %s\n", view->place.search);
	if (view->listing.shows_calls &&
	    listing_print(&view->listing, (struct listing_part){ .is_callers = true, .n = SIZE_MAX }, out) < 0)
		return -ENOMEM;
	if (view->listing.shows_calls)
		fputc('\n', out);
	return listing_print(&view->listing, (struct listing_part){ .n = SIZE_MAX }, out);
}

/* Lines and addresses are not fetched until something shows them. */
static int fetch_more_detail(struct view *view, struct profile_request *request, const struct format *format,
			     struct dump_answers *out, struct complaint *why)
{
	const struct coverage *shown = &view->snapshot->profile.coverage;
	const struct client client = { .socket_path = view->client->socket_path, .interrupt_fd = view->signal_fd };

	if (!coverage_is_recording(shown) && shown->begin_wall_ns < shown->end_wall_ns) {
		request->filter.since = (struct moment){ MOMENT_WALL, shown->begin_wall_ns };
		request->filter.until = (struct moment){ MOMENT_WALL, shown->end_wall_ns };
	}
	view_tell(view, "Saving...");
	view_draw(view);
	if (!format->is_explorable)
		return request_profile(&client, request, &out->profile, why);
	return dump_request((struct dump_source){ .client = &client, .is_hurried = true }, request, format, out, why);
}

/* Writes only what the trail leads to. An extract names nothing else, but has no times. */
static int save_narrowed(const struct view *view, const struct output *output, struct dump dump)
{
	_cleanup_(scope_done) struct scope scope = {};
	_cleanup_free_ char *trail = trail_describe(&view->trail);
	_cleanup_(profile_done) struct profile saved = {};
	struct extraction extraction = { .tasks = TASKS_WHOLE };
	const struct profile *whole = dump.profile;

	if (!trail || trail_narrow(&view->trail, whole, &scope) < 0)
		return log_oom();
	dump.within = trail;
	extraction.stacks = scope.profile.stacks.items;
	extraction.n_stacks = scope.profile.stacks.n;
	if (profile_extract(whole, extraction, &saved) < 0)
		return log_oom();
	dump.profile = &saved;
	dump.other = NULL;
	return dump_write(output, dump);
}

static int save_profile(struct view *view, const struct output *output)
{
	const struct format *format = output->format;
	struct profile_request request = view->snapshot->request;
	_cleanup_(dump_answers_done) struct dump_answers answers = {};
	bool is_fetched = false;
	struct complaint why;
	struct dump dump;

	dump_set_detail(&request, format);
	if (format->is_report && view->trail.steps.n > 0)
		request.is_brief = false;
	if (format->is_explorable || !snapshot_has_detail_of(view->snapshot, &request)) {
		is_fetched = fetch_more_detail(view, &request, format, &answers, &why) == 0;
		/* A page can do with what is shown. */
		if (!is_fetched && !format->is_explorable)
			return log_error_errno(EIO, "%s For what is shown, save as .html or .txt.", why.text);
	}
	if (dump_name_waits(format, &answers) < 0)
		return -ENOMEM;
	/* What is open may go by those names. */
	if (!format->ranks_functions && trail_focus(&view->trail) && profile_name_wait_callers(&answers.profile) < 0)
		return log_oom();
	dump = dump_of(&answers, view->client, &request.filter);
	if (!is_fetched)
		dump.profile = &view->snapshot->profile;
	if (view->trail.steps.n > 0)
		return save_narrowed(view, output, dump);
	return dump_write(output, dump);
}

int view_save(struct view *view, const char *path)
{
	struct output output = { .path = path };
	int r = output_choose_format(&output);

	if (r < 0)
		return r;
	if (view->scope.profile.stacks.n == 0)
		return log_error_errno(ENODATA, "There are no samples to save.");
	if (output.format->is_report && !view->place.tab->is_flame)
		r = output_write(&output, write_listing, view);
	else
		r = save_profile(view, &output);
	if (r < 0)
		return r;
	log_info("Saved %s", path);
	return 0;
}
