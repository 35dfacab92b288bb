/* A precise sample has the event's address, and the stack of an interrupt that came some instructions later. If the
 * event's function is still on that stack, its callers are the event's. If it has returned meanwhile, nothing tells who
 * they were. Only names say where a function begins, so such a sample waits for those of its innermost frames. */

#include "daemon/unwind/walk.h"

/* The event's own frame, and the calls that may have been made within the skid. */
#define SKID_FRAMES_MAX 4

static void wait_for_name(struct walk *walk, struct frame frame)
{
	if (walk->request->can_wait && catalog_await_name(walk->request->catalog, frame))
		walk->must_wait = true;
}

static bool is_same_function(struct frame a, struct frame b)
{
	const struct site *one, *other;

	if (!a.image || a.image != b.image)
		return false;
	one = frame_site(a);
	other = frame_site(b);
	if (one->name != 0 || other->name != 0)
		return one->name == other->name;
	/* A stripped file's unwind tables still say where its functions begin. */
	return a.image->kind == IMAGE_ELF && one->address - one->distance == other->address - other->distance;
}

static void replace_innermost(struct stack *stack, size_t n_removed, const struct frame *added, size_t n_added)
{
	size_t n_kept = MIN(stack->depth - n_removed, STACK_DEPTH_MAX - n_added);

	assert(n_removed <= stack->depth);
	stack->is_truncated |= n_kept < stack->depth - n_removed;
	memmove(stack->frames + n_added, stack->frames + n_removed, n_kept * sizeof(*added));
	memcpy(stack->frames, added, n_added * sizeof(*added));
	stack->depth = n_added + n_kept;
}

void walk_undo_skid(struct walk *walk, size_t n_kernel_frames)
{
	const struct record *record = walk->request->record;
	const struct sample *sample = &record->sample;
	struct stack *stack = walk->stack;
	struct frame leaf;

	if (sample->precise_in_kernel)
		leaf = catalog_kernel_frame(walk->request->catalog, sample->precise_ip, record->time_ns);
	else
		leaf = walk_locate(walk, sample->precise_ip);

	for (size_t i = 0; i < MIN(stack->depth, SKID_FRAMES_MAX); i++) {
		if (!leaf.image || stack->frames[i].image != leaf.image)
			continue;
		wait_for_name(walk, leaf);
		wait_for_name(walk, stack->frames[i]);
		if (walk->must_wait)
			return;
		if (is_same_function(leaf, stack->frames[i])) {
			replace_innermost(stack, i + 1, &leaf, 1);
			return;
		}
	}

	/* While a thread stays in the kernel, its user frames do not change. */
	if (n_kernel_frames > 0 && n_kernel_frames < stack->depth) {
		replace_innermost(stack, n_kernel_frames, (struct frame[]){ leaf, { .site = MARK_UNKNOWN } }, 2);
		return;
	}
	replace_innermost(stack, stack->depth, &leaf, 1);
	stack->has_user_frames = !sample->precise_in_kernel;
	stack->is_truncated = true;
}
