#include "client/commands/advice.h"

#include <stdarg.h>
#include <sys/stat.h>

#include "client/commands/debug-sources.h"
#include "common/io.h"
#include "common/parse.h"
#include "daemon/runtime/runtime-advice.h"

/* Flaws in fewer than one part in this many are not worth acting on. */
#define RESOLUTION 100

/* Lines matter only where the time goes. */
#define LINES_RESOLUTION 5

struct adviser {
	const struct profile *profile;
	const struct quality *quality;
	const struct profile_task *task;
	struct daemon_facts facts;
	bool has_language_frames;
	const char *server; /* that has been advised */
	unsigned n_given;
	FILE *out;
};

static void advise(struct adviser *adviser, const char *format, ...) _printf_(2, 3);

static void advise(struct adviser *adviser, const char *format, ...)
{
	va_list arguments;

	fputs(adviser->n_given++ == 0 ? "To improve it:\n- " : "- ", adviser->out);
	va_start(arguments, format);
	vfprintf(adviser->out, format, arguments);
	va_end(arguments);
	fputc('\n', adviser->out);
}

static void advise_on_runtime(struct adviser *adviser, enum runtime_flaw flaw)
{
	struct runtime_advice_context context = {
		.runtimes = adviser->profile->runtimes,
		.pid = adviser->task->pid,
		.is_recording = coverage_is_recording(&adviser->profile->coverage),
		.has_language_frames = adviser->has_language_frames,
		.problem = adviser->facts.interpreter_problem,
	};
	struct runtime_advice advice;

	if (runtime_advise(&context, flaw, &advice))
		advise(adviser, "%s", advice.text);
}

static bool is_go(const struct adviser *adviser, const struct profile_image *image)
{
	const struct profile *profile = adviser->profile;

	VEC_FOREACH(function, &profile->functions)
		if (function->image == image - profile->images.items &&
		    startswith(profile_string(profile, function->name), "runtime."))
			return true;
	return false;
}

/* Our packages say nothing about the files under another root. */
static bool is_in_container(const struct adviser *adviser)
{
	struct stat ours, theirs;
	char root[32];

	snprintf(root, sizeof(root), "/proc/%u/root", adviser->task->pid);
	return adviser->task->container != 0 ||
	       (!coverage_is_recording(&adviser->profile->coverage) && stat("/", &ours) == 0 &&
		stat(root, &theirs) == 0 && (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino));
}

static void advise_server(struct adviser *adviser, const char *path, const char *lack, struct debug_sources sources)
{
	const char *urls = adviser->facts.debuginfod_urls;

	if (urls && strstr(urls, sources.server))
		advise(adviser, "%s lacks %s, and %s has not sent them. profd's log says why.", path, lack,
		       sources.server);
	else if (adviser->server == sources.server)
		advise(adviser, "%s lacks %s, which the same server has.", path, lack);
	else if (coverage_is_recording(&adviser->profile->coverage))
		advise(adviser, "%s lacks %s. Replay with --debuginfod %s.", path, lack, sources.server);
	else
		advise(adviser,
		       "%s lacks %s. profd can fetch them from the distribution, which then learns what runs here:\n%s"
		       "    printf '\\nDebuginfodURLs=%s%s%s\\n' | sudo tee -a " PROFD_CONFIG_PATH "\n"
		       "    sudo systemctl reload profd",
		       path, lack, sources.lacks_library ? "    sudo apt install libdebuginfod1\n" : "",
		       urls && !strpbrk(urls, "'%\\") ? urls : "", urls ? " " : "", sources.server);
	adviser->server = sources.server;
}

static void advise_debug_file(struct adviser *adviser, const struct profile_image *image, const char *lack)
{
	const char *path = profile_string(adviser->profile, image->path);
	const char *id = profile_string(adviser->profile, image->build_id);
	struct debug_sources sources;
	char root[32];

	if (is_go(adviser, image)) {
		advise(adviser, "%s lacks %s. Build it without -ldflags='-s -w'.", path, lack);
		return;
	}
	snprintf(root, sizeof(root), "/proc/%u/root", adviser->task->pid);
	sources = debug_sources_of(path, id, is_in_container(adviser) ? root : NULL);
	if (*sources.package)
		advise(adviser, "%s lacks %s. This package has them for the installed build:\n    sudo apt install %s",
		       path, lack, sources.package);
	else if (sources.server)
		advise_server(adviser, path, lack, sources);
	else if (strlen(id) > 2)
		advise(adviser,
		       "%s lacks %s. Build it with -g and do not strip it, or get its debug file from whoever built "
		       "it. profd "
		       "looks for /usr/lib/debug/.build-id/%.2s/%s.debug%s, and logs debug information that it cannot "
		       "use.",
		       path, lack, id, id + 2, is_in_container(adviser) ? " in the container and on the host" : "");
	else
		advise(adviser, "%s lacks %s. Build it with -g and do not strip it.", path, lack);
}

static void advise_on_names(struct adviser *adviser, const struct image_quality *quality,
			    const struct profile_image *image)
{
	const char *path = profile_string(adviser->profile, image->path);

	if (streq(path, JIT_IMAGE_PATH))
		advise_on_runtime(adviser, RUNTIME_LACKS_NAMES);
	else if (streq(path, KERNEL_IMAGE_PATH) && adviser->profile->coverage.is_restricted)
		advise(adviser, "The kernel's functions are hidden from you. Use sudo, or join the group profd.");
	else if (streq(path, KERNEL_IMAGE_PATH) && quality->unnamed_frames == quality->frames)
		advise(adviser,
		       "The kernel lacks names. Set kernel.kptr_restrict below 2, and start profd with CAP_SYSLOG.");
	else if (*path == '/' && !quality->has_lines)
		advise_debug_file(adviser, image, "names");
}

/* The kernel refuses a new limit with EBUSY while anything takes call chains, so profd must stop, and its socket must
 * not start it again. `depth` is where the stacks end. */
static void advise_on_kernel_cuts(struct adviser *adviser, uint32_t depth)
{
	const struct coverage *coverage = &adviser->profile->coverage;
	uint64_t limit = 0;
	char line[32];

	if (read_line(line, sizeof(line), "/proc/sys/kernel/perf_event_max_stack") == 0)
		(void)parse_u64(line, &limit);

	if (coverage_is_recording(coverage))
		advise(adviser,
		       "Stacks end in the kernel, at a depth of %u. Record with --call-graph dwarf. If that depth is "
		       "kernel.perf_event_max_stack, raise it first, while no profiler runs.",
		       depth);
	else if (coverage->is_restricted)
		advise(adviser, "Stacks end in the kernel. Run this command with sudo to learn what would help.");
	else if (depth >= KERNEL_CHAIN_MAX)
		advise(adviser,
		       "Stacks end in the kernel, at the %d frames that profd takes of it. No setting raises that.",
		       KERNEL_CHAIN_MAX);
	else if (limit >= KERNEL_CHAIN_MAX)
		advise(adviser,
		       "Stacks end in the kernel, at a depth of %u. kernel.perf_event_max_stack is high enough "
		       "that later ones should not.",
		       depth);
	else
		advise(adviser,
		       "Stacks end in the kernel, at a depth of %u. Its limit can be raised only while profd is "
		       "stopped:\n"
		       "    echo kernel.perf_event_max_stack=%d | sudo tee /etc/sysctl.d/60-profd.conf\n"
		       "    sudo systemctl stop profd.socket profd.service\n"
		       "    sudo sysctl -p /etc/sysctl.d/60-profd.conf\n"
		       "    sudo systemctl start profd.service\n"
		       "  If sysctl says that it is busy, another profiler or a BPF program takes stacks too, and the "
		       "limit rises at the next boot.",
		       depth, KERNEL_CHAIN_MAX);
}

static void advise_on_cuts(struct adviser *adviser, const struct image_quality *quality,
			   const struct profile_image *image)
{
	const char *path = profile_string(adviser->profile, image->path);

	if (streq(path, KERNEL_IMAGE_PATH))
		advise_on_kernel_cuts(adviser, quality->deepest_cut);
	else if (streq(path, JIT_IMAGE_PATH))
		advise_on_runtime(adviser, RUNTIME_CUTS_STACKS);
	else if (image_path_is_language(path))
		advise_on_runtime(adviser, RUNTIME_CUTS_OWN_STACKS);
	else if (is_go(adviser, image))
		advise(adviser,
		       "Stacks end in %s, where Go switches stacks. Sampling live on x86-64, profd crosses from C to "
		       "Go after a process's first few samples. Otherwise all the C code in between must keep frame "
		       "pointers: CGO_CFLAGS='-O2 -fno-omit-frame-pointer'.",
		       path);
	else
		advise(adviser,
		       "Stacks end in %s. They are deeper than the copy of the stack, meet code that does not tell "
		       "its caller, or go on in another stack. A language with stacks of its own, such as Haskell, "
		       "Erlang or OCaml 5, has its callers there, which profd does not read.",
		       path);
}

/* Whether it is the image that calls a language's functions, in any stack. */
static bool is_interpreter(const struct adviser *adviser, const struct profile_image *image)
{
	const struct profile *profile = adviser->profile;

	VEC_FOREACH(stack, &profile->stacks) {
		bool is_in_language = false;

		/* The outermost of them is called by the interpreter, whose other frames are folded away. */
		for (uint32_t level = stack->depth; level > 1 && !is_in_language; level--) {
			const struct profile_function *caller =
				&profile->functions.items[profile_function_at(profile, stack, level - 1)];
			const struct profile_function *callee =
				&profile->functions.items[profile_function_at(profile, stack, level - 2)];

			is_in_language = image_path_is_language(function_image_path(profile, callee));
			if (is_in_language && caller->image == image - profile->images.items)
				return true;
		}
	}
	return false;
}

static void advise_on_image(struct adviser *adviser, const struct image_quality *quality)
{
	const struct profile_image *image = &adviser->profile->images.items[quality->image];
	const char *path = profile_string(adviser->profile, image->path);
	uint64_t samples = adviser->quality->totals.samples;

	if (quality->samples * RESOLUTION < samples)
		return;
	if (image->unread) {
		advise(adviser,
		       "%s could not be read, so its code has no names or callers. It was gone, changed or out of "
		       "reach by the time that it was sampled; profd's log may say more.",
		       path);
		return;
	}
	/* The names of an interpreter's own C functions would not help with what it runs. */
	if (is_interpreter(adviser, image)) {
		if (quality->cut_samples * RESOLUTION >= samples)
			advise_on_cuts(adviser, quality, image);
		return;
	}
	if (quality->unnamed_frames * RESOLUTION >= samples)
		advise_on_names(adviser, quality, image);
	else if (!quality->has_lines && *path == '/' && quality->self_samples * LINES_RESOLUTION >= samples)
		advise_debug_file(adviser, image, "lines and inlined frames");
	if (quality->cut_samples * RESOLUTION >= samples)
		advise_on_cuts(adviser, quality, image);
}

void print_advice(const struct profile *profile, const struct quality *quality, struct daemon_facts facts, FILE *out)
{
	struct adviser adviser = {
		.profile = profile,
		.quality = quality,
		.task = &profile->tasks.items[quality->task],
		.facts = facts,
		.out = out,
	};
	bool has_generated_code = false;

	VEC_FOREACH(image, &quality->images) {
		const char *path = image_quality_path(profile, image);

		has_generated_code |= streq(path, JIT_IMAGE_PATH);
		adviser.has_language_frames |= image_path_is_language(path);
	}
	if (!has_generated_code && !adviser.has_language_frames)
		advise_on_runtime(&adviser, RUNTIME_HIDES_FUNCTIONS);
	VEC_FOREACH(image, &quality->images)
		if (image->image != PROFILE_NO_IMAGE)
			advise_on_image(&adviser, image);
	if (quality->totals.inferred_samples * RESOLUTION >= quality->totals.samples)
		advise(&adviser, "Some stacks were stored with outer frames that are [inferred], and can be wrong. Ask "
				 "about a later period: new samples have none.");
	if (adviser.n_given == 0)
		fputs("Nothing would improve it much.\n", out);
}
