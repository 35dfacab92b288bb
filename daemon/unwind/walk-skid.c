#include "daemon/unwind/walk-skid.h"

#include "daemon/machine/process-interpreter.h"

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

void walk_undo_skid(struct walk *walk)
{
	const struct record *record = walk->request->record;
	const struct sample *sample = &record->sample;
	struct stack *stack = walk->stack;
	size_t n_kernel_frames = walk->n_kernel_frames;
	struct frame leaf;

	/* The reader has named the frames by the registers, and is not asked about a second address. */
	if (!sample->in_kernel && process_walks_code_at(walk->request->process, sample->precise_ip) &&
	    stack->frames[0].image && stack->frames[0].image->kind == IMAGE_LANGUAGE)
		return;
	if (sample->precise_in_kernel)
		leaf = kernel_code_frame(&walk->request->catalog->kernel, sample->precise_ip, record->time_ns);
	else
		leaf = walk_locate(walk, sample->precise_ip);
	if (walk->must_wait)
		return;

	for (size_t i = 0; i < MIN(stack->depth, SKID_FRAMES_MAX); i++) {
		if (!leaf.image || stack->frames[i].image != leaf.image)
			continue;
		wait_for_name(walk, leaf);
		wait_for_name(walk, stack->frames[i]);
		if (walk->must_wait)
			return;
		if (is_same_function(leaf, stack->frames[i])) {
			stack_splice(stack, 0, i + 1, &leaf, 1);
			return;
		}
	}

	/* While a thread stays in the kernel, its user frames do not change. */
	if (n_kernel_frames > 0 && n_kernel_frames < stack->depth) {
		stack_splice(stack, 0, n_kernel_frames, (struct frame[]){ leaf, { .site = MARK_UNKNOWN } }, 2);
		return;
	}
	stack_splice(stack, 0, stack->depth, &leaf, 1);
	stack->has_user_frames = !sample->precise_in_kernel;
	stack->is_truncated = true;
}
