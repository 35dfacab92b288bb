/* The kernel's own code never moves. Modules and BPF programs come and go, and take each other's addresses. */

#include <elf.h>
#include <sys/utsname.h>

#include "common/io.h"
#include "common/profile.h"
#include "daemon/catalog/catalog-private.h"

static struct build_id running_kernel_build_id(void)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct build_id id = {};

	(void)read_file_at(-1, "/sys/kernel/notes", 64 * KIB, &bytes);
	for (struct cursor notes = cursor_over(bytes.items, bytes.n); notes.left > 0;) {
		Elf64_Nhdr header;
		struct cursor name, contents;

		cursor_copy(&notes, &header, sizeof(header));
		name = cursor_take(&notes, roundup((uint64_t)header.n_namesz, 4));
		contents = cursor_take(&notes, roundup((uint64_t)header.n_descsz, 4));
		if (header.n_type == NT_GNU_BUILD_ID && streq(cursor_string(&name), ELF_NOTE_GNU)) {
			id.size = (uint8_t)MIN(header.n_descsz, BUILD_ID_MAX);
			cursor_copy(&contents, id.bytes, id.size);
		}
	}
	return id;
}

bool was_recorded_on_this_kernel(const struct recording_origin *origin)
{
	struct build_id here = running_kernel_build_id();
	struct utsname system;

	if (origin->kernel_build_id.size > 0 && here.size > 0)
		return memcmp(origin->kernel_build_id.bytes, here.bytes, BUILD_ID_MAX) == 0;
	return uname(&system) == 0 && streq(system.release, origin->kernel_release);
}

struct frame catalog_kernel_frame(struct catalog *catalog, uint64_t address, uint64_t time_ns)
{
	if (range_has(catalog->kernel->kernel_core, address))
		return dso_frame(catalog->kernel, address);
	if (code_map_covers(catalog->bpf, address))
		return code_map_frame(catalog->bpf, address, time_ns, address);
	catalog->has_module_frames = true;
	return dso_frame(catalog->kernel, address);
}

static bool is_opening_kernel(const struct catalog *catalog)
{
	HASH_FOREACH(slot, &catalog->opening)
		if (streq(mapping_path(slot->value), KERNEL_IMAGE_PATH))
			return true;
	return false;
}

const struct landmarks *catalog_landmarks(struct catalog *catalog, uint64_t address)
{
	const struct dso_progress *naming = &catalog->kernel->progress[JOB_NAME];

	/* They come with the first names, and are zeroed until then. */
	if (naming->n_answered > 0 || naming->is_stalled)
		return &catalog->kernel->landmarks;
	if (!catalog->kernel->file)
		return is_opening_kernel(catalog) ? NULL : &catalog->kernel->landmarks;
	if (catalog->kernel->image->sites.n == 0 && !dso_frame(catalog->kernel, address).image)
		return &catalog->kernel->landmarks;
	/* Until the kernel's core is known, each of its frames counts as a module's. */
	catalog->has_module_frames = true;
	catalog_request_module_names(catalog);
	return naming->is_stalled ? &catalog->kernel->landmarks : NULL;
}

void catalog_announce_kernel_code(struct catalog *catalog, const struct record *record)
{
	code_map_add(catalog->bpf, &(struct code_load){
					   .range = { record->kernel_code.start, record->kernel_code.end },
					   .name = record->kernel_code.name,
					   .earliest_ns = record->time_ns,
					   .latest_ns = record->time_ns,
				   });
}

void catalog_add_earlier_kernel_code(struct catalog *catalog, struct cursor list)
{
	while (list.left > 0) {
		struct code_load announcement = { .range.start = cursor_u64(&list) };

		announcement.range.end = cursor_u64(&list);
		announcement.name = cursor_string(&list);
		if (!code_map_covers(catalog->bpf, announcement.range.start))
			code_map_add(catalog->bpf, &announcement);
	}
}

/* Sites keep the names that they have. Those that have none yet would get another module's, so they lose their address.
 */
void catalog_forget_modules(struct catalog *catalog)
{
	struct dso *kernel = catalog->kernel;

	if (kernel->kernel_core.end != 0)
		dso_retire_sites_outside(kernel, kernel->kernel_core);
	/* The worker keeps its table under this key. */
	kernel->key.low++;
}
