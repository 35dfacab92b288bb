#include "tests/unit/support/sysfs.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "tests/unit/support/test.h"

#define PMUS "bus/event_source/devices/"

static const char *const files[][2] = {
	{ "devices/system/cpu/online", "0-3,6,8-9" },
	{ PMUS "cpu_core/type", "4" },
	{ PMUS "cpu_core/cpus", "0-3" },
	{ PMUS "cpu_core/format/event", "config:0-7,32-35" },
	{ PMUS "cpu_core/format/umask", "config:8-15" },
	{ PMUS "cpu_core/format/edge", "config:18" },
	{ PMUS "cpu_core/format/ldlat", "config1:0-15" },
	{ PMUS "cpu_core/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3" },
	{ PMUS "cpu_atom/type", "10" },
	{ PMUS "cpu_atom/cpus", "6-9" },
	{ PMUS "uncore_imc/type", "15" },
	{ PMUS "uncore_imc/cpumask", "0,8" },
	{ PMUS "uncore_imc/format/event", "config:0-7" },
	{ "kernel/tracing/events/header_page", "field: u64 timestamp" },
	{ "kernel/tracing/events/sched/sched_switch/id", "316" },
};

static char root[] = "/tmp/profd-sysfs-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
	return remove(path);
}

static void remove_root(void)
{
	nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *name, const char *line)
{
	_cleanup_(fclosep) FILE *file = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = strchr(path + strlen(root) + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	file = must(fopen(path, "w"));
	fprintf(file, "%s\n", line);
}

const struct event_context *hybrid_machine(void)
{
	static struct event_context context;

	if (!context.sysfs) {
		assert_non_null(mkdtemp(root));
		atexit(remove_root);
		for (size_t i = 0; i < ARRAY_SIZE(files); i++)
			write_file(files[i][0], files[i][1]);
		assert_ok(event_context_init(&context, root, 99));
	}
	return &context;
}
