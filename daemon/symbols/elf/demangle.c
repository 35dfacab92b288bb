#include "daemon/symbols/elf/demangle.h"

#include "common/macro.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* The demangler's stack grows with the symbol. Its own guard gives up at about 1 KiB, which real C++ exceeds. */
#define NAME_LENGTH_MAX (16 * 1024)

char *demangle(const char *symbol)
{
	const char *suffix = endswith(symbol, "@plt") ? "@plt" : "";
	_cleanup_free_ char *bare = strndup(symbol, strcspn(symbol, "@")), *readable = NULL;
	char *link_time_suffix, *name;

	if (!bare)
		return NULL;
	link_time_suffix = strstr(bare, ".llvm.");
	if (link_time_suffix)
		*link_time_suffix = '\0';
	if (strlen(bare) <= NAME_LENGTH_MAX)
		readable = cplus_demangle(bare, DMGL_AUTO | DMGL_NO_RECURSE_LIMIT);
	return asprintf(&name, "%.*s%s", NAME_LENGTH_MAX, readable ?: bare, suffix) < 0 ? NULL : name;
}

char *demangle_with_parameters(const char *symbol)
{
	_cleanup_free_ char *bare = strndup(symbol, strcspn(symbol, ".@"));
	char *readable = NULL;

	if (bare && strlen(bare) <= NAME_LENGTH_MAX)
		readable = cplus_demangle_v3(bare, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT);
	if (readable && strlen(readable) > NAME_LENGTH_MAX)
		readable[NAME_LENGTH_MAX] = '\0';
	return readable ?: demangle(symbol);
}
