#include "daemon/query/folding.h"

#include "daemon/runtime/runtime.h"

static bool is_shown(const struct interpreter_kind *kind, const char *name)
{
	for (const char *const *prefix = kind->shown_functions; *prefix; prefix++)
		if (startswith(name, *prefix))
			return true;
	return false;
}

static bool is_language_frame(const struct interpreter_kind *kind, const struct image *image, const char *name)
{
	if (image->kind == IMAGE_JIT)
		return kind->map_prefix && startswith(name, kind->map_prefix);
	return image->kind == IMAGE_LANGUAGE;
}

enum fold fold_step(struct fold_state *state, const struct image *image, uint32_t site)
{
	const struct runtime *runtime = image ? runtimes_find_interpreter(image->runtimes) : NULL;
	const char *name;

	if (!runtime)
		return FOLD_NOTHING;
	name = strtab_get(&image->texts, image->sites.items[site].name);
	/* A walker gives the runtime's own generated code such names. */
	if (image->kind == IMAGE_LANGUAGE && runtime->interpreter->walker && *name == '[')
		return state->runtime == runtime->bit ? FOLD_ALL : FOLD_NOTHING;
	if (is_language_frame(runtime->interpreter, image, name)) {
		*state = (struct fold_state){ .runtime = runtime->bit };
		return FOLD_NOTHING;
	}
	if (image->kind != IMAGE_ELF || state->runtime != runtime->bit)
		return FOLD_NOTHING;
	if (state->is_in_shown_function || !is_shown(runtime->interpreter, name))
		return FOLD_ALL;
	state->is_in_shown_function = true;
	return FOLD_INLINED;
}
