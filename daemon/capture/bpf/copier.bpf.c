/* The copier's BPF program, which copier.h describes. It uses none of the kernel's type information.
 * The verifier goes through each global function only once, which is what lets the loops be long. Before Linux 5.12
 * such a function can take only numbers, so each looks the maps up again. */

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
#include <linux/errno.h>

#include <bpf/bpf_helpers.h>

#include "daemon/capture/bpf/copier.h"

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

/* A frame pointer is searched for in so many pieces of the stack. It is believed if so many frames follow from it. */
#define STACK_PIECES 32
#define CHECKED_FRAMES 4
#define FRAME_SIZE_MAX (256 * 1024)

/* A value for each CPU can have 32 KiB. */
#define KEPT_WORDS_MAX 3900

#define TAKE_SAMPLE 1
#define DROP_SAMPLE 0

struct scratch {
	__u64 words[RECIPE_WORDS + RECIPE_READ_SIZE_MAX / 8];
	__u64 digested[RECIPE_DIGEST_SIZE_MAX / 8 + 1];

	/* From here on it is the record. */
	struct copier_record record;
	struct copy_header header;
	__u64 kept[KEPT_WORDS_MAX];
};

/* The kernel lends the helpers that read memory only to a program whose licence suits its own. */
const char profd_license[] SEC("license") = "Dual MIT/GPL";

const volatile struct copier_settings settings = {};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct recipe_book));
} profd_recipes SEC(".maps");

/* One run of a program on a perf event never interrupts another. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} profd_scratch SEC(".maps");

/* For each CPU, an event that writes into the ring of the samples. */
struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} profd_outputs SEC(".maps");

/* Keeps the compiler from dropping a bound that it can prove, and the verifier cannot. */
#define OPAQUE(value)                                                                                                  \
	({                                                                                                             \
		__u64 opaque_ = (value);                                                                               \
		__asm__ volatile("" : "+r"(opaque_));                                                                  \
		opaque_;                                                                                               \
	})

static __always_inline void *only_value(void *map)
{
	__u32 key = 0;

	return bpf_map_lookup_elem(map, &key);
}

static __always_inline const struct recipe *recipe_at(__u32 index)
{
	const struct recipe_book *book = only_value(&profd_recipes);

	return book ? &book->recipes[OPAQUE(index) % BOOK_RECIPES] : NULL;
}

static __always_inline __u64 *word(struct scratch *scratch, __u8 index)
{
	return &scratch->words[index % RECIPE_WORDS];
}

static __always_inline int holds(struct scratch *scratch, const struct recipe_condition *condition)
{
	__u32 field = (__u32)(*word(scratch, condition->word) >> condition->shift % 64) & condition->mask;

	return (field == condition->value) != condition->is_negated;
}

__noinline int mix_digest(__u32 to, __u64 address, __u64 size)
{
	struct scratch *scratch = only_value(&profd_scratch);
	__u64 digest;

	if (!scratch)
		return 0;
	digest = recipe_digest_step(*word(scratch, to), size);
	if (size > RECIPE_DIGEST_SIZE_MAX) {
		address += size - RECIPE_DIGEST_SIZE_MAX;
		size = RECIPE_DIGEST_SIZE_MAX;
	}
	size = OPAQUE(size);
	if (size > RECIPE_DIGEST_SIZE_MAX)
		return 0;
	scratch->digested[size / 8] = 0;
	bpf_probe_read_user(scratch->digested, size, (const void *)address);
	for (__u64 i = 0; i < RECIPE_DIGEST_SIZE_MAX / 8 && 8 * i < size; i++)
		digest = recipe_digest_step(digest, scratch->digested[i]);
	*word(scratch, to) = digest;
	return 0;
}

/* A sample's own registers are the kernel's if it is taken there. */
static __always_inline void read_user_registers(struct scratch *scratch, const char *task)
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

/* Negative if it has failed. */
static __always_inline long run_read(struct scratch *scratch, const struct recipe_read *read)
{
	__u64 address = *word(scratch, read->from), size = OPAQUE(read->size);

	if (address == 0 || !holds(scratch, &read->when))
		return 0;
	address = (address & ~(__u64)read->tag_mask) + read->offset + 8 * *word(scratch, read->index);
	if (read->digest_unit != 0)
		return mix_digest(read->to, address, recipe_digest_size(read, *word(scratch, read->size)));
	if (size == 0)
		*word(scratch, read->to) = address;
	if (size == 0 || size > RECIPE_READ_SIZE_MAX)
		return 0;
	return bpf_probe_read_user(word(scratch, read->to), size, (const void *)address);
}

__noinline int run_first_reads(__u32 index)
{
	struct scratch *scratch = only_value(&profd_scratch);
	const struct recipe *recipe = recipe_at(index);

	if (!scratch || !recipe)
		return 0;
	for (int i = 0; i < RECIPE_FIRST_READS_MAX && i < recipe->n_first_reads; i++)
		run_read(scratch, &recipe->first_reads[i]);
	return 0;
}

/* Returns how many words it has kept, from `n_before` on. That is 0 if there is no room, or if the frame's first read
 * has failed. */
__noinline int copy_frame(__u32 index, __u32 n_before)
{
	struct scratch *scratch = only_value(&profd_scratch);
	const struct recipe *recipe = recipe_at(index);
	__u64 start = OPAQUE(n_before);
	int n_kept;

	if (!scratch || !recipe || start > KEPT_WORDS_MAX - RECIPE_KEPT_MAX)
		return 0;
	__builtin_memset(&scratch->words[RECIPE_FRAME_WORDS], 0, 8 * (RECIPE_WORDS - RECIPE_FRAME_WORDS));
	if (run_read(scratch, &recipe->frame_reads[0]) < 0)
		return 0;
	for (int i = 1; i < RECIPE_FRAME_READS_MAX && i < recipe->n_frame_reads; i++)
		run_read(scratch, &recipe->frame_reads[i]);
	for (n_kept = 0; n_kept < RECIPE_KEPT_MAX && n_kept < recipe->n_kept; n_kept++)
		scratch->kept[start + n_kept] = *word(scratch, recipe->kept[n_kept]);
	scratch->words[WORD_FRAME] = *word(scratch, recipe->link);
	if (scratch->words[WORD_FRAME] == *word(scratch, recipe->end))
		scratch->words[WORD_FRAME] = 0;
	return n_kept;
}

/* Each frame points to one further up, and has beside that an address that is not on the stack. */
__noinline int begins_chain(__u64 address)
{
	for (int i = 0; i < CHECKED_FRAMES; i++) {
		__u64 frame[2] = {};

		bpf_probe_read_user(frame, sizeof(frame), (const void *)address);
		if (frame[0] - address - sizeof(frame) > FRAME_SIZE_MAX || frame[0] % 8 != 0)
			return 0;
		if (frame[1] < FRAME_SIZE_MAX || frame[1] - address + FRAME_SIZE_MAX < 2 * FRAME_SIZE_MAX)
			return 0;
		address = frame[0];
	}
	return 1;
}

/* Takes the word if it is a lower frame pointer than the best so far. `slot` is where it lies. */
__noinline int try_frame_pointer(__u64 found, __u64 slot)
{
	struct scratch *scratch = only_value(&profd_scratch);

	if (scratch && found - slot < FRAME_SIZE_MAX && found % 8 == 0 && found < scratch->words[WORD_USER_FP] &&
	    begins_chain(found))
		scratch->words[WORD_USER_FP] = found;
	return 0;
}

__noinline int search_piece(__u64 address)
{
	struct scratch *scratch = only_value(&profd_scratch);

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
	struct scratch *scratch = only_value(&profd_scratch);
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
	struct scratch *scratch = only_value(&profd_scratch);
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
	scratch->header.serial = recipe->serial;
	scratch->header.n_frames = n_frames;
	scratch->header.is_cut = scratch->words[WORD_FRAME] != 0;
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

/* Returns the index, or -1. */
__noinline int find_recipe(__u32 pid)
{
	const struct recipe_book *book = only_value(&profd_recipes);

	for (__u32 i = 0; book && i < BOOK_PROBES; i++) {
		__u64 slot = book->slots[OPAQUE(book_slot(pid, i)) % BOOK_SLOTS];

		if ((__u32)slot == pid)
			return (int)(slot >> 32) & (BOOK_RECIPES - 1);
	}
	return -1;
}

SEC("perf_event")
int profd_copier(struct bpf_perf_event_data *event)
{
	struct scratch *scratch = only_value(&profd_scratch);
	__u64 size = sizeof(struct copier_record);
	struct bpf_perf_event_value value = {};
	__u32 pid = current_pid();
	int index;

	if (!scratch || pid == 0)
		return TAKE_SAMPLE;
	bpf_perf_prog_read_value(event, &value, sizeof(value));
	scratch->record = (struct copier_record){ .count = value.counter, .period = event->sample_period };

	index = find_recipe(pid);
	if (index >= 0)
		size += sizeof(struct copy_header) + 8 * (__u64)(__u32)make_copy(index);
	size = OPAQUE(size);
	if (size > sizeof(*scratch) - __builtin_offsetof(struct scratch, record))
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
