/* Finds a Ruby's layout and its threads' contexts. This runs in the reader. */

#include "daemon/runtime/ruby.h"
#include "daemon/runtime/thread-slot.h"

/* The pointer to the VM is not exported. It is in the same source file as one that is, and so within these words. */
#define VM_SEARCH_WORDS 2048

#define WORD sizeof(uint64_t)

/* The classes' new fields are all that 4.0 has moved of these. The offsets are those that its own functions use. */
static struct ruby_layout layout_of_4_0(struct ruby_layout layout)
{
	layout.class_attached = 136;
	layout.class_name = 152;
	return layout;
}

static bool find_layout(uint32_t major, uint32_t minor, struct ruby_layout *ret)
{
	for (const struct ruby_layout *layout = ruby_layouts; layout->major != 0; layout++) {
		if (layout->major == major && layout->minor == minor)
			*ret = *layout;
		else if (layout->major == 3 && layout->minor == 4 && major == 4 && minor == 0)
			*ret = layout_of_4_0(*layout);
		else
			continue;
		return true;
	}
	return false;
}

/* Its main thread points back to it, and that thread's context to the thread. */
static bool is_vm(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t vm)
{
	uint64_t thread = vm > UINT16_MAX && vm % WORD == 0 ? memory_read_word(memory, vm + layout->vm_main_thread) : 0;

	return thread != 0 && memory_read_word(memory, thread + layout->thread_vm) == vm &&
	       memory_read_word(memory, memory_read_word(memory, thread + layout->thread_context) +
						layout->context_thread) == thread;
}

/* The nearest words first. 0 if there is none. */
static uint64_t find_vm(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t near)
{
	for (uint64_t i = 2; i < VM_SEARCH_WORDS; i++) {
		uint64_t vm = memory_read_word(memory, i % 2 == 0 ? near + i / 2 * WORD : near - i / 2 * WORD);

		if (is_vm(memory, layout, vm))
			return vm;
	}
	return 0;
}

/* Learns how a class's name is told from its other variables, from the class of the VM's own object. That this has its
 * known name proves a good part of the layout. */
static bool study_class(const struct process_memory *memory, uint64_t vm, struct ruby_layout *layout)
{
	uint64_t class = memory_read_word(memory, memory_read_word(memory, vm) + WORD),
		 place = class + layout->class_name;
	struct ruby_string name;

	if (layout->class_style == RUBY_CLASS_TABLE) {
		place = memory_read_word(memory, class + layout->class_extension);
		place = memory_read_word(memory, place + layout->extension_table);
		place = memory_read_word(memory, place + layout->table_entries) + 2 * WORD;
		layout->name_key = (uint32_t)memory_read_word(memory, place - WORD);
	} else if (layout->class_style == RUBY_CLASS_SHAPE) {
		place = memory_read_word(memory, class + layout->class_variables);
		layout->shapes = memory_read_word(memory, vm + layout->vm_shapes);
		layout->name_key = ruby_first_key(memory, layout, memory_read_word(memory, class));
	}
	return ruby_read_string(memory, layout, memory_read_word(memory, place), &name) && streq(name.text, "RubyVM");
}

static bool add_thread_reads(const struct process_memory *memory, const struct ruby_layout *layout, uint64_t vm,
			     struct recipe_builder *builder)
{
	uint64_t thread = memory_read_word(memory, vm + layout->vm_main_thread), native = thread;
	struct known_thread known;

	if (layout->thread_native != 0)
		native = memory_read_word(memory, thread + layout->thread_native);
	return thread_from_id(memory, memory_read_word(memory, native + layout->native_id), &known) &&
	       thread_slot_add_reads(memory, known, memory_read_word(memory, thread + layout->thread_context), builder,
				     RUBY_WORD_CONTEXT);
}

int ruby_inspect(const struct process_memory *memory, const struct runtime_symbol *symbols,
		 struct interpreter_facts *ret)
{
	struct recipe_builder builder;
	struct ruby_layout layout;
	uint32_t version[2];
	uint64_t vm;

	if (!memory->read(memory, symbols[RUBY_VERSION].address, version, sizeof(version)))
		return -EIO;
	snprintf(ret->version, sizeof(ret->version), "Ruby %u.%u", (uint8_t)version[0], (uint8_t)version[1]);
#ifndef __x86_64__
	/* The tags have another layout there. */
	return -EPROTONOSUPPORT;
#endif
	if (!find_layout(version[0], version[1], &layout))
		return -EPROTONOSUPPORT;

	recipe_builder_init(&builder);
	vm = find_vm(memory, &layout, symbols[RUBY_THREAD_CLASS].address);
	if (vm == 0 || !study_class(memory, vm, &layout) || !add_thread_reads(memory, &layout, vm, &builder))
		return -EAGAIN;
	ruby_add_reads(&layout, &builder);
	assert(!builder.failed);
	ret->recipe = builder.recipe;
	memcpy(ret->details, &layout, sizeof(layout));
	return 0;
}
