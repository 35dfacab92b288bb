/* The writer's process. It has no capabilities, and has seen no stack. */

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "daemon/roles/message.h"
#include "daemon/roles/roles.h"
#include "daemon/store/loop/archive.h"

static int report(const struct writer *writer, uint32_t type)
{
	return message_send(
		HELPER_FIRST_FD,
		&(struct parcel){ .type = type, .head = &writer->report, .head_size = sizeof(writer->report) });
}

static struct writer_settings settings_in(const struct message *message)
{
	struct cursor body = message_cursor(message);
	struct writer_settings settings;

	cursor_copy(&body, &settings, sizeof(settings));
	return settings;
}

static void serve(struct writer *writer, const struct message *message)
{
	if (message->type == WRITER_OPEN)
		writer->settings.limits = settings_in(message).limits;
	if (message->type == WRITER_WRITE)
		writer_write(writer, message_cursor(message));
	else if (message->type == WRITER_VERIFY)
		writer_verify(writer);
	else
		writer_open(writer);
}

/* A batch must not wait for more than one step. */
static void tidy_until_needed(struct writer *writer)
{
	while (writer->has_upkeep && poll(&(struct pollfd){ .fd = HELPER_FIRST_FD, .events = POLLIN }, 1, 0) == 0) {
		writer_tidy(writer);
		if (writer->has_upkeep)
			continue;
		(void)report(writer, WRITER_TIDIED);
		malloc_trim(0);
	}
}

int writer_main(void)
{
	_cleanup_(message_done) struct message message = MESSAGE_EMPTY;
	const char *directory = getenv(STORE_DIRECTORY_VARIABLE);
	struct writer writer;

	helper_begin(WRITER_ROLE);
	umask(~STORE_DIRECTORY_MODE & 0777);
	signal(SIGXFSZ, SIG_IGN);
	if (!directory || message_receive(HELPER_FIRST_FD, &message) <= 0)
		return EXIT_FAILURE;
	writer_init(&writer, directory, settings_in(&message));
	do {
		serve(&writer, &message);
		if (report(&writer, message.type) == 0)
			tidy_until_needed(&writer);
	} while (message_receive(HELPER_FIRST_FD, &message) > 0);
	writer_done(&writer);
	return EXIT_SUCCESS;
}
