#include "daemon/store/writer/writer-role.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>

#include "common/heap.h"
#include "daemon/roles/child.h"
#include "daemon/roles/message.h"

/* The id is 0 for a notice. */
static int send_report(const struct writer *writer, enum message_type type, uint64_t id)
{
	struct parcel parcel = { .type = type, .id = id, .head = &writer->report, .head_size = sizeof(writer->report) };

	return message_send(HELPER_LOOP_FD, &parcel);
}

static struct writer_settings settings_in(struct cursor body)
{
	struct writer_settings settings;

	cursor_copy(&body, &settings, sizeof(settings));
	return settings;
}

void writer_serve(struct writer *writer, enum message_type type, struct cursor body)
{
	switch (type) {
	case MESSAGE_STORE_OPEN:
		writer->settings.limits = settings_in(body).limits;
		writer_open(writer);
		break;
	case MESSAGE_STORE_WRITE:
		writer_write(writer, body);
		break;
	case MESSAGE_STORE_VERIFY:
		writer_verify(writer);
		break;
	default:
		assert(type == MESSAGE_STORE_CLOSE);
		writer_done(writer);
	}
}

static bool has_request(void)
{
	return poll(&(struct pollfd){ .fd = HELPER_LOOP_FD, .events = POLLIN }, 1, 0) != 0;
}

/* A batch must not wait for more than one step. */
static void tidy_until_needed(struct writer *writer)
{
	while (writer->has_upkeep && !has_request()) {
		writer_tidy(writer);
		if (writer->has_upkeep)
			continue;
		(void)send_report(writer, MESSAGE_STORE_TIDIED, 0);
		malloc_trim(0);
	}
}

int writer_main(void)
{
	_cleanup_(message_done) struct message request = MESSAGE_EMPTY;
	const char *directory = getenv(STORE_DIRECTORY_VARIABLE);
	struct writer writer;

	helper_begin(WRITER_ROLE);
	heap_favour_memory();
	umask(~STORE_DIRECTORY_MODE & 0777);
	signal(SIGXFSZ, SIG_IGN);
	if (!directory || message_receive(HELPER_LOOP_FD, &request) <= 0 || request.type != MESSAGE_STORE_OPEN)
		return EXIT_FAILURE;
	writer_init(&writer, directory, settings_in(message_cursor(&request)));
	do {
		int r;

		writer_serve(&writer, request.type, message_cursor(&request));
		r = send_report(&writer, request.type, request.id);
		if (request.type == MESSAGE_STORE_CLOSE)
			return EXIT_SUCCESS;
		if (r == 0)
			tidy_until_needed(&writer);
	} while (message_receive(HELPER_LOOP_FD, &request) > 0);
	writer_done(&writer);
	return EXIT_SUCCESS;
}
