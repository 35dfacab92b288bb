#include "common/text.h"
#include "daemon/check.h"
#include "daemon/daemon.h"
#include "daemon/roles/confine.h"
#include "daemon/service.h"

int main(int argc, char **argv)
{
	struct config *config = NULL;

	if (argc < 1 || confine_forbid_core_dumps() < 0)
		return EXIT_FAILURE;
	clock_see_through_time_namespace();
	if (streq(argv[0], OPENER_ROLE))
		return opener_main();
	if (streq(argv[0], WORKER_ROLE))
		return worker_main();
	if (streq(argv[0], DOWNLOAD_ROLE))
		return download_main();
	if (streq(argv[0], WRITER_ROLE))
		return writer_main();
	if (streq(argv[0], RENAMER_ROLE))
		return renamer_main();

	text_setup();
	service_choose_log();
	return config_load(argc, argv, &config) ?: config->is_check ? check_run(config) : daemon_run(config);
}
