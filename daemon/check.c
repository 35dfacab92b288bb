#include "daemon/check.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "common/io.h"
#include "common/socket-path.h"
#include "daemon/capture/bpf/copier-support.h"
#include "daemon/capture/perf/multiplexing.h"
#include "daemon/capture/proc/notices.h"
#include "daemon/capture/proc/pid-namespace.h"
#include "daemon/catalog/jobs.h"
#include "daemon/roles/confine.h"
#include "daemon/sources/sampler.h"
#include "daemon/store/database/store.h"
#include "daemon/system-host.h"

#define OLDEST_KERNEL "5.10"

/* Some kernels begin the list with a few thousand offsets into per-CPU data. */
#define KALLSYMS_HEAD_SIZE MIB

#define PMU_TRIAL_US (300 * 1000)

/* Each step logs what it finds: an error if profd cannot start, a warning if it would do less than it can. */

static void check_configuration(const struct config *config)
{
	if (access(config->file, F_OK) == 0)
		log_info("%s is valid.", config->file);
	else
		log_info("There is no %s, so the defaults hold.", config->file);
}

static void check_kernel(const struct config *config)
{
	struct utsname system;

	uname(&system);
	if (strverscmp(system.release, OLDEST_KERNEL) < 0)
		log_error("Linux %s is too old. Boot " OLDEST_KERNEL " or later.", system.release);
	else
		log_info("Linux %s on %s.", system.release, system.machine);
}

static void check_processes(const struct config *config)
{
	if (pid_namespace_check() < 0)
		return;
	if (!confine_has_capability(CAP_SYS_PTRACE))
		log_warning("Without CAP_SYS_PTRACE, other users' processes get no names or stacks. Run profd as root, "
			    "or with its unit.");
	else if (!confine_has_capability(CAP_DAC_READ_SEARCH) && !confine_has_capability(CAP_DAC_OVERRIDE))
		log_warning("Without CAP_DAC_READ_SEARCH, programs that only their owners may read get no names or "
			    "stacks. Run profd as root, or with its unit.");
	else
		log_info("Their mappings and files can be read.");
}

static void describe_sampler(const struct sampler *sampler)
{
	for (size_t i = 0; i < sampler->events.n; i++) {
		struct cpuset cpus = event_cpus(&sampler->events.events[i]);

		log_info("%s opens on CPU%s %s.", sampler->events.events[i].name, cpuset_count(&cpus) > 1 ? "s" : "",
			 cpuset_format(&cpus).text);
	}
}

/* Only running them shows whether the events fit the PMU, together and beside its other users. */
static void try_pmu(struct sampler *sampler)
{
	struct multiplexing multiplexing = {};
	bool needs_pmu = false;

	for (size_t i = 0; i < sampler->events.n; i++)
		needs_pmu |= sampler->events.events[i].needs_pmu;
	if (!needs_pmu || counters_enable(&sampler->counters) < 0)
		return;
	usleep(PMU_TRIAL_US);
	multiplexing_check(&multiplexing, &sampler->counters, &sampler->events);
}

static void try_counters(const struct config *config, struct event_base *base, struct helpers *helpers)
{
	struct system_host system;
	struct sampler *sampler;

	system_host_init(&system, helpers);
	if (sampler_new(config, (struct sampler_settings){ .host = &system.host }, &sampler) != EXIT_SUCCESS)
		return;
	describe_sampler(sampler);
	try_pmu(sampler);
	sampler_free(sampler);
}

static void on_copier_opened(void *owner, struct reply *reply)
{
	int error = reply_descriptor_error(reply);
	struct complaint why;

	event_base_loopbreak(owner);
	if (error == 0) {
		log_info("The BPF program that reads their frames loads.");
		return;
	}
	copier_word_error(error, &why);
	log_warning("They will show as their C functions. %s", why.text);
}

static void try_copier(const struct config *config, struct event_base *base, struct helpers *helpers)
{
	struct copier_request body = { .part = COPIER_RECIPES };
	struct request request = {
		.type = MESSAGE_OPEN_COPIER,
		.head = &body,
		.head_size = sizeof(body),
		.on_reply = on_copier_opened,
		.owner = base,
	};

	if (requests_send(helpers_requests(helpers), &request, NULL) < 0)
		log_oom();
	else
		event_base_dispatch(base);
}

static void on_visits_opened(void *owner, struct reply *reply)
{
	struct cursor body = reply->body;
	int error = reply_descriptor_error(reply);
	struct visits_reply opened;
	struct complaint why;

	event_base_loopbreak(owner);
	cursor_copy(&body, &opened, sizeof(opened));
	if (error < 0) {
		log_message(LOG_WARNING, error, "profd cannot visit threads, so it will have no waits: %m.");
	} else if (opened.method == VISIT_WHOLE_STACKS) {
		log_info("Waits have whole stacks.");
	} else {
		visit_word_shortfall(opened.method, opened.bpf_error, &why);
		log_warning("%s", why.text);
	}
}

/* No visit is made, since the visitor gets no schedule. */
static void try_visits(const struct config *config, struct event_base *base, struct helpers *helpers)
{
	struct visits_request body = {};
	struct request request = {
		.type = MESSAGE_OPEN_VISITS,
		.head = &body,
		.head_size = sizeof(body),
		.path = "",
		.on_reply = on_visits_opened,
		.owner = base,
	};

	if (requests_send(helpers_requests(helpers), &request, NULL) < 0)
		log_oom();
	else
		event_base_dispatch(base);
}

static void run_with_opener(const struct config *config,
			    void (*run)(const struct config *config, struct event_base *base, struct helpers *helpers))
{
	struct event_base *base = event_base_new();
	struct helpers *helpers = NULL;
	int r;

	if (!base) {
		log_oom();
		return;
	}
	r = helpers_new(base, &helpers);
	if (r < 0)
		log_error_errno(r, "Cannot start the opener process: %m");
	else
		run(config, base, helpers);
	helpers_free(helpers);
	event_base_free(base);
}

static void check_counters(const struct config *config)
{
	run_with_opener(config, try_counters);
}

static void check_interpreters(const struct config *config)
{
	run_with_opener(config, try_copier);
}

static void check_waits(const struct config *config)
{
	if (config->wait_frequency == SETTING_OFF)
		log_info("They are off.");
	else
		run_with_opener(config, try_visits);
}

static bool has_an_address(char *symbols)
{
	while (symbols)
		if (strtoull(strsep(&symbols, "\n"), NULL, 16) != 0)
			return true;
	return false;
}

static void check_kernel_names(const struct config *config)
{
	_cleanup_(byte_vec_done) struct byte_vec head = {};

	(void)read_file_at(AT_FDCWD, "/proc/kallsyms", KALLSYMS_HEAD_SIZE, &head);
	if (byte_vec_push(&head, '\0') == 0 && has_an_address(head.items))
		log_info("/proc/kallsyms has addresses.");
	else
		log_warning(KALLSYMS_HIDDEN_MESSAGE);
}

static void check_users(const struct config *config)
{
	_cleanup_close_ int fd = notices_open_owners();

	if (fd < 0)
		log_message(LOG_WARNING, fd,
			    "The kernel does not report changes of user (%m), so those are seen late. That takes "
			    "CAP_NET_ADMIN, outside any container.");
	if (config->group_id == NO_GROUP)
		log_info("Only root sees everything. For others, create the group " DEFAULT_GROUP " or set Group=.");
	else
		log_info("Root and the group %s see everything.", config->group);
}

static void check_sandbox(const struct config *config)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		_exit(-confine_worker());
	if (child < 0 || waitpid(child, &status, 0) < 0)
		log_error_errno(errno, "Cannot start a process: %m");
	else if (status != 0)
		log_error_errno(WIFEXITED(status) ? WEXITSTATUS(status) : EPERM,
				"The workers that read programs cannot confine themselves: %m. They need a kernel with "
				"CONFIG_SECCOMP_FILTER, and leave to call seccomp().");
	else
		log_info("The workers can confine themselves.");
}

/* What is missing of a directory is made, so the nearest part that exists decides. */
static int probe_directory(const char *path, struct statvfs *ret)
{
	_cleanup_free_ char *copy = strdup(path);
	struct stat status;

	if (!copy)
		return -ENOMEM;
	if (stat(path, &status) < 0) {
		if (errno != ENOENT || streq(path, "."))
			return negative_errno();
		return probe_directory(dirname(copy), ret);
	}
	if (!S_ISDIR(status.st_mode))
		return -ENOTDIR;
	if (faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0 || statvfs(path, ret) < 0)
		return negative_errno();
	return 0;
}

static void check_history(const struct config *config)
{
	const char *directory = config_state_directory(config);
	struct statvfs disk = {};
	int r = probe_directory(directory, &disk);

	if (!config_stores_history(config))
		log_info("It is kept only in memory.");
	else if (r < 0)
		log_message(LOG_WARNING, r,
			    "Cannot write in %s: %m. History would be only in memory. Choose another StateDirectory=.",
			    directory);
	else if (store_check_release(directory) < 0)
		log_warning("A newer profd has written the history in %s, so new history would be only in memory. "
			    "Upgrade profd, or choose another StateDirectory=.",
			    directory);
	else
		log_info("It may take %zu MiB in %s, where %zu MiB are free.", (size_t)(config->history_size / MIB),
			 directory, (size_t)(disk.f_bavail * disk.f_frsize / MIB));
}

static void check_socket(const struct config *config)
{
	const char *path = config->socket ?: DEFAULT_SOCKET_PATH;
	struct sockaddr_un address;
	struct complaint why;
	struct stat status;
	bool exists = lstat(path, &status) == 0;
	int r;

	if (socket_address_from_path(path, &address, &why) < 0) {
		log_error("%s", why.text);
		return;
	}
	r = probe_directory(dirname(address.sun_path), &(struct statvfs){});
	if (exists && !S_ISSOCK(status.st_mode))
		log_error("%s exists and is not a socket. Remove it, or choose another Socket=.", path);
	else if (r < 0)
		log_error_errno(r, "Cannot listen on %s: %m. Run profd as root, or choose another Socket=.", path);
	/* To connect would start a daemon that systemd holds the socket for. */
	else if (exists)
		log_info("%s exists. profd replaces it unless another profd listens there.", path);
	else
		log_info("%s is free.", path);
}

static const struct step {
	const char *name;
	void (*run)(const struct config *config);
} steps[] = {
	{ "Configuration", check_configuration },
	{ "Kernel", check_kernel },
	{ "Processes", check_processes },
	{ "Counters", check_counters },
	{ "Interpreters", check_interpreters },
	{ "Waits", check_waits },
	{ "Kernel names", check_kernel_names },
	{ "Users", check_users },
	{ "Sandbox", check_sandbox },
	{ "History", check_history },
	{ "Socket", check_socket },
};

struct verdict {
	const char *word;     /* in front of a line */
	const char *sentence; /* at the end */
};

static struct verdict verdict_for(int priority)
{
	if (priority <= LOG_ERR)
		return (struct verdict){ "FAILED", "profd cannot run like this." };
	if (priority == LOG_WARNING)
		return (struct verdict){ "reduced", "profd will run, but do less than it can." };
	return (struct verdict){ "ok", "profd will run." };
}

/* Returns the gravest priority. */
static int run_step(const struct step *step, const struct config *config)
{
	_cleanup_(log_book_done) struct log_book book = {};
	int gravest = LOG_INFO;

	log_divert(&book);
	step->run(config);
	log_divert(NULL);
	VEC_FOREACH(line, &book.lines) {
		printf("%-8s %-14s %s\n", verdict_for(line->priority).word, step->name, line->text);
		gravest = MIN(gravest, line->priority);
	}
	fflush(stdout);
	return gravest;
}

int check_run(struct config *config)
{
	int gravest = LOG_INFO;

	system_raise_limits();
	ARRAY_FOREACH(step, steps)
		gravest = MIN(gravest, run_step(step, config));
	config_free(config);
	puts(verdict_for(gravest).sentence);
	return gravest <= LOG_ERR ? EXIT_FAILURE : EXIT_SUCCESS;
}
