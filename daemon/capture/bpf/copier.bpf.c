/* The copier's BPF program, which copier.h describes. It uses none of the kernel's type information.
 * The verifier goes through each global function only once, which is what lets the loops be long. Before Linux 5.12
 * such a function can take only numbers, so each looks the maps up again. */

#include <linux/bpf_perf_event.h>
#include <linux/errno.h>

#include "daemon/capture/bpf/recipe-steps.h"

#define TASK_SEARCHED_WORDS 2048

/* On x86-64. These are words of its struct pt_regs, which lies at the top of the task's kernel stack. */
#define REGISTER_R15 0
#define REGISTER_R14 1
#define REGISTER_FP 4
#define REGISTER_FIRST_ARGUMENT 14
#define REGISTER_SYSTEM_CALL 15
#define REGISTER_PC 16
#define REGISTER_SP 19
#define N_REGISTERS 21

/* A frame pointer is searched for in so many pieces of the stack. */
#define STACK_PIECES 32

/* An end that is further above the stack pointer is another stack's. */
#define STACK_SIZE_MAX (64 * 1024 * 1024)

#define TAKE_SAMPLE 1
#define DROP_SAMPLE 0

const volatile struct copier_settings settings = {};

/* One run of a program on a perf event never interrupts another. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct recipe_scratch));
} profd_scratch SEC(".maps");

/* For each CPU, an event that writes into the ring of the samples. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} profd_outputs SEC(".maps");

static __always_inline long read_user(void *task, void *out, __u32 size, __u64 address)
{
	return bpf_probe_read_user(out, size, (const void *)address);
}

__noinline int mix_digest(__u32 to, __u64 address, __u64 size)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);

	if (scratch)
		digest_bytes(NULL, scratch, to, address, size);
	return 0;
}

static __always_inline long run_digest(void *task, struct recipe_scratch *scratch, __u32 to, __u64 address, __u64 size)
{
	return mix_digest(to, address, size);
}

/* A sample's own registers are the kernel's if it is taken there. */
static __always_inline void read_user_registers(struct recipe_scratch *scratch, const char *task)
{
	const char *stack = NULL;
	__u64 *registers = scratch->digested;

	if (settings.registers_offset == 0)
		return;
	bpf_probe_read_kernel(&stack, 8, task + settings.stack_offset);
	bpf_probe_read_kernel(registers, 8 * N_REGISTERS, stack + settings.registers_offset);
	scratch->words[WORD_USER_FP] = registers[REGISTER_FP];
	scratch->words[WORD_USER_PC] = registers[REGISTER_PC];
	scratch->words[WORD_USER_SP] = registers[REGISTER_SP];
	scratch->words[WORD_USER_R14] = registers[REGISTER_R14];
	scratch->words[WORD_USER_R15] = registers[REGISTER_R15];
}

__noinline int run_first_reads(__u32 index)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	const struct recipe *recipe = recipe_at(index);

	if (!scratch || !recipe)
		return 0;
	for (int i = 0; i < RECIPE_FIRST_READS_MAX && i < recipe->n_first_reads; i++)
		run_read(NULL, scratch, &recipe->first_reads[i]);
	return 0;
}

/* Returns how many words it has kept, from `n_before` on. That is 0 if there is no room, or if the frame's first read
 * has failed. */
__noinline int copy_frame(__u32 index, __u32 n_before)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	const struct recipe *recipe = recipe_at(index);
	__u64 start = OPAQUE(n_before);

	if (!scratch || !recipe || start > KEPT_WORDS_MAX - RECIPE_KEPT_MAX)
		return 0;
	clear_frame_words(scratch);
	if (run_read(NULL, scratch, &recipe->frame_reads[0]) < 0)
		return 0;
	for (int i = 1; i < RECIPE_FRAME_READS_MAX && i < recipe->n_frame_reads; i++)
		run_read(NULL, scratch, &recipe->frame_reads[i]);
	return keep_frame(scratch, recipe, start);
}

__noinline int begins_chain(__u64 address)
{
	return is_chain_of_frames(NULL, address);
}

__noinline int try_frame_pointer(__u64 found, __u64 slot)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);

	if (scratch && may_be_frame_pointer(scratch, found, slot) && begins_chain(found))
		scratch->words[WORD_USER_FP] = found;
	return 0;
}

__noinline int search_piece(__u64 address)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);

	if (!scratch)
		return 0;
	bpf_probe_read_user(scratch->digested, RECIPE_DIGEST_SIZE_MAX, (const void *)address);
	for (__u64 i = 0; i < RECIPE_DIGEST_SIZE_MAX / 8; i++)
		if (scratch->digested[i] - address < FRAME_SIZE_MAX)
			try_frame_pointer(scratch->digested[i], address + 8 * i);
	return 0;
}

/* A function that uses the register for something else has saved it in its frame. A wrong find does no harm, since the
 * daemon matches each frame with the unwinder's. */
__noinline int find_frame_pointer(void)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	__u64 sp, fp;

	if (!scratch)
		return 0;
	sp = scratch->words[WORD_USER_SP];
	fp = scratch->words[WORD_USER_FP];
	if (fp - sp < FRAME_SIZE_MAX && begins_chain(fp))
		return 0;
	scratch->words[WORD_USER_FP] = ~0ULL;
	for (__u64 i = 0; i < STACK_PIECES && sp + i * RECIPE_DIGEST_SIZE_MAX < scratch->words[WORD_USER_FP]; i++)
		search_piece(sp + i * RECIPE_DIGEST_SIZE_MAX);
	if (scratch->words[WORD_USER_FP] == ~0ULL)
		scratch->words[WORD_USER_FP] = 0;
	return 0;
}

/* Returns the number of kept words. */
__noinline int make_copy(__u32 index)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	const struct recipe *recipe = recipe_at(index);
	const char *task = (const char *)bpf_get_current_task();
	__u32 n_words = 0;
	int n_frames = 0;

	if (!scratch || !recipe)
		return 0;
	__builtin_memset(scratch->words, 0, 8 * RECIPE_FRAME_WORDS);
	bpf_probe_read_kernel(&scratch->words[WORD_THREAD_POINTER], 8, task + settings.thread_pointer_offset);
	scratch->words[WORD_FRAME] = recipe->start;
	read_user_registers(scratch, task);
	if (recipe->needs_frame_pointer && scratch->words[WORD_USER_SP] != 0)
		find_frame_pointer();
	run_first_reads(index);
	__builtin_memcpy(scratch->header.words, scratch->words, sizeof(scratch->header.words));

	for (; n_frames < RECIPE_FRAMES_MAX && scratch->words[WORD_FRAME] != 0; n_frames++) {
		int n_kept = copy_frame(index, n_words);

		if (n_kept == 0)
			break;
		n_words += n_kept;
	}
	finish_copy(scratch, recipe, n_frames);
	return (int)n_words;
}

/* As the daemon numbers it. Outside the first namespace, the helper gives 0 for a process in any other. */
static __always_inline __u32 current_pid(void)
{
	struct bpf_pidns_info ids = {};

	if (settings.namespace_inode == 0)
		return bpf_get_current_pid_tgid() >> 32;
	bpf_get_ns_current_pid_tgid(settings.namespace_device, settings.namespace_inode, &ids, sizeof(ids));
	return ids.tgid;
}

__noinline int find_recipe(__u32 pid)
{
	return look_up_recipe(pid);
}

/* Returns the index, or -1. */
__noinline int find_order(__u32 pid)
{
	const struct recipe_book *book = only_value(&profd_recipes);

	for (__u32 i = 0; book && book->n_orders > 0 && i < BOOK_PROBES; i++) {
		__u64 index = OPAQUE(book_slot(pid, i)) % BOOK_ORDERS;

		if (book->orders[index].pid == pid)
			return (int)index;
	}
	return -1;
}

static __always_inline int lies_above(__u64 end, __u64 start)
{
	return end > start && end - start < STACK_SIZE_MAX;
}

/* `told` is what the order's reads have found, or 0. It returns `start` if nothing tells. */
static __always_inline __u64 find_stack_end(const struct recipe_scratch *scratch, const struct stack_order *order,
					    __u64 start, __u64 told)
{
	if (lies_above(told, start))
		return told;
	if (lies_above(order->main_end, start))
		return order->main_end;
	return lies_above(scratch->words[WORD_THREAD_POINTER], start) ? scratch->words[WORD_THREAD_POINTER] : start;
}

__noinline int run_order_read(__u32 index, __u32 read)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	const struct recipe_book *book = only_value(&profd_recipes);

	if (scratch && book)
		run_read(NULL, scratch,
			 &book->orders[OPAQUE(index) % BOOK_ORDERS].reads[OPAQUE(read) % ORDER_READS_MAX]);
	return 0;
}

__noinline int try_switch_slot(__u64 slot)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);

	if (!scratch || slot == 0 || slot - scratch->words[WORD_USER_SP] >= KERNEL_COPY_MIN)
		return 0;
	read_user(NULL, &scratch->words[WORD_OTHER_START], 8, slot);
	scratch->words[WORD_OTHER_END] = 0;
	return 0;
}

/* Leaves the bounds of the two stacks in the words. */
__noinline int measure_stacks(__u32 index)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	const struct recipe_book *book = only_value(&profd_recipes);
	const char *task = (const char *)bpf_get_current_task();
	const struct stack_order *order;
	__u64 *words, sp, other, end;

	if (!scratch || !book)
		return 0;
	order = &book->orders[OPAQUE(index) % BOOK_ORDERS];
	words = scratch->words;
	__builtin_memset(words, 0, 8 * RECIPE_WORDS);
	bpf_probe_read_kernel(&words[WORD_THREAD_POINTER], 8, task + settings.thread_pointer_offset);
	read_user_registers(scratch, task);
	sp = words[WORD_USER_SP];
	for (int i = 0; i < ORDER_READS_MAX && i < order->n_reads; i++)
		run_order_read(index, i);
	for (int i = 0; i < ORDER_SLOTS_MAX; i++)
		try_switch_slot(order->switch_slots[i]);

	/* A goroutine that runs is its thread's other stack too. */
	other = words[WORD_OTHER_START];
	end = find_stack_end(scratch, order, other, words[WORD_OTHER_END]);
	if (other == 0 || book->depth_max == 0 || end == words[WORD_STACK_END])
		end = 0;
	else if (end == other || end > other + OTHER_DEPTH_MAX)
		end = other + OTHER_DEPTH_MAX;
	words[WORD_OTHER_END] = end;

	end = find_stack_end(scratch, order, sp, words[WORD_STACK_END]);
	if (end == sp || end > sp + book->depth_max)
		end = sp + book->depth_max;
	words[WORD_STACK_END] = order->is_deep && sp != 0 ? end : 0;
	return 0;
}

/* Returns how many bytes of the record are to be written, or 0. The kernel's copy ends at a page that was never
 * touched, so all pages after one are needed. */
__noinline int read_piece(__u64 start, __u64 address, __u32 is_of_other)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	__u64 size = STACK_PAGE_SIZE - OPAQUE(address) % STACK_PAGE_SIZE;
	struct stack_piece *piece;
	int is_needed;

	if (!scratch)
		return 0;
	piece = (struct stack_piece *)scratch->kept;
	is_needed = is_of_other || scratch->words[WORD_HAS_MET_HOLE] || address + size - start > KERNEL_COPY_MIN;
	size = OPAQUE(is_needed ? size : 1);
	if (size > STACK_PAGE_SIZE)
		return 0;
	if (bpf_probe_read_user(piece + 1, size, (const void *)address) < 0) {
		scratch->words[WORD_HAS_MET_HOLE] = 1;
		return 0;
	}
	*piece = (struct stack_piece){ STACK_PIECE_MARK, start, address - start, size, is_of_other };
	return is_needed ? (int)(sizeof(*piece) + size) : 0;
}

/* False if the ring is full. */
static __always_inline int write_stack(struct bpf_perf_event_data *event, struct recipe_scratch *scratch, __u64 start,
				       __u64 end, __u32 is_of_other)
{
	const __u64 n_pages = (is_of_other ? OTHER_DEPTH_MAX : ORDER_DEPTH_MAX) / STACK_PAGE_SIZE;
	__u64 address = start;

	scratch->words[WORD_HAS_MET_HOLE] = 0;
	for (__u64 i = 0; i < n_pages && address < end; i++) {
		__u64 size = OPAQUE((__u32)read_piece(start, address, is_of_other));

		if (OPAQUE(size) > 0 && size <= sizeof(struct stack_piece) + STACK_PAGE_SIZE &&
		    bpf_perf_event_output(event, &profd_outputs, BPF_F_CURRENT_CPU, scratch->kept, size) == -ENOSPC)
			return 0;
		address = OPAQUE((address | (STACK_PAGE_SIZE - 1)) + 1);
	}
	return 1;
}

SEC("perf_event")
int profd_copier(struct bpf_perf_event_data *event)
{
	struct recipe_scratch *scratch = only_value(&profd_scratch);
	__u64 size = sizeof(struct copier_record);
	struct bpf_perf_event_value value = {};
	__u32 pid = current_pid();
	int index;

	if (!scratch || pid == 0)
		return TAKE_SAMPLE;
	bpf_perf_prog_read_value(event, &value, sizeof(value));
	scratch->record = (struct copier_record){ .count = value.counter, .period = event->sample_period };

	index = find_order(pid);
	if (index >= 0) {
		const __u64 *words = scratch->words;

		measure_stacks(index);
		if (!write_stack(event, scratch, words[WORD_USER_SP], words[WORD_STACK_END], 0) ||
		    !write_stack(event, scratch, words[WORD_OTHER_START], words[WORD_OTHER_END], 1))
			return DROP_SAMPLE;
	}

	index = find_recipe(pid);
	if (index >= 0)
		size += sizeof(struct copy_header) + 8 * (__u64)(__u32)make_copy(index);
	size = OPAQUE(size);
	if (size > sizeof(*scratch) - __builtin_offsetof(struct recipe_scratch, record))
		return TAKE_SAMPLE;
	/* The ring has counted this record as lost. If the sample were lost too, it would count twice. */
	if (bpf_perf_event_output(event, &profd_outputs, BPF_F_CURRENT_CPU, &scratch->record, size) == -ENOSPC)
		return DROP_SAMPLE;
	return TAKE_SAMPLE;
}

/* The opener runs this once. It returns where the calling task has its thread pointer, or 0. */
SEC("socket")
int find_thread_pointer(struct __sk_buff *unused)
{
	const __u64 *task = (const __u64 *)bpf_get_current_task();

	for (int i = 1; i < TASK_SEARCHED_WORDS; i++) {
		__u64 found = 0;

		bpf_probe_read_kernel(&found, sizeof(found), task + i);
		if (found == settings.own_thread_pointer)
			return 8 * i;
	}
	return 0;
}

/* Whether these are the registers with which the opener has asked the kernel to run a program. */
static __always_inline int are_own_registers(__u64 address)
{
	__u64 found[2] = {};

	bpf_probe_read_kernel(found, sizeof(found), (const __u64 *)address + REGISTER_FIRST_ARGUMENT);
	return (__u32)found[0] == BPF_PROG_TEST_RUN &&
	       found[REGISTER_SYSTEM_CALL - REGISTER_FIRST_ARGUMENT] == settings.own_system_call;
}

/* Returns where the user's registers lie in this kernel stack, or 0. A stack has 16 KiB, or 32 with KASAN. A kernel
 * that can use FRED leaves two words at its top. */
__noinline int find_in_stack(__u64 stack)
{
	if (OPAQUE(stack) % 4096 != 0 || (__s64)OPAQUE(stack) >= 0)
		return 0;
#pragma unroll
	for (int i = 0; i < 4; i++) {
		int offset = (16384 << i / 2) - 16 * (i % 2) - 8 * N_REGISTERS;

		if (are_own_registers(stack + offset))
			return offset;
	}
	return 0;
}

/* The opener runs this once. The low half is that place, and the high half where the task has its stack; or it is 0. */
SEC("socket")
int find_user_registers(struct __sk_buff *unused)
{
	const __u64 *task = (const __u64 *)bpf_get_current_task();

	for (int i = 1; i < TASK_SEARCHED_WORDS; i++) {
		__u64 stack = 0;
		int offset;

		bpf_probe_read_kernel(&stack, sizeof(stack), task + i);
		offset = find_in_stack(stack);
		if (offset != 0)
			return 8 * i << 16 | offset;
	}
	return 0;
}
