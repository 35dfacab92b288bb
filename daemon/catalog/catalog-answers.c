#include "daemon/catalog/catalog-answers.h"

#include "common/profile.h"
#include "daemon/roles/answer-texts.h"

void image_take_names(struct image *image, struct site *sites, size_t n_sites, struct cursor answer)
{
	_cleanup_(u32_vec_done) struct u32_vec texts = {};

	for (struct site *site = sites; site < sites + n_sites; site++) {
		uint32_t distance = cursor_u32(&answer), name = answer_take_text(&texts, &answer, image);

		if (answer.failed)
			return;
		/* A kernel site loses its address when its module may have gone. */
		if ((name || !site->name) && (site->address != 0 || image->kind != IMAGE_KERNEL)) {
			site->name = name;
			site->distance = distance;
		}
	}
}

void image_take_places(struct image *image, struct site *sites, size_t n_sites, struct cursor answer)
{
	_cleanup_(u32_vec_done) struct u32_vec texts = {};

	for (struct site *site = sites; site < sites + n_sites && !answer.failed; site++) {
		uint32_t n_levels = cursor_u32(&answer), id = 0;
		bool is_whole = true;

		answer.failed |= n_levels > INLINE_DEPTH_MAX;
		for (uint32_t level = 0; level < n_levels && !answer.failed; level++) {
			struct place place = { .caller = id, .function = answer_take_text(&texts, &answer, image) };

			place.file = answer_take_text(&texts, &answer, image);
			place.line = cursor_u32(&answer);
			if (level == 0)
				site->name = site->name ?: place.function;
			is_whole = is_whole && (level == 0 || place.function != 0) &&
				   (id = image_add_place(image, place)) != 0;
		}
		if (!answer.failed && id != 0)
			site->place = id;
	}
}
