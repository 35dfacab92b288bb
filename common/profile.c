#include "common/profile.h"

#include "common/text.h"

const char *const detail_names[] = { "names", "programs", "threads", "addresses" };

void profile_done(struct profile *profile)
{
	strtab_done(&profile->strings);
	profile_image_vec_done(&profile->images);
	profile_function_vec_done(&profile->functions);
	profile_frame_vec_done(&profile->frames);
	profile_task_vec_done(&profile->tasks);
	profile_stack_vec_done(&profile->stacks);
	u32_vec_done(&profile->stack_frames);
	profile_stack_vec_done(&profile->task_totals);
	time_bucket_vec_done(&profile->buckets);
	profile_count_vec_done(&profile->counts);
	digest_hash_done(&profile->image_ids);
	digest_hash_done(&profile->function_ids);
	digest_hash_done(&profile->task_ids);
	*profile = (struct profile){};
}

int profile_add_string(struct profile *profile, const char *string, uint32_t *ret_id)
{
	_cleanup_free_ char *escaped = text_escaped(string);

	if (!escaped)
		return -ENOMEM;
	return strtab_add(&profile->strings, escaped, ret_id);
}

int profile_push_frame(struct profile *profile, uint32_t frame)
{
	for (uint32_t next = frame + 1; next != 0; next = profile->frames.items[next - 1].inlined_into)
		if (u32_vec_push(&profile->stack_frames, next - 1) < 0)
			return -ENOMEM;
	return 0;
}

const char *function_suffix(const struct profile *profile, const struct profile_function *function)
{
	const char *path;

	if (function->image == PROFILE_NO_IMAGE)
		return "";
	if (function->inlined)
		return "_[i]";
	path = profile_string(profile, profile->images.items[function->image].path);
	if (streq(path, KERNEL_IMAGE_PATH))
		return "_[k]";
	return streq(path, JIT_IMAGE_PATH) || image_path_is_language(path) ? "_[j]" : "";
}

/* Defines profile_add_KIND(). Entries have no padding, so equal ones have equal digests. */
#define DEFINE_ADDER(kind)                                                                                             \
	int profile_add_##kind(struct profile *profile, struct profile_##kind kind, uint32_t *ret_id)                  \
	{                                                                                                              \
		uint32_t *id = digest_hash_ensure(&profile->kind##_ids, digest_of(&kind, sizeof(kind)));               \
		if (!id)                                                                                               \
			return -ENOMEM;                                                                                \
		if (*id == 0) {                                                                                        \
			if (profile_##kind##_vec_push(&profile->kind##s, kind) < 0)                                    \
				return -ENOMEM;                                                                        \
			*id = (uint32_t)profile->kind##s.n;                                                            \
		}                                                                                                      \
		*ret_id = *id - 1;                                                                                     \
		return 0;                                                                                              \
	}                                                                                                              \
	struct profile

DEFINE_ADDER(image);
DEFINE_ADDER(function);
DEFINE_ADDER(task);
