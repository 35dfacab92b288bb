#include "client/commands/commands.h"
#include "client/connection/request.h"

int command_reload(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl reload",
		.synopsis = "",
		.summary =
			"Has profd read its configuration again, and waits for the outcome. A bad one changes nothing.",
		.examples = "profctl reload\n",
	};
	_cleanup_(json_decrefp) json_t *answer = NULL;
	const json_t *warning;
	struct complaint why;
	size_t index;

	if (options_parse(argc, argv, &usage, (struct opt_group[]){ { "Connection", client_opts, client }, {} }) < 0)
		return EXIT_USAGE;
	if (request_deed(client, "/v1/reload", &answer, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	json_array_foreach(json_object_get(answer, "warnings"), index, warning)
		log_warning("%s", json_string_value(warning) ?: "");
	return EXIT_SUCCESS;
}
