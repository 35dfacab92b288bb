#include "daemon/image/plt.h"

#define STUB_SIZE 16

static const char *const section_names[PLTS_MAX] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

DEFINE_HASH(slot_hash, uint64_t, const char *);

static bool take_bytes(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);

	if (code->left < size || memcmp(code->at, bytes, size) != 0)
		return false;
	cursor_take(code, size);
	return true;
}

static bool take_endbr(struct cursor *code)
{
	return take_bytes(code, "\xf3\x0f\x1e\xfa") || take_bytes(code, "\xf3\x0f\x1e\xfb");
}

/* A lazy table begins with a stub that pushes the library's handle for the loader. */
static enum plt_kind kind_of(struct cursor code)
{
	struct cursor second = cursor_slice(code, STUB_SIZE, STUB_SIZE);

	if (!take_bytes(&code, "\xff\x35") && !take_bytes(&code, "\xff\xb3"))
		return PLT_JUMPS;
	return take_endbr(&second) ? PLT_LAZY_IBT : PLT_LAZY;
}

void plt_list(const struct elf_file *file, struct plt out[PLTS_MAX])
{
	for (size_t i = 0; i < PLTS_MAX; i++) {
		struct elf_section section = elf_file_read_section(file, section_names[i]);
		struct cursor code = elf_section_cursor(section);

		out[i] = (struct plt){ { section.address, section.address + code.left }, kind_of(code) };
	}
}

/* The symbol that the loader puts in each slot of the global offset table. */
static int read_slots(const struct elf_file *file, struct slot_hash *slots)
{
	ELF_FOREACH_SECTION(section, file) {
		GElf_Shdr header, symbols_header;
		Elf_Data *relocations, *symbols;
		GElf_Rela relocation;
		GElf_Sym symbol;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !gelf_getshdr(elf_getscn(file->elf, header.sh_link), &symbols_header))
			continue;
		relocations = elf_getdata(section, NULL);
		symbols = elf_getdata(elf_getscn(file->elf, header.sh_link), NULL);
		for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
			uint64_t type = GELF_R_TYPE(relocation.r_info);

			if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
			    gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol) &&
			    slot_hash_put(slots, relocation.r_offset,
					  elf_strptr(file->elf, symbols_header.sh_link, symbol.st_name)) < 0)
				return -ENOMEM;
		}
	}
	return 0;
}

/* An x86-64 stub is: [endbr64] [bnd] jmp *slot(%rip). */
static const char *target_of(struct cursor stub, uint64_t address, const struct slot_hash *slots)
{
	const uint8_t *start = stub.at;
	const char **name;
	int32_t distance;

	take_endbr(&stub);
	take_bytes(&stub, "\xf2");
	if (!take_bytes(&stub, "\xff\x25"))
		return NULL;
	distance = (int32_t)cursor_u32(&stub);
	name = stub.failed ? NULL : slot_hash_get(slots, address + (uint64_t)(stub.at - start) + (uint64_t)distance);
	return name ? *name : NULL;
}

static int add_stubs(struct symtab *symtab, struct elf_section section, const struct slot_hash *slots)
{
	struct cursor code = elf_section_cursor(section), first = code;
	/* Without an endbr, stubs that only jump are packed in half the room, padded by a two-byte no-op. */
	struct cursor padding = cursor_slice(code, 6, 2);
	size_t stub_size = !take_endbr(&first) && take_bytes(&padding, "\x66\x90") ? STUB_SIZE / 2 : STUB_SIZE;
	int r = 0;

	for (uint64_t address = section.address; r == 0 && code.left >= stub_size; address += stub_size) {
		const char *target = target_of(cursor_take(&code, stub_size), address, slots);
		_cleanup_free_ char *name = NULL;

		if (target && asprintf(&name, "%s@plt", target) < 0)
			return -ENOMEM;
		r = symtab_add(symtab, address, stub_size, SYMBOL_LOCAL, name ?: "[plt]");
	}
	return r;
}

int plt_add_symbols(const struct elf_file *file, struct symtab *symtab)
{
	_cleanup_(slot_hash_done) struct slot_hash slots = {};
	int r = file->header.e_machine == EM_X86_64 ? read_slots(file, &slots) : 0;

	ARRAY_FOREACH(name, section_names)
		r = r ?: add_stubs(symtab, elf_file_read_section(file, *name), &slots);
	return r;
}
