#include "daemon/sources/renewal.h"

#include <sys/eventfd.h>

#define ATTEMPTS_MAX 3

struct renewal *renewal_new(const struct config *config, struct sampler_settings settings, bool is_reload)
{
	struct renewal *renewal = malloc(sizeof(*renewal));

	if (!renewal)
		return NULL;
	*renewal = (struct renewal){ .config = config, .settings = settings, .is_reload = is_reload, .ended_fd = -1 };
	return renewal;
}

void renewal_free(struct renewal *renewal)
{
	eventfd_t unused;

	if (!renewal)
		return;
	if (renewal->has_thread)
		TEMP_FAILURE_RETRY(eventfd_read(renewal->ended_fd, &unused));
	if (renewal->ended)
		event_free(renewal->ended);
	closep(&renewal->ended_fd);
	sampler_free(renewal->sampler);
	config_free(renewal->new_config);
	log_book_done(&renewal->log);
	free(renewal);
}

static struct cpuset read_online(const struct host *host)
{
	struct event_context context;

	(void)event_context_init(&context, host->sysfs, 0);
	return context.online;
}

/* A CPU that goes offline meanwhile fails an attempt. */
static int make_sampler(struct renewal *renewal)
{
	const struct host *host = renewal->settings.host;
	size_t n_earlier_lines = renewal->log.lines.n;

	for (int attempt = 1;; attempt++) {
		struct cpuset before = read_online(host), after;
		int status = sampler_new(renewal->new_config ?: renewal->config, renewal->settings, &renewal->sampler);

		after = read_online(host);
		if (status == EXIT_SUCCESS || attempt == ATTEMPTS_MAX || memcmp(&before, &after, sizeof(after)) == 0)
			return status;
		log_book_truncate(&renewal->log, n_earlier_lines);
	}
}

void renewal_run(struct renewal *renewal)
{
	log_divert(&renewal->log);
	if (renewal->is_reload)
		renewal->exit_status = config_reload(renewal->config, &renewal->new_config);
	if (renewal->exit_status == EXIT_SUCCESS)
		renewal->exit_status = make_sampler(renewal);
	log_divert(NULL);
}

static void run_thread(void *argument)
{
	struct renewal *renewal = argument;

	renewal_run(renewal);
	(void)eventfd_write(renewal->ended_fd, 1);
}

int renewal_start(struct renewal *renewal, struct event_base *base, event_callback_fn on_ended, void *userdata)
{
	const struct host *host = renewal->settings.host;
	int r;

	renewal->ended_fd = eventfd(0, EFD_CLOEXEC);
	if (renewal->ended_fd < 0)
		return negative_errno();
	renewal->ended = event_new(base, renewal->ended_fd, EV_READ, on_ended, userdata);
	if (!renewal->ended || event_add(renewal->ended, NULL) < 0)
		return -ENOMEM;
	r = host->run_in_thread(host->userdata, run_thread, renewal);
	if (r < 0)
		return r;
	renewal->has_thread = true;
	return 0;
}
