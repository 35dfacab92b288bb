#include "daemon/download/download.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <ftw.h>
#include <libgen.h>
#include <sys/stat.h>

#include "common/io.h"
#include "daemon/roles/child.h"
#include "daemon/roles/message.h"
#include "daemon/roles/protocol.h"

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
	char room[32];
	int r;

	if (!parent)
		return -ENOMEM;
	r = make_directories(dirname(parent), 0700);
	if (r < 0)
		return r;
	(void)nftw(cache, add_size, 4, FTW_PHYS);
	snprintf(room, sizeof(room), "%jd", (intmax_t)MAX(CACHE_BYTES_MAX - cache_bytes, 1));
	if (setenv("DEBUGINFOD_MAXSIZE", room, true) < 0)
		return -ENOMEM;
	if (setenv("DEBUGINFOD_TIMEOUT", STALL_LIMIT_S, false) < 0)
		return -ENOMEM;
	return 0;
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

static int serve(struct cursor body)
{
	const char *cache = getenv(FETCH_CACHE_VARIABLE);
	struct build_id id;
	int r;

	cursor_copy(&body, &id, sizeof(id));
	if (!cache || body.failed)
		return -EINVAL;
	r = prepare_cache(cache);
	if (r < 0)
		return r;
	return download(&id);
}

int download_main(void)
{
	_cleanup_(message_done) struct message request = MESSAGE_EMPTY;
	int32_t error;
	struct parcel answer = { .type = MESSAGE_DOWNLOAD, .head = &error, .head_size = sizeof(error) };

	helper_begin(DOWNLOAD_ROLE);
	if (message_receive(HELPER_LOOP_FD, &request) <= 0)
		return EXIT_FAILURE;
	error = serve(message_cursor(&request));
	answer.id = request.id;
	return message_send(HELPER_LOOP_FD, &answer) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
