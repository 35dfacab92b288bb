/* draw: the parts of the view that have a file of their own. Each gets a band of whole rows. */
#pragma once

#include "client/view/view.h"

#define STRIP_HEIGHT 3
#define STRIP_MARGIN 7

void draw_strip(const struct view *view, int row);
void draw_listing(struct view *view, int row, int height);
void draw_flame(struct view *view, int row, int height);

/* Scrolls as little as it takes to show the cursor. */
static inline size_t scroll_to(size_t scrolled, size_t cursor, size_t height)
{
	if (cursor < scrolled)
		return cursor;
	if (cursor >= scrolled + height)
		return cursor + 1 - MAX(height, 1);
	return scrolled;
}
