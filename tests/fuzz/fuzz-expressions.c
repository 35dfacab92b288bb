/* What people type: event specs, CPU lists, sizes, spans, times, the configuration file and command lines. */

#include "common/clock.h"
#include "common/parse.h"
#include "common/time-expr.h"
#include "daemon/config/config.h"
#include "daemon/machine/identity/command-line.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/support/sysfs.h"

enum {
	EVENTS,
	CPUS,
	SIZE,
	SPAN,
	MOMENT,
	RANGE,
	CONFIGURATION,
	FREQUENCY,
	SINCE_UNTIL,
	COMMAND_LINE
};

static bool is_accepted(int r, const struct complaint *why)
{
	expect(r == 0 || (r == -EINVAL && *why->text));
	return r == 0;
}

static void check_event(const struct event_list *list, size_t index)
{
	const struct event_spec *event = &list->events[index];
	struct cpuset cpus = event_cpus(event), online = cpus;

	cpuset_intersect(&online, &hybrid_machine()->online);
	expect(cpuset_count(&cpus) > 0 && cpuset_count(&cpus) == cpuset_count(&online));
	expect(!event->period != !event->frequency);
	expect(event->leader <= index && list->events[event->leader].leader == event->leader);
	expect(event->n_variants >= 1 && event->n_variants <= EVENT_VARIANTS_MAX);
	expect(*event->name && event_list_find(list, event->name) == (int)index);
}

static bool parse_events(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	static struct event_list list;
	struct complaint why = {};

	list.n = 0;
	if (!is_accepted(event_list_parse(&list, text, hybrid_machine(), &why), &why))
		return false;
	expect(list.n > 0);
	/* Looking at 8,192 CPUs takes far longer than parsing does. */
	check_event(&list, list.n - 1);
	return true;
}

static bool parse_cpus(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	struct cpuset set, again;
	struct cpuset_text shown;

	if (!is_accepted(cpuset_parse(text, &set, &why), &why))
		return false;
	shown = cpuset_format(&set);
	expect(endswith(shown.text, "...") ||
	       (cpuset_parse(shown.text, &again, &why) == 0 && memcmp(&set, &again, sizeof(set)) == 0));
	return true;
}

static bool parse_bytes(struct cursor input)
{
	const uint64_t min = MIB, max = MIB * MIB * KIB;
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	uint64_t size, number;

	if (!is_accepted(parse_size(text, min, max, &size, &why), &why))
		return false;
	expect(size >= min && size <= max);
	expect(parse_u64(text, &number) < 0 || number == size);
	return true;
}

static bool parse_rate(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	uint64_t hz, number;

	if (!is_accepted(parse_frequency(text, INT32_MAX, &hz, &why), &why))
		return false;
	expect(hz >= 1 && hz <= INT32_MAX);
	expect(parse_u64(text, &number) < 0 || number == hz);
	return true;
}

/* A bare span means that long ago. */
static bool parse_duration(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	struct moment moment;
	uint64_t ns;

	if (!is_accepted(parse_span(text, &ns, &why), &why))
		return false;
	expect(ns <= NS_PER_S * 86400 * 365 * 100);
	if (parse_moment(text, fuzz_wall_offset_ns, &moment, &why) == 0)
		expect(moment.kind == MOMENT_AGO && moment.ns == ns);
	else
		expect(strstr(why.text, "too long"));
	return true;
}

/* This is how profctl tells the daemon. */
static void check_moment(struct moment moment)
{
	struct complaint why;
	struct moment again;

	expect(moment.kind != MOMENT_UNSET);
	expect(parse_moment(moment_format(moment).text, fuzz_wall_offset_ns, &again, &why) == 0);
	expect(again.kind == moment.kind && again.ns == moment.ns);
}

static bool parse_time(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	struct moment moment;

	if (!is_accepted(parse_moment(text, fuzz_wall_offset_ns, &moment, &why), &why))
		return false;
	check_moment(moment);
	return true;
}

static bool parse_period(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	struct complaint why = {};
	struct moment from, to;

	if (!is_accepted(parse_moment_range(text, fuzz_wall_offset_ns, &from, &to, &why), &why))
		return false;
	check_moment(from);
	check_moment(to);
	expect(from.kind != to.kind || (from.kind == MOMENT_WALL ? from.ns < to.ns : from.ns > to.ns));
	return true;
}

/* A bar divides the two values. */
static bool parse_both_options(struct cursor input)
{
	_cleanup_free_ char *text = text_of(input);
	char *until = text, *since = strsep(&until, "|");
	struct complaint why = {};
	struct moment from, to;

	if (!until || !*since || !*until ||
	    !is_accepted(parse_since_until(since, until, fuzz_wall_offset_ns, &from, &to, &why), &why))
		return false;
	check_moment(from);
	check_moment(to);
	return true;
}

static bool mask_command_line(struct cursor input)
{
	_cleanup_free_ char *full = command_line_format(input, COMMAND_LINES_FULL);
	_cleanup_free_ char *masked = command_line_format(input, COMMAND_LINES_MASKED);

	expect(full && masked && strlen(full) <= input.left);
	expect(streq(full, masked) || strstr(masked, COMMAND_LINE_MASK));
	return !streq(full, masked);
}

static int check_value(void *config, const char *value, struct complaint *why)
{
	expect(((struct config *)config)->line > 0 && !strpbrk(value, "\r\n"));
	return *value == '-' ? complain(why, "'%s' is negative.", value) : 0;
}

static bool parse_configuration(struct cursor input)
{
	static const struct config_key keys[] = { { "Frequency", check_value }, { "Event", check_value }, {} };
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file_of(input));
	return config_read_file(path, true, keys, &(struct config){}) == 0;
}

bool fuzz_input(struct cursor input)
{
	static const fuzz_parser parsers[] = {
		[EVENTS] = parse_events,
		[CPUS] = parse_cpus,
		[SIZE] = parse_bytes,
		[SPAN] = parse_duration,
		[MOMENT] = parse_time,
		[RANGE] = parse_period,
		[CONFIGURATION] = parse_configuration,
		[FREQUENCY] = parse_rate,
		[SINCE_UNTIL] = parse_both_options,
		[COMMAND_LINE] = mask_command_line,
	};

	return FUZZ_CHOOSE(input, parsers);
}

void fuzz_make_seeds(char **files)
{
	SEED_TEXTS(EVENTS, "cpu-clock/cpus=0-3,8,freq=99/", "{cycles,instructions:k}:upp,cs",
		   "page-faults/period=50,name=pf/u", "cpu_core/mem-loads,edge,umask=0x2,config2=1/,cpu_atom/cycles/",
		   "r01c2,L1-dcache-load-misses", "sched:sched_switch", "uncore_imc/event=4/");
	SEED_TEXTS(CPUS, "0-3,8, 10 - 12,8191");
	SEED_TEXTS(SIZE, "64M", "2 GiB", "0x200000", "1.5G");
	SEED_TEXTS(FREQUENCY, "99", "99 Hz", "1.5kHz");
	SEED_TEXTS(SPAN, "1h 30min", "1.5 days", "2w3months500ms", "99y");
	SEED_TEXTS(MOMENT, "now", "-5m", "2h ago", "+1d", "@1798200000.5", "14:03", "yesterday 03:12",
		   "Fri 2026-12-25 14:03:20.25", "20261225T140320Z", "2026-10-25 02:30 CEST", "2026-03-29T02:30+01:00");
	SEED_TEXTS(MOMENT, "now-1d+2h", "3pm", "Dec 25 14:03:20", "Fri Dec 25 02:03:20 PM UTC 2026", "1798200000000",
		   "Fri, 25 Dec 2026 08:03:20 -0500 (EST)", "[25/Dec/2026:13:03:20 +0000]", "I1225 14:03:20.5",
		   "25.12.2026");
	SEED_TEXTS(RANGE, "10m..5m", "2026-12-24 14:00..14:05", "today..", "03:10-03:15 UTC", "11pm to 1am");
	SEED_TEXTS(SINCE_UNTIL, "23:58|00:01", "1h|noon", "Dec 31|Jan 1");
	SEED_TEXTS(COMMAND_LINE, "app --token abc postgres://app:abc@db/x?a=1&key=b",
		   "curl -u a:b -H 'Authorization: Bearer abc' -d {\"password\": \"a\"}",
		   "mysql -pabc -e IDENTIFIED BY 'a' --passphrase a b ghp_0123456789abcdefghij");
	SEED_TEXTS(CONFIGURATION,
		   "\xef\xbb\xbf# Ours\n[Daemon]\r\n  Frequency = 49 # Hz\nevent=\"{cycles,instructions}\"\nEvent=");
}
