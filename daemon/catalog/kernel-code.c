#include "daemon/catalog/kernel-code.h"

#include <elf.h>
#include <sys/utsname.h>

#include "common/io.h"
#include "common/log.h"
#include "common/profile.h"

#define BPF_NAME_BYTES_MAX (32 * MIB)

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

static void on_kallsyms_opened(void *owner, struct reply *reply)
{
	struct kernel_code *kernel = owner;
	struct open_reply opened;

	kernel->is_opening = false;
	cursor_copy(&reply->body, &opened, sizeof(opened));
	if (reply->error < 0 || opened.error < 0)
		return;
	kernel->kallsyms = code_files_hold(kernel->files, FILE_KALLSYMS, &opened.stamp, KERNEL_IMAGE_PATH);
	if (kernel->kallsyms)
		code_file_set_dso(kernel->kallsyms, dso_ref(kernel->dso));
}

static int open_kallsyms(struct kernel_code *kernel)
{
	struct open_request wanted = { .source = FILE_KALLSYMS };
	struct request request = {
		.type = MESSAGE_OPEN_FILE,
		.head = &wanted,
		.head_size = sizeof(wanted),
		.path = KERNEL_IMAGE_PATH,
		.on_reply = on_kallsyms_opened,
		.owner = kernel,
	};
	int r = requests_send(kernel->context->requests, &request, NULL);

	kernel->is_opening = r == 0;
	return r;
}

int kernel_code_init(struct kernel_code *kernel, const struct catalog_context *context, struct code_files *files,
		     struct jobs *jobs)
{
	*kernel = (struct kernel_code){
		.context = context,
		.files = files,
		.jobs = jobs,
		.dso = dso_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH),
		.bpf = code_map_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH),
		.named = image_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH),
	};
	if (!kernel->dso || !kernel->bpf || !kernel->named)
		return -ENOMEM;
	if (context->is_same_kernel)
		return open_kallsyms(kernel);

	if (!context->origin.has_names)
		log_notice("The recording is of another kernel (%s), so kernel and vDSO frames have no names.",
			   context->origin.kernel_release);
	dso_set_stalled(kernel->dso, JOB_NAME, true);
	return 0;
}

void kernel_code_done(struct kernel_code *kernel)
{
	requests_cancel_all(kernel->context->requests, kernel);
	code_map_free(kernel->bpf);
	dso_unref(kernel->dso);
	image_unref(kernel->named);
}

struct frame kernel_code_frame(struct kernel_code *kernel, uint64_t address, uint64_t time_ns)
{
	if (range_has(kernel->dso->kernel_core, address))
		return dso_frame(kernel->dso, address);
	if (code_map_covers(kernel->bpf, address))
		return code_map_frame(kernel->bpf, address, time_ns, address);
	kernel->has_module_frames = true;
	return dso_frame(kernel->dso, address);
}

struct frame kernel_code_frame_named(struct kernel_code *kernel, const char *name)
{
	uint32_t id = image_add_text(kernel->named, name);
	struct frame frame = image_frame(kernel->named, id);

	if (frame.image)
		frame_site(frame)->name = id;
	kernel->named->n_final_sites = kernel->named->sites.n;
	return frame;
}

void kernel_code_request_module_names(struct kernel_code *kernel)
{
	if (kernel->has_module_frames && kernel->kallsyms)
		jobs_request_names_of(kernel->jobs, kernel->kallsyms);
	kernel->has_module_frames = false;
}

const struct landmarks *kernel_code_landmarks(struct kernel_code *kernel, uint64_t address)
{
	struct dso *dso = kernel->dso;
	const struct dso_progress *naming = &dso->progress[JOB_NAME];

	/* They come with the first names, and are zeroed until then. */
	if (naming->n_answered > 0 || naming->is_stalled)
		return &dso->landmarks;
	if (!kernel->kallsyms)
		return kernel->is_opening ? NULL : &dso->landmarks;
	if (dso->image->sites.n == 0 && !dso_frame(dso, address).image)
		return &dso->landmarks;
	jobs_request_names_of(kernel->jobs, kernel->kallsyms);
	return naming->is_stalled ? &dso->landmarks : NULL;
}

void kernel_code_announce(struct kernel_code *kernel, const struct record *record)
{
	struct code_load load = {
		.range = { record->kernel_code.start, record->kernel_code.end },
		.name = record->kernel_code.name,
		.earliest_ns = record->time_ns,
		.latest_ns = record->time_ns,
	};

	code_map_add(kernel->bpf, &load);
}

/* A record that has come meanwhile knows better. */
static void on_programs_listed(void *owner, struct reply *reply)
{
	struct kernel_code *kernel = owner;

	while (reply->body.left > 0) {
		struct code_load load = {};

		load.range.start = cursor_u64(&reply->body);
		load.range.end = cursor_u64(&reply->body);
		load.name = cursor_string(&reply->body);
		if (!code_map_covers(kernel->bpf, load.range.start))
			code_map_add(kernel->bpf, &load);
	}
}

int kernel_code_list_earlier(struct kernel_code *kernel)
{
	struct request request = { .type = MESSAGE_LIST_BPF, .on_reply = on_programs_listed, .owner = kernel };

	return requests_send(kernel->context->requests, &request, NULL);
}

/* Sites keep the names that they have. Those that have none yet would get another module's, so they are retired. */
void kernel_code_forget_modules(struct kernel_code *kernel)
{
	struct dso *dso = kernel->dso;

	if (dso->kernel_core.end != 0)
		dso_retire_sites_outside(dso, dso->kernel_core);
	/* The worker keeps its table under this key. */
	dso->key.low++;
}

void kernel_code_expire(struct kernel_code *kernel)
{
	/* The file gets a fresh dso when that fills up. */
	if (kernel->kallsyms && kernel->kallsyms->dso != kernel->dso) {
		dso_unref(kernel->dso);
		kernel->dso = dso_ref(kernel->kallsyms->dso);
	}

	code_map_expire(kernel->bpf, ns_minus(kernel->context->tick_ns, CODE_MAP_KEEP_NS));
	if (code_map_bytes(kernel->bpf) <= BPF_NAME_BYTES_MAX)
		return;
	(void)code_map_shrink(kernel->bpf, BPF_NAME_BYTES_MAX / 2);
	log_notice("The names of BPF programs have reached the bound of %zu MiB. Some are unnamed from now on.",
		   BPF_NAME_BYTES_MAX / MIB);
}
