/* paint: the terminal, through ncurses. Nothing wraps, and each style also has a form without colour. */
#pragma once

#include <ncurses.h>

#include "common/macro.h"

enum style {
	STYLE_PLAIN,
	STYLE_STRONG,
	STYLE_FAINT,
	STYLE_WARNING,
	STYLE_KEY,
	STYLE_TITLES,
	STYLE_SELECTED,
	STYLE_BAR,
	STYLE_BAR_SHOWN,
	STYLE_FRAME_PROCESS,
	STYLE_FRAME_NATIVE,
	STYLE_FRAME_NATIVE_2,
	STYLE_FRAME_NATIVE_3,
	STYLE_FRAME_KERNEL,
	STYLE_FRAME_JIT,
	STYLE_FRAME_INLINED,
	STYLE_FRAME_MATCHED,
	STYLE_FRAME_SELECTED,
};

/* -ENOTTY if the terminal's kind is not known. A crash gives the terminal back too. */
int paint_begin(void);
void paint_end(void);

void paint_follow_size(void);

/* These return the columns used. The first leaves out the end of a text that is too long, and the second its middle. */
int paint_text(int row, int column, int width, enum style style, const char *text);
int paint_cut(int row, int column, int width, enum style style, const char *text);

void paint_fill(int row, int column, int width, enum style style);

/* Breaks lines between words, leaves out the first `n_skipped`, and returns how many there are in all. */
size_t paint_paragraphs(int row, int height, size_t n_skipped, enum style style, const char *text);

#define CONTROL(letter) ((letter)&0x1f)
#define ESCAPE 27

struct key {
	int code;
	bool is_special; /* one of ncurses's KEY_ codes, and not a character */
};

/* False if none is waiting. Enter is '\n', and Backspace is KEY_BACKSPACE, whatever the terminal sends. */
bool paint_read_key(struct key *ret);

static inline bool key_is(struct key key, int code)
{
	return key.code == code && key.is_special == (code >= KEY_MIN);
}
