#include "daemon/pipeline/renewal.h"

#include <signal.h>
#include <sys/eventfd.h>

#define ATTEMPTS_MAX 3

struct renewal *renewal_new(const struct config *config, struct sampler_settings settings, bool is_reload)
{
	struct renewal *renewal = malloc(sizeof(*renewal));

	if (renewal)
		*renewal = (struct renewal){
			.config = config, .settings = settings, .is_reload = is_reload, .ended_fd = -1
		};
	return renewal;
}

void renewal_free(struct renewal *renewal)
{
	if (!renewal)
		return;
	if (renewal->ended) {
		pthread_join(renewal->thread, NULL);
		event_free(renewal->ended);
	}
	closep(&renewal->ended_fd);
	sampler_free(renewal->sampler);
	config_free(renewal->new_config);
	log_book_done(&renewal->log);
	free(renewal);
}

static struct cpuset read_online(void)
{
	struct event_context context;

	(void)event_context_init(&context, "/sys", 0);
	return context.online;
}

/* A CPU that goes offline meanwhile fails an attempt. */
static int make_sampler(struct renewal *renewal)
{
	size_t n_earlier_lines = renewal->log.lines.n;

	for (int attempt = 1;; attempt++) {
		struct cpuset before = read_online(), after;
		int status = sampler_new(renewal->new_config ?: renewal->config, renewal->settings, &renewal->sampler);

		after = read_online();
		if (status == EXIT_SUCCESS || attempt == ATTEMPTS_MAX || memcmp(&before, &after, sizeof(after)) == 0)
			return status;
		log_book_truncate(&renewal->log, n_earlier_lines);
	}
}

void renewal_run(struct renewal *renewal)
{
	log_divert(&renewal->log);
	renewal->exit_status = (renewal->is_reload ? config_reload(renewal->config, &renewal->new_config) : 0)
				       ?: make_sampler(renewal);
	log_divert(NULL);
}

static void *run_thread(void *userdata)
{
	struct renewal *renewal = userdata;

	renewal_run(renewal);
	(void)eventfd_write(renewal->ended_fd, 1);
	return NULL;
}

int renewal_start(struct renewal *renewal, struct event_base *base, event_callback_fn on_ended, void *userdata)
{
	pthread_attr_t attributes;
	struct event *ended;
	sigset_t all;
	int r;

	renewal->ended_fd = eventfd(0, EFD_CLOEXEC);
	if (renewal->ended_fd < 0)
		return negative_errno();
	ended = event_new(base, renewal->ended_fd, EV_READ, on_ended, userdata);
	if (!ended)
		return -ENOMEM;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	r = event_add(ended, NULL) < 0 ? ENOMEM : pthread_attr_setsigmask_np(&attributes, &all) ?: pthread_create(&renewal->thread, &attributes, run_thread, renewal);
	pthread_attr_destroy(&attributes);
	if (r != 0)
		event_free(ended);
	else
		renewal->ended = ended;
	return -r;
}
