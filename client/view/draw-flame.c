#include "client/terminal/text-width.h"
#include "client/view/draw.h"

#define NATIVE_SHADES 3

static enum style style_of(const struct view *view, const struct flame_box *box, struct call_label label)
{
	if (box == &view->flame.boxes.items[view->flame.selected])
		return STYLE_FRAME_SELECTED;
	if (flame_matches(&view->flame, box->node, view->place.search))
		return STYLE_FRAME_MATCHED;
	switch (label.kind) {
	case KIND_NATIVE:
		return STYLE_FRAME_NATIVE + XXH3_64bits(label.name, (size_t)label.name_length) % NATIVE_SHADES;
	case KIND_KERNEL:
		return STYLE_FRAME_KERNEL;
	case KIND_JIT:
		return STYLE_FRAME_JIT;
	case KIND_INLINED:
		return STYLE_FRAME_INLINED;
	default:
		return STYLE_FRAME_PROCESS;
	}
}

/* Leaves out outer namespaces until it fits, since a narrow box would show nothing else. */
static const char *shorten(const char *name, int width)
{
	while ((int)text_width(name) > width) {
		const char *inner = strstr(name, "::");

		if (!inner || inner == name || inner >= name + strcspn(name, "<"))
			break;
		name = inner + strlen("::");
	}
	return name;
}

static void draw_box(const struct view *view, const struct flame_box *box, int row)
{
	struct call_label label = flame_label(&view->flame, box->node);
	_cleanup_free_ char *name = strndup(label.name, (size_t)label.name_length);
	int column = (int)box->first_column, width = (int)box->n_columns;
	enum style style = style_of(view, box, label);

	paint_fill(row, column, width, style);
	paint_text(row, column, 1, style, "▏");
	(width > 24 ? paint_cut : paint_text)(row, column + 1, width - 1, style, shorten(name ?: "", width - 1));
}

void draw_flame(struct view *view, int row, int height)
{
	const struct flame *flame = &view->flame;
	size_t *scrolled = &view->place.scrolled[0], depth;

	if (height <= 0 || flame_lay_out(&view->flame, (unsigned)COLS) < 0)
		return;
	if (!flame->has_been_shown && !flame->is_inverted)
		(void)flame_skip_trunk(&view->flame);
	view->flame.has_been_shown = true;
	depth = flame->boxes.items[flame->selected].depth;
	*scrolled = MIN(*scrolled, (size_t)MAX((int)VEC_LAST(&flame->boxes).depth + 1 - height, 0));
	/* Its callees matter more than its callers. */
	*scrolled = scroll_to(*scrolled, MIN(depth + (size_t)height * 3 / 4, VEC_LAST(&flame->boxes).depth),
			      (size_t)height);
	*scrolled = scroll_to(*scrolled, depth, (size_t)height);
	VEC_FOREACH(box, &flame->boxes)
		if (box->depth >= *scrolled && box->depth < *scrolled + (size_t)height)
			draw_box(view, box, row + (int)(box->depth - *scrolled));
}
