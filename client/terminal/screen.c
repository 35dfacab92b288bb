#include "client/terminal/screen.h"

#include <sys/ioctl.h>

bool screen_is_available(void)
{
	return isatty(STDOUT_FILENO) && !streq(getenv("TERM") ?: "", "dumb");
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
