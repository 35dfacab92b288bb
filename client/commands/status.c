#include "client/commands/commands.h"
#include "client/connection/request.h"
#include "client/formats/period-text.h"
#include "client/formats/quantity.h"
#include "common/clock.h"

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static const char *string(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_event(const json_t *event, bool is_first)
{
	struct cpuset cpus = {};
	const json_t *cpu;
	size_t index;

	printf("%-11s%s", is_first ? "Events:" : "", string(event, "name") ?: "");
	if (string(event, "leader"))
		printf(", counted with %s", string(event, "leader"));
	else if (number(event, "frequency") > 0)
		printf(" at %.0f Hz", number(event, "frequency"));
	else
		printf(" every %.0f", number(event, "period"));
	json_array_foreach(json_object_get(event, "cpus"), index, cpu)
		cpuset_add(&cpus, (unsigned)json_integer_value(cpu) % CPUS_MAX);
	if (index > 0)
		printf(" on CPU%s %s", index > 1 ? "s" : "", cpuset_format(&cpus).text);
	putchar('\n');
}

static void print_multiplexed(const json_t *event)
{
	const char *name = string(event, "event") ?: "";
	double share = number(event, "running_share");

	if (share > 0)
		printf("           %s is on the PMU for %.0f%% of the time. Its counts are scaled up from that.\n",
		       name, 100 * share);
	else
		printf("           %s takes no samples: the PMU never has enough free counters for it.\n", name);
}

static void print_waits(const json_t *waits)
{
	if (!json_is_object(waits)) {
		puts("Waits:     off");
		return;
	}
	printf("Waits:     %.0f threads, visited at %.0f Hz", number(waits, "threads"), number(waits, "frequency"));
	if (number(waits, "rate_divisor") > 1)
		printf(", 1/%.0f of them at a time to keep within the budget", number(waits, "rate_divisor"));
	printf("; %.0f samples lost\n", number(waits, "samples_lost"));
	if (string(waits, "problem"))
		printf("           %s\n", string(waits, "problem"));
}

static void print_history(const json_t *status)
{
	const json_t *store = json_object_get(status, "store");

	printf("History:   %s", format_duration(number(status, "history_seconds")).text);
	if (json_is_number(json_object_get(status, "history_since")))
		printf(", since %s", format_moment((uint64_t)number(status, "history_since") * NS_PER_S).text);
	printf("; %s in memory\n", format_bytes(number(status, "history_bytes")).text);
	if (!json_is_object(store)) {
		if (!string(status, "recording"))
			printf("Store:     off\n");
		return;
	}
	printf("Store:     %s in %s; keeps up to %s within %s\n", format_bytes(number(store, "bytes")).text,
	       string(store, "directory") ?: "",
	       format_round_duration((uint64_t)MAX(number(store, "max_age_seconds"), 1)).text,
	       format_bytes(number(store, "max_bytes")).text);
	if (!streq(string(store, "state") ?: "", "writing"))
		printf("           Not being written: %s. The last %s are not stored.\n",
		       string(store, "problem") ?: "the disk is slow to respond",
		       format_duration(number(store, "unwritten_seconds")).text);
	if (string(store, "set_aside"))
		printf("           A damaged store was set aside as %s.\n", string(store, "set_aside"));
}

static void print_cost(const json_t *status)
{
	double uptime = number(status, "uptime_seconds"), cpu = number(status, "cpu_seconds");
	bool is_over = json_is_true(json_object_get(status, "is_over_memory_budget"));

	printf("Own CPU:   %s (%.2f%% of one core)", format_duration(cpu).text, uptime > 0 ? 100 * cpu / uptime : 0);
	if (number(status, "cpu_budget_cores") > 0)
		printf("; the budget is %.3g%%", 100 * number(status, "cpu_budget_cores"));
	printf("\nMemory:    %s resident", format_bytes(number(status, "memory_bytes")).text);
	if (number(status, "ring_bytes") > 0)
		printf(", and %s of rings", format_bytes(number(status, "ring_bytes")).text);
	if (number(status, "memory_budget_bytes") > 0)
		printf("; %s %s", is_over ? "over the budget of" : "the budget is",
		       format_bytes(number(status, "memory_budget_bytes")).text);
	putchar('\n');
}

static void print_status(const json_t *status)
{
	double samples = number(status, "samples"), lost = number(status, "samples_lost");
	const json_t *event;
	size_t index;

	printf("profd %s, pid %.0f\n", string(status, "version") ?: "", number(status, "pid"));
	printf("Uptime:    %s\n", format_duration(number(status, "uptime_seconds")).text);
	if (string(status, "recording"))
		printf("Recording: %s\n", string(status, "recording"));
	else
		printf("Sampling:  %s%s\n", string(status, "cgroup") ?: "the whole machine",
		       json_is_true(json_object_get(status, "cgroup_removed")) ? ", which has been removed" : "");
	json_array_foreach(json_object_get(status, "events"), index, event)
		print_event(event, index == 0);
	json_array_foreach(json_object_get(status, "multiplexed"), index, event)
		print_multiplexed(event);
	if (number(status, "rate_divisor") > 1)
		printf("           Lowered to 1/%.0f of that to keep within the CPU budget. Times are still true.\n",
		       number(status, "rate_divisor"));
	json_array_foreach(json_object_get(status, "closeups"), index, event)
		printf("Record:    %s at %.0f Hz for pid %.0f, %s so far\n", string(event, "event") ?: "",
		       number(event, "frequency"), number(event, "client"),
		       format_samples((uint64_t)number(event, "samples")).text);

	printf("Samples:   %.0f taken, %.0f lost (%s), %.0f skipped, %.0f truncated (%s)\n", samples, lost,
	       format_share(lost, samples + lost).text, number(status, "samples_throttled"),
	       number(status, "samples_truncated"), format_share(number(status, "samples_truncated"), samples).text);
	if (!string(status, "recording"))
		print_waits(json_object_get(status, "waits"));
	print_history(status);
	printf("Model:     %.0f processes, %.0f images", number(status, "processes"), number(status, "images"));
	if (number(status, "model_gaps") > 0)
		printf("; rebuilt %.0f times after lost records", number(status, "model_gaps"));
	putchar('\n');
	print_cost(status);
	json_array_foreach(json_object_get(status, "problems"), index, event)
		printf("Problem:   %s\n", json_string_value(event) ?: "");
	if (number(status, "log_lines_dropped") > 0)
		printf("Log:       %.0f lines were dropped while nothing read it\n",
		       number(status, "log_lines_dropped"));
}

static int set_json(void *target, const char *value, struct complaint *why)
{
	*(bool *)target = true;
	return 0;
}

int command_status(struct client *client, int argc, char **argv)
{
	static const struct usage usage = {
		.command = "profctl status",
		.synopsis = "[--json]",
		.summary = "Shows what profd samples, what it has lost, and what it costs.",
		.examples = "profctl status\n"
			    "profctl status --json | jq .samples_lost\n",
	};
	static const struct opt opts[] = { { "json", 0, NULL, "Print JSON", set_json }, {} };
	_cleanup_(json_decrefp) json_t *status = NULL;
	struct complaint why;
	bool as_json = false;

	if (options_parse(argc, argv, &usage,
			  (struct opt_group[]){
				  { "Options", opts, &as_json }, { "Connection", client_opts, client }, {} }) < 0)
		return EXIT_USAGE;
	if (request_json(client, "/v1/status", &status, &why) < 0) {
		log_error("%s", why.text);
		return EXIT_FAILURE;
	}
	if (as_json) {
		json_dumpf(status, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
		putchar('\n');
	} else {
		print_status(status);
	}
	return EXIT_SUCCESS;
}
