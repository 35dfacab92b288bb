#include "client/analysis/quality.h"

void quality_done(struct quality *quality)
{
	image_quality_vec_done(&quality->images);
}

const char *image_quality_path(const struct profile *profile, const struct image_quality *image)
{
	if (image->image == PROFILE_NO_IMAGE)
		return UNKNOWN_NAME;
	return profile_string(profile, profile->images.items[image->image].path);
}

static void count_stack(const struct profile *profile, uint32_t index, struct image_quality_vec *images)
{
	const struct profile_stack *stack = &profile->stacks.items[index];
	struct image_quality *image = NULL;
	uint32_t n_frames = 0;

	for (uint32_t level = 0; level < stack->depth; level++) {
		const struct profile_frame *frame = profile_frame_at(profile, stack, level);
		const struct profile_function *function = &profile->functions.items[frame->function];

		if (function_is_wait(profile, function))
			continue;
		if (image && function_is_mark(profile, function, TRUNCATED_NAME)) {
			image->cut_samples += stack->samples;
			image->deepest_cut = MAX(image->deepest_cut, n_frames);
		}
		if (function_is_mark(profile, function, TRUNCATED_NAME) ||
		    function_is_mark(profile, function, INFERRED_NAME))
			return;
		image = &images->items[MIN(function->image, profile->images.n)];
		image->image = function->image;
		image->has_lines |= frame->line > 0;
		if (level == 0)
			image->self_samples += stack->samples;
		if (image->last_stack != index + 1)
			image->samples += stack->samples;
		image->last_stack = index + 1;
		if (!function->inlined) {
			n_frames++;
			image->frames += stack->samples;
		}
		if (!function->named)
			image->unnamed_frames += stack->samples;
	}
}

static int compare_images(const void *left, const void *right)
{
	const struct image_quality *a = left, *b = right;

	if (b->samples != a->samples)
		return CMP(b->samples, a->samples);
	if (b->self_samples != a->self_samples)
		return CMP(b->self_samples, a->self_samples);
	return CMP(a->image, b->image);
}

int profile_quality(const struct profile *profile, struct quality *out)
{
	_cleanup_(ranking_done) struct ranking programs = {};

	if (profile_rank(profile, BY_PROCESS, &programs) < 0 || programs.n == 0)
		return -ENOMEM;
	out->task = programs.items[0].task;
	out->totals = profile_totals(profile);
	while (out->images.n <= profile->images.n)
		if (image_quality_vec_push(&out->images, (struct image_quality){}) < 0)
			return -ENOMEM;
	for (uint32_t i = 0; i < profile->stacks.n; i++)
		count_stack(profile, i, &out->images);
	image_quality_vec_sort(&out->images, compare_images);
	out->images.n = VEC_PARTITION(image, &out->images, image->samples > 0);
	return 0;
}
