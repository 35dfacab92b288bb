#include "common/strtab.h"

int strtab_add(struct strtab *strtab, const char *string, uint32_t *ret_id)
{
	size_t size = strlen(string) + 1;
	uint32_t *id;

	if (size == 1) {
		*ret_id = 0;
		return 0;
	}
	id = digest_hash_ensure(&strtab->ids, digest_of(string, size));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		size_t offset = strtab->text.n;

		if (offset > UINT32_MAX || byte_vec_append(&strtab->text, string, size) < 0 ||
		    u32_vec_push(&strtab->offsets, (uint32_t)offset) < 0)
			return -ENOMEM;
		*id = (uint32_t)strtab->offsets.n;
	}
	*ret_id = *id;
	return 0;
}

void strtab_done(struct strtab *strtab)
{
	byte_vec_done(&strtab->text);
	u32_vec_done(&strtab->offsets);
	digest_hash_done(&strtab->ids);
}
