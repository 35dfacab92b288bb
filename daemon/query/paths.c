#include "daemon/query/paths.h"

static uint32_t intern_path(struct paths *paths, uint32_t caller, uint32_t frame)
{
	uint32_t depth = paths_depth(paths, caller);

	for (uint32_t next = frame + 1; next != 0; next = paths->frames.profile->frames.items[next - 1].inlined_into)
		depth++;
	return stack_tree_intern(&paths->tree, (struct stack_node){ caller, depth, frame });
}

/* Even the depth of a kernel stack says where the kernel was. */
static uint32_t extend_into_hidden_kernel(struct paths *paths, uint32_t caller)
{
	uint32_t frame;

	if (frame_table_hide_kernel(&paths->frames, &frame) < 0)
		return 0;
	if (caller != 0 && stack_tree_node(&paths->tree, caller)->site == frame)
		return caller;
	return intern_path(paths, caller, frame);
}

static uint32_t extend_by_calls(struct paths *paths, uint32_t caller, const struct image *image, uint32_t image_id,
				uint32_t place_id)
{
	struct place place = image->places.items[place_id - 1];
	uint32_t frame = frame_table_add_call(&paths->frames, image_id, place);

	if (place.caller != 0) {
		caller = extend_by_calls(paths, caller, image, image_id, place.caller);
		if (caller == 0)
			return 0;
	}
	return frame == 0 ? 0 : intern_path(paths, caller, frame - 1);
}

/* The site's place if a language's function is inlined there, or 0. */
static uint32_t inlined_call_at(const struct image *image, uint32_t site)
{
	uint32_t place = image && image->kind == IMAGE_LANGUAGE ? image->sites.items[site].place : 0;

	return place != 0 && image->places.items[place - 1].caller != 0 ? place : 0;
}

static uint32_t extend_by_frame(struct paths *paths, uint32_t caller, const struct stack_node *node, enum fold fold)
{
	const struct image *image = segment_image(paths->segment, node->image);
	uint32_t *image_id = &paths->image_ids.items[node->image], frame;

	if (paths->query->viewer.is_restricted && image && image->kind == IMAGE_KERNEL)
		return extend_into_hidden_kernel(paths, caller);
	if (*image_id == 0)
		*image_id = frame_table_add_image(&paths->frames, image);
	if (*image_id != 0 && inlined_call_at(image, node->site) != 0)
		return extend_by_calls(paths, caller, image, *image_id, inlined_call_at(image, node->site));
	if (*image_id == 0 || frame_table_translate(&paths->frames, *image_id, node->site, &frame) < 0)
		return 0;
	while (fold == FOLD_INLINED && paths->frames.profile->frames.items[frame].inlined_into != 0)
		frame = paths->frames.profile->frames.items[frame].inlined_into - 1;
	return intern_path(paths, caller, frame);
}

static uint32_t extend_path(void *userdata, uint32_t caller, const struct stack_node *node)
{
	struct paths *paths = userdata;
	const struct image *image = segment_image(paths->segment, node->image);
	struct fold_state_vec *states = &paths->fold_states;
	struct fold_state state = caller < states->n ? states->items[caller] : (struct fold_state){};
	enum fold fold = FOLD_NOTHING;
	uint32_t path;

	if (!paths->query->filter.is_native)
		fold = fold_step(&state, image, node->site);
	if (fold == FOLD_ALL)
		return caller;
	path = extend_by_frame(paths, caller, node, fold);
	if (path == 0 || state.runtime == 0)
		return path;
	if (fold_state_vec_extend_to(states, path + 1) < 0)
		return 0;
	states->items[path] = state;
	return path;
}

void paths_init(struct paths *paths, struct period *period, struct profile *profile, bool with_addresses)
{
	*paths = (struct paths){
		.query = period->query,
		.late_names.store = &period->store,
		.frames = { .profile = profile, .with_addresses = with_addresses },
	};
	if (period_has_late_names(period))
		paths->frames.late_names = &paths->late_names;
	stack_map_init(&paths->stacks, extend_path, paths);
}

void paths_done(struct paths *paths)
{
	frame_table_done(&paths->frames);
	late_names_done(&paths->late_names);
	stack_tree_done(&paths->tree);
	fold_state_vec_done(&paths->fold_states);
	u32_vec_done(&paths->image_ids);
	stack_map_done(&paths->stacks);
}

void paths_begin_part(struct paths *paths, const struct segment *segment, bool is_stored)
{
	paths->segment = segment;
	paths->has_begun_stacks = false;
	paths->image_ids.n = 0;
	if (is_stored)
		frame_table_forget_images(&paths->frames);
}

int paths_begin_stacks(struct paths *paths)
{
	int r = u32_vec_extend_to(&paths->image_ids, paths->segment->images.n + 1);

	if (r < 0)
		return r;
	r = stack_map_begin(&paths->stacks, &paths->segment->stacks);
	paths->has_begun_stacks = r == 0;
	return r;
}
