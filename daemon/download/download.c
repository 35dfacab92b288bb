/* The only role that faces the network. It has no capabilities and has seen no stack, fetches one debug file into the
 * cache, and exits with an errno. */

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <ftw.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/io.h"
#include "daemon/roles/roles.h"

#define TIME_LIMIT_S 600
#define STALL_LIMIT_S "30"

/* The library removes files that have not been used for a week. */
#define CACHE_BYTES_MAX ((off_t)4 * 1024 * 1024 * 1024)

static off_t cache_bytes;

static int add_size(const char *path, const struct stat *status, int kind, struct FTW *position)
{
	cache_bytes += status->st_size;
	return 0;
}

static int prepare_cache(const char *cache)
{
	_cleanup_free_ char *parent = strdup(cache);
	int r = parent ? make_directories(dirname(parent), 0700) : -ENOMEM;
	char room[32];

	if (r < 0)
		return r;
	(void)nftw(cache, add_size, 4, FTW_PHYS);
	snprintf(room, sizeof(room), "%jd", (intmax_t)MAX(CACHE_BYTES_MAX - cache_bytes, 1));
	return setenv("DEBUGINFOD_MAXSIZE", room, true) < 0 || setenv("DEBUGINFOD_TIMEOUT", STALL_LIMIT_S, false) < 0
		       ? -ENOMEM
		       : 0;
}

/* Linked in, the library would bring curl and TLS into every role. */
static int download(const struct build_id *id)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
	debuginfod_client *client;
	int r;

	if (!library)
		return -ELIBACC;
	client = SYMBOL(library, debuginfod_begin)();
	if (!client)
		return -ENOMEM;
	r = SYMBOL(library, debuginfod_find_debuginfo)(client, id->bytes, MIN(id->size, BUILD_ID_MAX), NULL);
	SYMBOL(library, debuginfod_end)(client);
	return MIN(r, 0);
}

int download_main(void)
{
	const char *cache = getenv(FETCH_CACHE_VARIABLE);
	struct build_id id;

	helper_begin(DOWNLOAD_ROLE);
	alarm(TIME_LIMIT_S);
	if (!cache || pread(HELPER_FIRST_FD, &id, sizeof(id), 0) != sizeof(id))
		return EINVAL;
	return -(prepare_cache(cache) ?: download(&id));
}
