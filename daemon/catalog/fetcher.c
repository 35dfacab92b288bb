#include "daemon/catalog/fetcher.h"

#include "common/log.h"

#define URLS_VARIABLE "DEBUGINFOD_URLS"
#define QUEUE_MAX 256
#define ASKED_MAX 4096
#define ASK_AGAIN_NS (3600 * NS_PER_S)

int fetcher_choose_cache(const char *state_directory)
{
	_cleanup_free_ char *cache = NULL;

	/* Adding a variable later could move the environment under a thread that reads it. Replacing one cannot. */
	if (setenv(URLS_VARIABLE, "", false) < 0)
		return -ENOMEM;
	if (asprintf(&cache, "%s/debuginfod", state_directory) < 0)
		return -ENOMEM;
	if (setenv(FETCH_CACHE_VARIABLE, cache, true) < 0)
		return -ENOMEM;
	return 0;
}

void fetcher_init(struct fetcher *fetcher, const struct catalog_context *context,
		  void (*on_attempt)(void *userdata, bool has_fetched), void *userdata)
{
	*fetcher = (struct fetcher){ .context = context, .on_attempt = on_attempt, .userdata = userdata };
}

void fetcher_done(struct fetcher *fetcher)
{
	requests_cancel_all(fetcher->context->requests, fetcher);
	build_id_vec_done(&fetcher->queue);
	asked_hash_done(&fetcher->asked);
}

static void on_reply(void *owner, struct reply *reply);

static void start_next(struct fetcher *fetcher)
{
	struct request request = {
		.type = MESSAGE_DOWNLOAD,
		.head = &fetcher->current,
		.head_size = sizeof(fetcher->current),
		.on_reply = on_reply,
		.owner = fetcher,
	};

	while (!fetcher->is_busy && fetcher->queue.n > 0) {
		fetcher->current = fetcher->queue.items[0];
		build_id_vec_splice(&fetcher->queue, 0, 1, NULL, 0);
		fetcher->is_busy = requests_send(fetcher->context->requests, &request, NULL) == 0;
	}
}

static void on_reply(void *owner, struct reply *reply)
{
	struct fetcher *fetcher = owner;
	int error = reply->error < 0 ? -ETIME : (int32_t)cursor_u32(&reply->body);

	fetcher->is_busy = false;
	if (reply->is_unsent) {
		/* No server was asked, so the next search need not wait. */
		asked_hash_remove(&fetcher->asked, fetcher->current);
	} else if (error < 0 && error != -ENOENT && !fetcher->has_warned) {
		fetcher->has_warned = true;
		log_message(LOG_WARNING, error,
			    "Cannot fetch a debug file: %m. Check DebuginfodURLs=, that libdebuginfod1 is installed, "
			    "and that %s is writable and not full.",
			    getenv(FETCH_CACHE_VARIABLE));
	}
	start_next(fetcher);
	fetcher->on_attempt(fetcher->userdata, error == 0);
}

bool fetcher_ask(struct fetcher *fetcher, const struct build_id *id)
{
	const uint64_t *asked_ns;
	uint64_t now_ns;

	if (!fetcher->has_servers || id->size == 0 || fetcher->queue.n == QUEUE_MAX)
		return false;
	now_ns = clock_monotonic_ns(fetcher->context->clock);
	asked_ns = asked_hash_get(&fetcher->asked, *id);
	if (asked_ns && now_ns < *asked_ns + ASK_AGAIN_NS)
		return false;

	if (fetcher->asked.n == ASKED_MAX)
		asked_hash_done(&fetcher->asked);
	if (asked_hash_put(&fetcher->asked, *id, now_ns) < 0 || build_id_vec_push(&fetcher->queue, *id) < 0)
		return false;
	start_next(fetcher);
	return fetcher->is_busy;
}

int fetcher_set_servers(struct fetcher *fetcher, const char *urls)
{
	fetcher->has_servers = false;
	fetcher->has_warned = false;
	fetcher->queue.n = 0;
	asked_hash_done(&fetcher->asked);
	if (!urls)
		return 0;
	if (setenv(URLS_VARIABLE, urls, true) < 0)
		return -ENOMEM;
	fetcher->has_servers = true;
	return 0;
}
