#include "daemon/query/folding.h"

#include "daemon/runtime/runtime.h"

/* Without the copier, a function that the map lacks is a frame of the interpreter's, or one without a name. */
static bool may_be_function(const struct interpreter_kind *kind, const struct fold_state *state, const char *name)
{
	return state->is_from_map && kind->has_native_frames && (!*name || strstr(name, kind->interpreted_frame));
}

static bool is_own(const struct interpreter_kind *kind, const struct image *image, const char *name)
{
	if (image->kind == IMAGE_JIT && kind->generated_frames)
		return true;
	/* Where functions have native frames, generated code that is none of them is a stub. */
	if (image->kind == IMAGE_JIT)
		return kind->has_native_frames && (!*name || starts_with_any(name, kind->own_names));
	if (image->kind != IMAGE_ELF)
		return false;
	if (!kind->own_names || !*name)
		return true;
	for (const char *const *part = kind->own_names; *part; part++)
		if (strstr(name, *part))
			return true;
	return false;
}

static bool is_language_frame(const struct interpreter_kind *kind, const struct image *image, const char *name)
{
	if (image->kind == IMAGE_JIT)
		return starts_with_any(name, kind->map_prefixes);
	return image->kind == IMAGE_LANGUAGE;
}

static bool is_builtin(const struct interpreter_kind *kind, const struct image *image, const struct site *site)
{
	return image->kind == IMAGE_LANGUAGE && kind->builtin_files && site->place != 0 &&
	       startswith(strtab_get(&image->texts, image->places.items[site->place - 1].file), kind->builtin_files);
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
	if (state->runtime == runtime->bit && is_builtin(runtime->interpreter, image, &image->sites.items[site]))
		return FOLD_ALL;
	if (is_language_frame(runtime->interpreter, image, name)) {
		*state = (struct fold_state){ .runtime = runtime->bit, .is_from_map = image->kind == IMAGE_JIT };
		return FOLD_NOTHING;
	}
	if (state->runtime != runtime->bit || !is_own(runtime->interpreter, image, name) ||
	    may_be_function(runtime->interpreter, state, name))
		return FOLD_NOTHING;
	if (state->is_in_shown_function || !starts_with_any(name, runtime->interpreter->shown_functions))
		return FOLD_ALL;
	state->is_in_shown_function = true;
	return FOLD_INLINED;
}
