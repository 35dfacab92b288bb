/* prompt: a line that is being typed at the bottom of the view. */
#pragma once

#include "client/view/paint.h"

#define PROMPT_SIZE 512

struct prompt {
	enum prompt_kind {
		PROMPT_NONE,
		PROMPT_SEARCH,
		PROMPT_TIME,
		PROMPT_SAVE,
		PROMPT_REPLACE,
	} kind;
	char text[PROMPT_SIZE];
	bool is_suggestion; /* typing replaces it */
};

/* Any key but Enter and Escape. */
void prompt_edit(struct prompt *prompt, struct key key);
void prompt_draw(const struct prompt *prompt, int row);
