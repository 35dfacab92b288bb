/* dso: what the catalog knows of an image that stands for a file or for the kernel. */
#pragma once

#include "daemon/code/image.h"

static inline bool dso_address_of(const struct dso *dso, uint64_t file_offset, uint64_t *ret_address)
{
	return image_address_of(dso->image, file_offset, ret_address);
}

static inline struct site_entry *dso_enter_site(struct dso *dso, uint64_t address)
{
	return image_enter_site(dso->image, address);
}

static inline struct frame dso_frame(struct dso *dso, uint64_t address)
{
	return image_frame(dso->image, address);
}

static inline const struct elf_layout *frame_layout(struct frame frame)
{
	return &frame.image->layout;
}
