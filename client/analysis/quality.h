/* quality: how many of a profile's frames have names, and where its stacks are cut, by image. */
#pragma once

#include "client/analysis/summary.h"

struct image_quality {
	uint32_t image;      /* or PROFILE_NO_IMAGE */
	uint32_t last_stack; /* plus one */
	uint64_t samples, self_samples, cut_samples;
	uint64_t frames, unnamed_frames;
	uint32_t deepest_cut; /* the most frames, without inlined ones, that a stack has which is cut in the image */
	bool has_lines;
};

DEFINE_VEC(image_quality_vec, struct image_quality);

struct quality {
	struct totals totals;
	uint32_t task;                   /* of the program with the most samples */
	struct image_quality_vec images; /* those in the most stacks first */
};

/* `out` starts zeroed. The profile has samples. Lines are known only with DETAIL_ADDRESSES. */
int profile_quality(const struct profile *profile, struct quality *out);
void quality_done(struct quality *quality);

const char *image_quality_path(const struct profile *profile, const struct image_quality *image);
