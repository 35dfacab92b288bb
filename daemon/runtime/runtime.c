#include "daemon/runtime/runtime.h"

#include "common/profile.h"

uint32_t runtime_by_export(const char *symbol)
{
	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		for (const char *const *name = runtime->exports; *name; name++)
			if (streq(*name, symbol))
				return runtime->bit;
	}
	return 0;
}

bool runtimes_truncate_map(uint32_t runtimes)
{
	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if ((runtimes & runtime->bit) && runtime->truncates_map)
			return true;
	}
	return false;
}

bool runtimes_have_fuller_dump(uint32_t runtimes)
{
	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if ((runtimes & runtime->bit) && runtime->has_fuller_dump)
			return true;
	}
	return false;
}

uint32_t runtimes_told_to_keep_frame_pointers(struct cursor arguments, struct cursor environment)
{
	uint32_t told = 0;

	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if (!runtime->is_told_to_keep_frame_pointers)
			continue;
		if (runtime->is_told_to_keep_frame_pointers(arguments, environment))
			told |= runtime->bit;
	}
	return told;
}

enum frame_pointer_habit runtimes_frame_pointer_habit(uint32_t runtimes, uint32_t told_to_keep)
{
	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if (!(runtimes & runtime->bit) || runtime->frame_pointers == FRAME_POINTERS_UNKNOWN)
			continue;
		return (told_to_keep & runtime->bit) ? FRAME_POINTERS_KEPT : runtime->frame_pointers;
	}
	return FRAME_POINTERS_UNKNOWN;
}

const struct runtime *runtimes_find_splicer(uint32_t runtimes)
{
	for (size_t i = 0; runtimes != 0 && runtime_table[i]; i++)
		if ((runtimes & runtime_table[i]->bit) && runtime_table[i]->list_frames)
			return runtime_table[i];
	return NULL;
}

const struct runtime *runtimes_find_interpreter(uint32_t runtimes)
{
	for (size_t i = 0; runtimes != 0 && runtime_table[i]; i++)
		if ((runtimes & runtime_table[i]->bit) && runtime_table[i]->interpreter)
			return runtime_table[i];
	return NULL;
}

bool native_is_system_library(const char *function, const char *path)
{
	static const char *const files[] = { "libc.so",   "libc-",  "libpthread", "ld-musl-",
					     "libstdc++", "libc++", "[vdso]",     NULL };
	/* These are linked into a program. */
	static const char *const functions[] = { "std::",    "void std::", "core::",    "<std::", "<core::",
						 "<alloc::", "__",         "pthread_",  "_start", "runtime.",
						 "runtime/", "syscall.",   "internal/", NULL };

	return starts_with_any(path_name(path), files) || starts_with_any(function, functions);
}
