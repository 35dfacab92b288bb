#include "daemon/capture/event-names.h"

#include <glob.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <strings.h>

#include "common/io.h"
#include "common/parse.h"

#define PMU_FILE "%s/bus/event_source/devices/%s/"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct {
	const char *name;
	uint32_t type;
	uint64_t config;
} generic_events[] = {
	{ "cpu-clock", SOFTWARE(CPU_CLOCK) },
	{ "page-faults", SOFTWARE(PAGE_FAULTS) },
	{ "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS) },
	{ "task-clock", SOFTWARE(TASK_CLOCK) },
	{ "cycles", HARDWARE(CPU_CYCLES) },
	{ "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", HARDWARE(INSTRUCTIONS) },
	{ "cache-references", HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", HARDWARE(CACHE_MISSES) },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES) },
};

/* In the order of perf_hw_cache_id, then of perf_hw_cache_op_id and perf_hw_cache_op_result_id. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node" };
static const char *const cache_outcomes[][2] = {
	{ "loads", "load-misses" },
	{ "stores", "store-misses" },
	{ "prefetches", "prefetch-misses" },
};

static int set_code(struct event_variant *variant, uint32_t type, uint64_t config)
{
	variant->type = type;
	variant->config[0] = config;
	return 0;
}

static int lookup_cache(const char *name, struct event_variant *variant)
{
	for (size_t cache = 0; cache < ARRAY_SIZE(caches); cache++)
		for (size_t operation = 0; operation < ARRAY_SIZE(cache_outcomes); operation++)
			for (size_t result = 0; result < 2; result++) {
				char candidate[64];

				snprintf(candidate, sizeof(candidate), "%s-%s", caches[cache],
					 cache_outcomes[operation][result]);
				if (strcasecmp(name, candidate) == 0)
					return set_code(variant, PERF_TYPE_HW_CACHE,
							cache | operation << 8 | result << 16);
			}
	return -ENOENT;
}

int event_lookup_generic(const char *name, struct event_variant *variant)
{
	size_t n_digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;

	ARRAY_FOREACH(event, generic_events)
		if (strcasecmp(name, event->name) == 0)
			return set_code(variant, event->type, event->config);
	if (n_digits >= 1 && n_digits <= 16 && name[1 + n_digits] == '\0')
		return set_code(variant, PERF_TYPE_RAW, strtoull(name + 1, NULL, 16));
	return lookup_cache(name, variant);
}

int pmu_read_type(const char *sysfs, const char *pmu, uint32_t *ret)
{
	char line[32];
	uint64_t type;

	if (read_line(line, sizeof(line), PMU_FILE "type", sysfs, pmu) < 0 || parse_u64(line, &type) < 0)
		return -ENOENT;
	*ret = (uint32_t)type;
	return 0;
}

static int config_index(const char *name)
{
	return streq(name, "config") ? 0 : streq(name, "config1") ? 1 : streq(name, "config2") ? 2 : -ENOENT;
}

/* A format file reads "config:0-7,32-35": the value's bits go there, lowest first. */
static int set_field(const char *sysfs, const char *pmu, const char *field, uint64_t value,
		     struct event_variant *variant)
{
	char format[128], *bit_list = format;
	struct complaint why;
	struct cpuset bits;
	int index = config_index(field);

	if (index >= 0) {
		variant->config[index] = value;
		return 0;
	}
	if (read_line(format, sizeof(format), PMU_FILE "format/%s", sysfs, pmu, field) < 0)
		return -ENOENT;
	index = config_index(strsep(&bit_list, ":"));
	if (index < 0 || !bit_list || cpuset_parse(bit_list, &bits, &why) < 0)
		return -ENOENT;
	for (unsigned bit = 0; bit < 64; bit++)
		if (cpuset_has(&bits, bit)) {
			variant->config[index] = (variant->config[index] & ~(UINT64_C(1) << bit)) | (value & 1) << bit;
			value >>= 1;
		}
	return value == 0 ? 0 : -ERANGE;
}

static int apply_field(const char *sysfs, const char *pmu, const char *term, struct event_variant *variant)
{
	char field[EVENT_NAME_SIZE], *value_text = field;
	uint64_t value = 1;

	STRING_SET(field, term);
	strsep(&value_text, "=");
	if (value_text && parse_u64(value_text, &value) < 0)
		return -ERANGE;
	return set_field(sysfs, pmu, field, value, variant);
}

int pmu_apply_term(const char *sysfs, const char *pmu, const char *term, struct event_variant *variant)
{
	char alias[512], *rest = alias;
	int r = 0;

	if (read_line(alias, sizeof(alias), PMU_FILE "events/%s", sysfs, pmu, term) < 0)
		return apply_field(sysfs, pmu, term, variant);
	while (rest && r == 0)
		r = apply_field(sysfs, pmu, strsep(&rest, ","), variant);
	return r;
}

void pmu_limit_cpus(const char *sysfs, const char *pmu, struct cpuset *cpus)
{
	struct cpuset listed = {};
	struct complaint why;
	char line[4096];

	if (read_line(line, sizeof(line), PMU_FILE "cpus", sysfs, pmu) < 0 &&
	    read_line(line, sizeof(line), PMU_FILE "cpumask", sysfs, pmu) < 0)
		return;
	/* The list is empty while all of the PMU's CPUs are offline. */
	(void)cpuset_parse(line, &listed, &why);
	cpuset_intersect(cpus, &listed);
}

size_t pmu_list_cores(const char *sysfs, struct pmu_name out[EVENT_VARIANTS_MAX])
{
	_cleanup_(globfree) glob_t found = {};
	char pattern[PATH_MAX];
	size_t n = 0;

	snprintf(pattern, sizeof(pattern), PMU_FILE "cpus", sysfs, "*");
	if (glob(pattern, 0, NULL, &found) != 0)
		return 0;
	for (; n < MIN(found.gl_pathc, EVENT_VARIANTS_MAX); n++) {
		char *path = found.gl_pathv[n];

		*strrchr(path, '/') = '\0';
		STRING_SET(out[n].text, strrchr(path, '/') + 1);
	}
	return n;
}
