#include "daemon/catalog/fetcher.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/roles/trouble.h"

#define URLS_VARIABLE "DEBUGINFOD_URLS"
#define QUEUE_MAX 256
#define ASKED_MAX 4096
#define ASK_AGAIN_NS (3600 * NS_PER_S)

DEFINE_VEC(build_id_vec, struct build_id);
DEFINE_HASH(asked_hash, struct build_id, uint64_t);

struct fetcher {
	struct event_base *base;
	struct catalog *catalog;
	struct build_id_vec queue;
	struct asked_hash asked; /* when */
	struct child *child;
	bool has_warned;
};

int fetcher_choose_cache(const char *state_directory)
{
	_cleanup_free_ char *cache = NULL;

	/* Adding a variable later could move the environment under a thread that reads it. Replacing one cannot. */
	if (setenv(URLS_VARIABLE, "", false) < 0)
		return -ENOMEM;
	return asprintf(&cache, "%s/debuginfod", state_directory) < 0 || setenv(FETCH_CACHE_VARIABLE, cache, true) < 0
		       ? -ENOMEM
		       : 0;
}

static void start_next(struct fetcher *fetcher);

static void on_exit_of_child(void *userdata, int wait_status)
{
	struct fetcher *fetcher = userdata;
	int error = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : ETIME;

	child_free(TAKE_PTR(fetcher->child));
	if (error == 0)
		catalog_look_for_debug_files(fetcher->catalog, 0);
	else if (error != ENOENT && !TAKE(fetcher->has_warned, true))
		log_message(LOG_WARNING, error,
			    "Cannot fetch a debug file: %m. Check DebuginfodURLs=, that libdebuginfod1 is installed, "
			    "and that %s is writable and not full.",
			    getenv(FETCH_CACHE_VARIABLE));
	start_next(fetcher);
}

static void start_next(struct fetcher *fetcher)
{
	while (!fetcher->child && fetcher->queue.n > 0) {
		_cleanup_close_ int fd = memfd_create("build-id", MFD_CLOEXEC);

		if (fd < 0)
			trouble_report_errno(errno, "start " DOWNLOAD_ROLE);
		else if (write_all(fd, fetcher->queue.items, sizeof(struct build_id)) == 0)
			(void)child_spawn(fetcher->base, DOWNLOAD_ROLE, &fd, 1, on_exit_of_child, fetcher,
					  &fetcher->child);
		/* No server was asked, so the next search need not wait. */
		if (!fetcher->child)
			asked_hash_remove(&fetcher->asked, fetcher->queue.items[0]);
		build_id_vec_splice(&fetcher->queue, 0, 1, NULL, 0);
	}
	if (!fetcher->child)
		catalog_fetching_ended(fetcher->catalog);
}

static bool fetch(void *userdata, const struct build_id *id)
{
	struct fetcher *fetcher = userdata;
	const uint64_t *asked_ns = asked_hash_get(&fetcher->asked, *id);

	if (fetcher->queue.n == QUEUE_MAX || (asked_ns && monotonic_ns() < *asked_ns + ASK_AGAIN_NS))
		return false;
	if (fetcher->asked.n == ASKED_MAX)
		asked_hash_done(&fetcher->asked);
	if (asked_hash_put(&fetcher->asked, *id, monotonic_ns()) < 0 || build_id_vec_push(&fetcher->queue, *id) < 0)
		return false;
	start_next(fetcher);
	return fetcher->child;
}

int fetcher_set_servers(struct fetcher *fetcher, const char *urls)
{
	bool has_servers = urls && setenv(URLS_VARIABLE, urls, true) == 0;

	catalog_set_fetcher(fetcher->catalog, (struct catalog_fetcher){ has_servers ? fetch : NULL, fetcher });
	fetcher->has_warned = false;
	fetcher->queue.n = 0;
	asked_hash_done(&fetcher->asked);
	return urls && !has_servers ? -ENOMEM : 0;
}

struct fetcher *fetcher_new(struct event_base *base, struct catalog *catalog)
{
	struct fetcher *fetcher = malloc(sizeof(*fetcher));

	if (fetcher)
		*fetcher = (struct fetcher){ .base = base, .catalog = catalog };
	return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
	if (!fetcher)
		return;
	child_free(fetcher->child);
	build_id_vec_done(&fetcher->queue);
	asked_hash_done(&fetcher->asked);
	free(fetcher);
}
