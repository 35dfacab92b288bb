#include "common/cpuset.h"

#include <ctype.h>

unsigned cpuset_next(const struct cpuset *set, unsigned cpu)
{
	while (cpu < CPUS_MAX && !cpuset_has(set, cpu))
		cpu = set->words[cpu / 64] >> cpu % 64 ? cpu + 1 : (cpu / 64 + 1) * 64;
	return cpu;
}

unsigned cpuset_count(const struct cpuset *set)
{
	unsigned count = 0;

	ARRAY_FOREACH(word, set->words)
		count += (unsigned)__builtin_popcountll(*word);
	return count;
}

void cpuset_intersect(struct cpuset *set, const struct cpuset *other)
{
	for (size_t i = 0; i < ARRAY_SIZE(set->words); i++)
		set->words[i] &= other->words[i];
}

/* CPUS_MAX or more if there is no CPU number at *text. */
static unsigned long take_cpu(const char **text)
{
	unsigned long cpu = CPUS_MAX;
	char *end;

	*text += strspn(*text, " ");
	if (isdigit((unsigned char)**text)) {
		cpu = strtoul(*text, &end, 10);
		*text = end + strspn(end, " ");
	}
	return cpu;
}

int cpuset_parse(const char *text, struct cpuset *ret, struct complaint *why)
{
	struct cpuset set = {};

	for (const char *at = text;; at++) {
		unsigned long first = take_cpu(&at), last = first;

		if (*at == '-') {
			at++;
			last = take_cpu(&at);
		}
		if (first > last || last >= CPUS_MAX || (*at && *at != ','))
			return complain(why, "'%s' is not a list of CPUs. Write it like 0-3,8.", text);
		while (first <= last)
			cpuset_add(&set, (unsigned)first++);
		if (!*at)
			break;
	}
	*ret = set;
	return 0;
}

struct cpuset_text cpuset_format(const struct cpuset *set)
{
	struct cpuset_text out = {};
	char *at = out.text;

	CPUSET_FOREACH(cpu, set) {
		unsigned first = cpu;

		if (at + sizeof(",8190-8191...") > out.text + sizeof(out.text)) {
			sprintf(at, "...");
			break;
		}
		while (cpuset_has(set, cpu + 1))
			cpu++;
		at += sprintf(at, "%s%u", at == out.text ? "" : ",", first);
		if (cpu > first)
			at += sprintf(at, "-%u", cpu);
	}
	return out;
}
