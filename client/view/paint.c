#include "client/view/paint.h"

#include <fcntl.h>
#include <signal.h>

#include "client/terminal/screen.h"
#include "client/terminal/text-width.h"

#define ESCAPE_DELAY_MS 50
#define DEFAULT (-1)
#define BLACK_OF_256 16
#define DELETE 127

static const struct look {
	attr_t without_colour, with_colour;
	short text, ground, ground_of_256;
} looks[] = {
	[STYLE_PLAIN] = { A_NORMAL, A_NORMAL, DEFAULT, DEFAULT, DEFAULT },
	[STYLE_STRONG] = { A_BOLD, A_BOLD, DEFAULT, DEFAULT, DEFAULT },
	[STYLE_FAINT] = { A_DIM, A_DIM, DEFAULT, DEFAULT, DEFAULT },
	[STYLE_WARNING] = { A_BOLD, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 221 },
	[STYLE_KEY] = { A_BOLD, A_BOLD, COLOR_CYAN, DEFAULT, DEFAULT },
	[STYLE_TITLES] = { A_BOLD | A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_GREEN, 108 },
	[STYLE_SELECTED] = { A_REVERSE, A_NORMAL, COLOR_BLACK, COLOR_CYAN, 116 },
	[STYLE_BAR] = { A_DIM, A_NORMAL, COLOR_GREEN, DEFAULT, DEFAULT },
	[STYLE_BAR_SHOWN] = { A_BOLD, A_BOLD, COLOR_CYAN, DEFAULT, DEFAULT },
	[STYLE_FRAME_PROCESS] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_WHITE, 250 },
	[STYLE_FRAME_NATIVE] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 215 },
	[STYLE_FRAME_NATIVE_2] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 222 },
	[STYLE_FRAME_NATIVE_3] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_YELLOW, 216 },
	[STYLE_FRAME_KERNEL] = { A_DIM | A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_CYAN, 111 },
	[STYLE_FRAME_JIT] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_GREEN, 114 },
	[STYLE_FRAME_INLINED] = { A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_WHITE, 152 },
	[STYLE_FRAME_MATCHED] = { A_BOLD | A_UNDERLINE, A_NORMAL, COLOR_BLACK, COLOR_MAGENTA, 213 },
	[STYLE_FRAME_SELECTED] = { A_REVERSE, A_REVERSE | A_BOLD, DEFAULT, DEFAULT, DEFAULT },
};

static bool has_colour;

static void on_crash(int number)
{
	endwin();
	raise(number);
}

static void choose_colours(void)
{
	has_colour = !*(getenv("NO_COLOR") ?: "") && has_colors() && start_color() == OK && use_default_colors() == OK;
	for (size_t style = 1; has_colour && style < ARRAY_SIZE(looks); style++) {
		const struct look *look = &looks[style];

		if (COLORS >= 256 && look->ground != DEFAULT)
			init_pair((short)style, BLACK_OF_256, look->ground_of_256);
		else
			init_pair((short)style, look->text, look->ground);
	}
}

int paint_begin(void)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE };
	_cleanup_close_ int keyboard_fd = isatty(STDIN_FILENO) ? -1 : open("/dev/tty", O_RDONLY | O_CLOEXEC);

	/* As under xargs. */
	if (keyboard_fd > STDIN_FILENO)
		dup2(keyboard_fd, STDIN_FILENO);
	/* Over ssh, a server often has no description of a new terminal, and those all understand this one. */
	if (!newterm(NULL, stdout, stdin) && !newterm("xterm-256color", stdout, stdin))
		return -ENOTTY;
	ARRAY_FOREACH(number, crashes)
		sigaction(*number, &(struct sigaction){ .sa_handler = on_crash, .sa_flags = (int)SA_RESETHAND }, NULL);
	cbreak();
	noecho();
	keypad(stdscr, true);
	nodelay(stdscr, true);
	typeahead(-1);
	set_escdelay(ESCAPE_DELAY_MS);
	choose_colours();
	return 0;
}

void paint_end(void)
{
	endwin();
}

void paint_follow_size(void)
{
	struct screen_size size = screen_size();

	if (is_term_resized((int)size.rows, (int)size.columns)) {
		resize_term((int)size.rows, (int)size.columns);
		clearok(curscr, true);
	}
}

static void use_style(enum style style)
{
	attr_set(has_colour ? looks[style].with_colour : looks[style].without_colour, (short)(has_colour ? style : 0),
		 NULL);
}

int paint_text(int row, int column, int width, enum style style, const char *text)
{
	size_t size, used = text_head(text, (size_t)MAX(MIN(width, COLS - column), 0), &size);

	use_style(style);
	mvaddnstr(row, column, text, (int)size);
	return (int)used;
}

int paint_cut(int row, int column, int width, enum style style, const char *text)
{
	_cleanup_free_ char *cut = NULL;
	size_t size;
	FILE *out = open_memstream(&cut, &size);

	if (!out)
		return 0;
	text_print_cut(text, (size_t)MAX(width, 0), out);
	return fclose(out) == 0 ? paint_text(row, column, width, style, cut) : 0;
}

void paint_fill(int row, int column, int width, enum style style)
{
	for (int i = 0; i < width; i++)
		paint_text(row, column + i, 1, style, " ");
}

size_t paint_paragraphs(int row, int height, size_t n_skipped, enum style style, const char *text)
{
	size_t n_lines = 0;

	use_style(style);
	for (; *text; n_lines++) {
		size_t size, line_size = strcspn(text, "\n");
		const char *space;

		text_head(text, (size_t)MAX(COLS, 2), &size);
		space = size < line_size ? memrchr(text, ' ', size + 1) : NULL;
		size = space && space > text + size / 2 ? (size_t)(space - text) : MIN(size, line_size);
		if (n_lines >= n_skipped && (int)(n_lines - n_skipped) < height)
			mvaddnstr(row + (int)(n_lines - n_skipped), 0, text, (int)size);
		text += size + (text[size] == '\n' || text[size] == ' ' || size == 0);
	}
	return n_lines;
}

bool paint_read_key(struct key *ret)
{
	wint_t code;
	int kind = get_wch(&code);

	*ret = (struct key){ kind == ERR ? 0 : (int)code, kind == KEY_CODE_YES };
	if (key_is(*ret, KEY_ENTER) || key_is(*ret, '\r'))
		*ret = (struct key){ '\n', false };
	if (key_is(*ret, DELETE) || key_is(*ret, CONTROL('h')))
		*ret = (struct key){ KEY_BACKSPACE, true };
	return kind != ERR;
}
