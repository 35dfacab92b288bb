#include "client/view/prompt.h"

#include <limits.h>
#include <wctype.h>

#define IS_CONTINUATION(byte) (((byte)&0xc0) == 0x80)

void prompt_edit(struct prompt *prompt, struct key key)
{
	bool is_typed = !key.is_special && iswprint((wint_t)key.code);
	size_t size;

	if (key_is(key, CONTROL('u')) || (is_typed && prompt->is_suggestion))
		*prompt->text = '\0';
	prompt->is_suggestion = false;
	size = strlen(prompt->text);
	if (key_is(key, KEY_BACKSPACE)) {
		while (size > 0 && IS_CONTINUATION(prompt->text[--size]))
			continue;
	} else if (is_typed && size + MB_LEN_MAX < sizeof(prompt->text)) {
		size += (size_t)MAX(wctomb(prompt->text + size, (wchar_t)key.code), 0);
	}
	prompt->text[size] = '\0';
}

void prompt_draw(const struct prompt *prompt, int row)
{
	static const char *const questions[] = {
		[PROMPT_SEARCH] = "Search: ",
		[PROMPT_TIME] = "Go to (such as 14:03, 2h or 14:00..14:05): ",
		[PROMPT_SAVE] = "Save as (.txt .html .folded .json .pb.gz): ",
		[PROMPT_REPLACE] = "It exists. Enter replaces it: ",
	};
	int column = paint_text(row, 0, COLS / 2 + 4, STYLE_KEY, questions[prompt->kind]);

	column += paint_cut(row, column, COLS - column - 1, prompt->is_suggestion ? STYLE_SELECTED : STYLE_PLAIN,
			    prompt->text);
	move(row, column);
}
