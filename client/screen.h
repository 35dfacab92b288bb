/* screen: takes over the terminal for a view that redraws, and gives it back however the program ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct screen_size {
	size_t columns, rows;
};

/* Whether stdout is a terminal that can be redrawn. */
bool screen_is_available(void);

void screen_enter(void);
void screen_leave(void);
struct screen_size screen_size(void);

/* 0 unless stdout is a terminal. */
size_t screen_width(void);

/* Replaces what is shown by these lines. */
void screen_draw(const char *lines);

/* Returns early when the size changes, and false when the user asks to quit. */
bool screen_wait(int timeout_ms);
