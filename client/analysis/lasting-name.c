#include "client/analysis/lasting-name.h"

#include <ctype.h>

static const char *image_name(const struct profile *profile, const struct profile_image *image)
{
	return path_name(profile_string(profile, image->path));
}

static bool has_other_build(const struct profile *profile, const char *name, const char *build_id)
{
	VEC_FOREACH(image, &profile->images)
		if (streq(name, image_name(profile, image)) &&
		    !streq(build_id, profile_string(profile, image->build_id)))
			return true;
	return false;
}

/* Without what the compiler adds to a copy of a function, which differs from build to build. */
static size_t plain_length(const char *name)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".part.", ".lto_priv.", " [clone " };
	size_t length = strlen(name) - (endswith(name, ".cold") ? strlen(".cold") : 0);

	ARRAY_FOREACH(suffix, suffixes) {
		const char *found = strstr(name, *suffix);

		if (found && (**suffix != '.' || isdigit((unsigned char)found[strlen(*suffix)])))
			length = MIN(length, (size_t)(found - name));
	}
	return length;
}

char *lasting_name(const struct profile *const compared[2], const struct profile *profile,
		   const struct profile_function *function)
{
	const char *name = profile_string(profile, function->name);

	if (function->image != PROFILE_NO_IMAGE && !function->named) {
		const struct profile_image *image = &profile->images.items[function->image];
		const char *file = image_name(profile, image), *build_id = profile_string(profile, image->build_id);
		char *merged;

		/* An offset into such a file may be other code on the other side. */
		if (streq(file, JIT_IMAGE_PATH) || has_other_build(compared[0], file, build_id) ||
		    has_other_build(compared[1], file, build_id))
			return asprintf(&merged, "%s (unnamed code)", file) < 0 ? NULL : merged;
	}
	return strndup(name, plain_length(name));
}
