#include "client/screen.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "common/io.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"
#define HOME "\033[H"
#define CLEAR_LINE "\033[2K"
#define CLEAR_BELOW "\033[J"

static struct termios original_modes;
static volatile sig_atomic_t has_keyboard;

bool screen_is_available(void)
{
	return isatty(STDOUT_FILENO) && !streq(getenv("TERM") ?: "", "dumb");
}

static void take_terminal(void)
{
	struct termios modes;

	has_keyboard = tcgetattr(STDIN_FILENO, &original_modes) == 0;
	modes = original_modes;
	modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &modes);
	(void)write_all(STDOUT_FILENO, ENTER, strlen(ENTER));
}

void screen_leave(void)
{
	(void)write_all(STDOUT_FILENO, LEAVE, strlen(LEAVE));
	if (has_keyboard)
		tcsetattr(STDIN_FILENO, TCSANOW, &original_modes);
}

/* Lets the signal do what it would have done. Only SIGTSTP comes back from that. */
static void on_signal(int number)
{
	struct sigaction handler;

	screen_leave();
	if (number == SIGINT)
		_exit(EXIT_SUCCESS);
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &handler);
	raise(number);
	sigaction(number, &handler, NULL);
	take_terminal();
}

static void on_resize(int number)
{
}

void screen_enter(void)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP };

	take_terminal();
	ARRAY_FOREACH(number, signals)
		sigaction(*number, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_NODEFER | SA_RESTART },
			  NULL);
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = on_resize, .sa_flags = SA_RESTART }, NULL);
}

struct screen_size screen_size(void)
{
	struct winsize size = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct screen_size){ size.ws_col ?: 80, size.ws_row ?: 24 };
}

size_t screen_width(void)
{
	return isatty(STDOUT_FILENO) ? screen_size().columns : 0;
}

void screen_draw(const char *lines)
{
	size_t rows_left = screen_size().rows;

	fputs(HOME, stdout);
	while (*lines && rows_left-- > 0) {
		size_t length = strcspn(lines, "\n");

		/* A newline on the last row would scroll. */
		printf(CLEAR_LINE "%.*s%s", (int)length, lines, rows_left > 0 ? "\n" : "");
		lines += length + (lines[length] == '\n');
		if (!*lines && rows_left > 0)
			fputs(CLEAR_BELOW, stdout);
	}
	fflush(stdout);
}

bool screen_wait(int timeout_ms)
{
	struct pollfd keyboard = { .fd = has_keyboard ? STDIN_FILENO : -1, .events = POLLIN };
	char keys[64];
	ssize_t n_keys;

	if (poll(&keyboard, 1, timeout_ms) <= 0)
		return true;
	n_keys = read(STDIN_FILENO, keys, sizeof(keys));
	return n_keys > 0 && !memchr(keys, 'q', (size_t)n_keys);
}
