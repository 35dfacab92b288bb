#include "daemon/service.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-journal.h>

#include "common/clock.h"
#include "common/log.h"

static void write_to_journal(int priority, const char *message)
{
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

static void on_watchdog(evutil_socket_t unused, short what, void *userdata)
{
	sd_notify(false, "WATCHDOG=1");
}

struct event *service_feed_watchdog(struct event_base *base)
{
	struct timeval interval;
	struct event *timer;
	uint64_t limit_us;

	if (sd_watchdog_enabled(false, &limit_us) <= 0)
		return NULL;
	interval = ns_to_timeval(limit_us * NS_PER_US / 3);
	timer = event_new(base, -1, EV_PERSIST, on_watchdog, NULL);
	if (timer)
		event_add(timer, &interval);
	return timer;
}

void service_notify_ready(const char *status)
{
	sd_notifyf(false, "READY=1\nSTATUS=%s", status);
}

void service_notify_stopping(void)
{
	sd_notify(false, "STOPPING=1");
}

void service_notify_status(const char *status)
{
	sd_notifyf(false, "STATUS=%s", status);
}

int service_take_socket(void)
{
	int n_fds = sd_listen_fds(true);

	if (n_fds <= 0)
		return -1;
	if (n_fds == 1 && sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) > 0 &&
	    evutil_make_socket_nonblocking(SD_LISTEN_FDS_START) == 0)
		return SD_LISTEN_FDS_START;
	/* Only a Unix socket tells who has connected. */
	log_warning("Ignoring the sockets that were passed on. Give profd.socket one ListenStream=, with a path.");
	close_range(SD_LISTEN_FDS_START, (unsigned)(SD_LISTEN_FDS_START + n_fds - 1), 0);
	return -1;
}
