#include "common/text.h"
#include "daemon/check.h"
#include "daemon/daemon.h"
#include "daemon/download/download.h"
#include "daemon/opener/opener.h"
#include "daemon/reader/reader.h"
#include "daemon/renamer/renamer.h"
#include "daemon/roles/confine.h"
#include "daemon/service.h"
#include "daemon/store/writer/writer-role.h"
#include "daemon/symbols/worker.h"

static const struct {
	const char *name;
	int (*main)(void);
} roles[] = {
	{ OPENER_ROLE, opener_main }, { WORKER_ROLE, worker_main },   { DOWNLOAD_ROLE, download_main },
	{ WRITER_ROLE, writer_main }, { RENAMER_ROLE, renamer_main }, { READER_ROLE, reader_main },
};

int main(int argc, char **argv)
{
	struct config *config = NULL;
	int status;

	if (argc < 1 || confine_forbid_core_dumps() < 0)
		return EXIT_FAILURE;
	clock_see_through_time_namespace();
	ARRAY_FOREACH(role, roles)
		if (streq(argv[0], role->name))
			return role->main();

	text_setup();
	service_choose_log();
	status = config_load(argc, argv, &config);
	if (status != EXIT_SUCCESS)
		return status;
	if (config->is_check)
		return check_run(config);
	return daemon_run(config);
}
