/* The keeper's process. It has no capabilities, and has seen no stack. */

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "daemon/helper/message.h"
#include "daemon/roles.h"
#include "daemon/store/archive.h"

static int report(const struct keeper *keeper, uint32_t type)
{
	return message_send(
		HELPER_FIRST_FD,
		&(struct parcel){ .type = type, .head = &keeper->report, .head_size = sizeof(keeper->report) });
}

static struct keeper_settings settings_in(const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct keeper_settings settings;

	cursor_copy(&body, &settings, sizeof(settings));
	return settings;
}

static void serve(struct keeper *keeper, const struct message *message)
{
	if (message->type == KEEPER_OPEN)
		keeper->settings.limits = settings_in(message).limits;
	if (message->type == KEEPER_WRITE)
		keeper_write(keeper, message_cursor(message));
	else if (message->type == KEEPER_VERIFY)
		keeper_verify(keeper);
	else
		keeper_open(keeper);
}

/* A batch must not wait for more than one step. */
static void tidy_until_needed(struct keeper *keeper)
{
	while (keeper->has_upkeep && poll(&(struct pollfd){ .fd = HELPER_FIRST_FD, .events = POLLIN }, 1, 0) == 0) {
		keeper_tidy(keeper);
		if (keeper->has_upkeep)
			continue;
		(void)report(keeper, KEEPER_TIDIED);
		malloc_trim(0);
	}
}

int keeper_main(void)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	const char *directory = getenv(STORE_DIRECTORY_VARIABLE);
	struct keeper keeper;

	helper_begin(KEEPER_ROLE);
	umask(~STORE_DIRECTORY_MODE & 0777);
	signal(SIGXFSZ, SIG_IGN);
	if (!directory || message_receive(HELPER_FIRST_FD, &message) <= 0)
		return EXIT_FAILURE;
	keeper_init(&keeper, directory, settings_in(&message));
	do {
		serve(&keeper, &message);
		if (report(&keeper, message.type) == 0)
			tidy_until_needed(&keeper);
	} while (message_receive(HELPER_FIRST_FD, &message) > 0);
	keeper_done(&keeper);
	return EXIT_SUCCESS;
}
