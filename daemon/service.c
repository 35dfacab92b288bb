#include "daemon/service.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/loop/outbox.h"

#define EXIT_WAIT_NS NS_PER_S

static void write_to_journal(int priority, const char *message)
{
	/* The parentheses bypass the macro, which would give this line as the source of every message. */
	(sd_journal_print)(priority, "%s", message);
}

void service_choose_log(void)
{
	struct stat status;
	char stream[48];

	/* A shell in a service's session inherits the variable, but not the stream. */
	if (fstat(STDERR_FILENO, &status) < 0)
		return;
	snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	if (streq(getenv("JOURNAL_STREAM") ?: "", stream))
		log_set_sink(write_to_journal);
}

/* Each message takes a new socket. With a table of descriptors of its own, the thread still feeds the watchdog when the
 * loop has run out of them. */
static void leave_descriptors(void)
{
	(void)close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_UNSHARE);
}

static void send_to_manager(int unused, const char *state)
{
	sd_notify(false, state);
}

static struct outbox notices = {
	.name = "profd-notify", .bytes_max = 64 * KIB, .deliver = send_to_manager, .begin = leave_descriptors
};

int service_start(void)
{
	if (!getenv("NOTIFY_SOCKET"))
		return 0;
	return outbox_start(&notices);
}

void service_flush(void)
{
	outbox_flush(&notices, EXIT_WAIT_NS);
}

static void notify(const char *assignments, const char *status)
{
	char state[2 * KIB];

	if (!notices.is_started)
		return;
	snprintf(state, sizeof(state), "%s%s", assignments, status);
	(void)outbox_put(&notices, 0, state);
}

static void on_watchdog(evutil_socket_t unused, short what, void *userdata)
{
	notify("WATCHDOG=1", "");
}

uint64_t service_watchdog_ns(void)
{
	uint64_t limit_us;

	if (sd_watchdog_enabled(false, &limit_us) <= 0)
		return 0;
	return limit_us * NS_PER_US;
}

struct event *service_feed_watchdog(struct event_base *base)
{
	uint64_t limit_ns = service_watchdog_ns();
	struct timeval interval = ns_to_timeval(limit_ns / 3);
	struct event *timer;

	if (limit_ns == 0)
		return NULL;
	timer = event_new(base, -1, EV_PERSIST, on_watchdog, NULL);
	if (timer)
		event_add(timer, &interval);
	return timer;
}

void service_notify_ready(const char *status)
{
	notify("READY=1\nSTATUS=", status);
}

void service_notify_stopping(void)
{
	notify("STOPPING=1", "");
}

void service_notify_status(const char *status)
{
	notify("STATUS=", status);
}

static bool is_unix_listener(int fd)
{
	return sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) > 0;
}

int service_take_socket(void)
{
	int n_fds = sd_listen_fds(true);

	if (n_fds <= 0)
		return -1;
	if (n_fds == 1 && is_unix_listener(SD_LISTEN_FDS_START)) {
		if (evutil_make_socket_nonblocking(SD_LISTEN_FDS_START) == 0)
			return SD_LISTEN_FDS_START;
	}
	/* Only a Unix socket tells who has connected. */
	log_warning("Ignoring the sockets that were passed on. Give profd.socket one ListenStream=, with a path.");
	close_range(SD_LISTEN_FDS_START, (unsigned)(SD_LISTEN_FDS_START + n_fds - 1), 0);
	return -1;
}
