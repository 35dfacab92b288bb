#include "client/formats/period-text.h"
#include "client/view/view.h"
#include "common/text.h"

static const char help[] = "Up Down PgUp PgDn   Move; also j and k, Home and End\n"
			   "Enter, Right        Open: unit > process > thread > function > callers, callees\n"
			   "Esc, Left           Go back\n"
			   "Tab, 1 to 9         Another view of what is open; f is the flame graph\n"
			   "e                   Switch between CPU time and waits; 0 is the view of reasons\n"
			   "/                   Find rows, or mark frames; Esc clears it\n"
			   "s                   Sort by self, total or name\n"
			   "i                   Details: whole names, paths, and notes on the period\n"
			   "\n"
			   "In the flame graph  The arrows move, Enter zooms in, Esc zooms out, v inverts.\n"
			   "                    Kernel code is blue, JIT code green and inlined code pale.\n"
			   "\n"
			   "p, Space            Pause, or go back to the present\n"
			   "[ ]                 Step back and forward through history\n"
			   "- +                 Show a shorter or a longer period\n"
			   "t                   Go to a time\n"
			   "w                   Save: .txt is this table, and .html, .folded, .json or .pb.gz\n"
			   "                    the profile of what is open\n"
			   "q, Ctrl-C           Quit\n"
			   "\n"
			   "CORES and SELF count the time in the row itself, and TOTAL also all that it\n"
			   "calls. The strip shows CPU use over time, with a thick line under the period.\n";

static void print_detail(const char *title, const char *text, FILE *out)
{
	if (*text)
		fprintf(out, "%s:\n%s\n\n", title, text);
}

static void print_row_details(const struct view *view, const struct ranked_row *row, FILE *out)
{
	const struct profile *profile = &view->scope.profile;
	const struct profile_function *function = &profile->functions.items[row->function];
	const struct profile_task *task = &profile->tasks.items[row->task];
	enum grouping by = view->place.tab->grouping;

	if (by == BY_FUNCTION || by == BY_LINE) {
		print_detail("Function", profile_string(profile, function->name), out);
		print_detail("Source", profile_string(profile, function->file), out);
	}
	if (grouping_is_by_code(by) && function->image != PROFILE_NO_IMAGE) {
		print_detail("Image", function_image_path(profile, function), out);
		print_detail("Build id", profile_string(profile, profile->images.items[function->image].build_id), out);
	}
	if (by == BY_PROCESS || by == BY_THREAD) {
		print_detail("Command", profile_string(profile, task->command_line), out);
		print_detail("Executable", profile_string(profile, task->executable), out);
	}
	if (by == BY_PROCESS || by == BY_THREAD || by == BY_UNIT)
		print_detail("Unit", profile_string(profile, task->unit), out);
	if (by == BY_PROCESS || by == BY_THREAD || by == BY_CONTAINER)
		print_detail("Container", profile_string(profile, task->container), out);
}

static void print_details(const struct view *view, FILE *out)
{
	const struct listed_row *row = view_selected_row(view);
	const struct snapshot *snapshot = view->snapshot;
	_cleanup_free_ char *trouble = text_escaped(view->trouble.text), *trail = trail_describe(&view->trail);

	if (view->place.tab->is_flame && view->flame.boxes.n > 0) {
		struct call_label label = flame_label(&view->flame, view->flame.boxes.items[view->flame.selected].node);

		fprintf(out, "Frame:\n%.*s\n\n", label.name_length, label.name);
		print_detail("Image", label.image, out);
	} else if (row) {
		print_row_details(view, &row->ranked, out);
	}
	print_detail("Within", trail ?: "", out);
	print_detail("No answer", trouble ?: "", out);
	fprintf(out, "Period:\n%s\n%s\n", format_period(&snapshot->profile.coverage).text, snapshot->headline.quality);
	if (*snapshot->wait_note.text)
		fprintf(out, "%s\n", snapshot->wait_note.text);
	print_profile_notes(&snapshot->profile, &snapshot->request.filter, MERGED_PROCESSES | MERGED_THREADS, "", out);
}

char *view_page_text(const struct view *view)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	if (!out)
		return NULL;
	if (view->page == PAGE_HELP)
		fputs(help, out);
	else
		print_details(view, out);
	fclose(out);
	return text;
}
