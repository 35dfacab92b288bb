#include "daemon/import/importer.h"

#include "common/cgroup-path.h"
#include "common/parse.h"

#define TOTAL_MAX (UINT64_C(1) << 62)

/* A block's row has 32 bits for them. Its weight is not affected. */
#define SAMPLES_MAX INT32_MAX

/* A profile without a date begins here, which leaves room for its first step. */
#define UNDATED_AT (UINT64_C(1000000000) * NS_PER_S)
#define DURATION_MAX_NS (UINT64_C(100000000) * NS_PER_S)

void importer_done(struct importer *importer)
{
	slice_writer_done(&importer->writer);
	VEC_FOREACH(image, &importer->images)
		image_unref(*image);
	image_vec_done(&importer->images);
	digest_hash_done(&importer->image_ids);
	digest_hash_done(&importer->site_ids);
	imported_count_hash_done(&importer->counts);
}

static enum image_kind kind_of(const char *path)
{
	if (streq(path, KERNEL_IMAGE_PATH))
		return IMAGE_KERNEL;
	if (streq(path, JIT_IMAGE_PATH))
		return IMAGE_JIT;
	return image_path_is_language(path) ? IMAGE_LANGUAGE : IMAGE_ELF;
}

static struct build_id parse_build_id(const char *text)
{
	struct build_id id = {};

	if (text[strspn(text, "0123456789abcdefABCDEF")] != '\0')
		return id;
	for (; id.size < BUILD_ID_MAX && text[0] && text[1]; text += 2)
		id.bytes[id.size++] = (uint8_t)strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16);
	return id;
}

/* NULL without memory. */
static struct image *ensure_image(struct importer *importer, const char *path, const char *build_id)
{
	struct digest digest = digest_extend(digest_of(path, strlen(path)), build_id, strlen(build_id));
	uint32_t *id = digest_hash_ensure(&importer->image_ids, digest);
	struct image *image;

	if (!id || image_vec_reserve(&importer->images, 1) < 0)
		return NULL;
	if (*id != 0)
		return importer->images.items[*id - 1];
	image = image_new(kind_of(path), path);
	if (!image)
		return NULL;
	image->clues.build_id = parse_build_id(build_id);
	image_vec_push(&importer->images, image);
	*id = (uint32_t)importer->images.n;
	return image;
}

/* profd calls code without a name by its image, as in libfoo.so+0x1a20. Gives the start of that function. */
static bool is_unnamed(const struct image *image, const char *name, uint64_t *ret_start)
{
	const char *rest = startswith(name, path_name(image->path));

	if (rest && !*rest)
		return image->kind == IMAGE_KERNEL || image->kind == IMAGE_LANGUAGE;
	return rest && startswith(rest, "+0x") && parse_u64(rest + 1, ret_start) == 0;
}

static int describe_site(struct image *image, const struct imported_code *code, struct site *ret)
{
	struct site site = { .address = code->address };
	uint64_t start = code->address;

	if (code->n_lines > 0 && !is_unnamed(image, code->lines[0].function, &start)) {
		site.name = image_add_text(image, code->lines[0].function);
		if (site.name == 0 && *code->lines[0].function)
			return -E2BIG;
	}
	if (site.address < start || site.address - start > UINT32_MAX)
		site.address = start;
	site.distance = (uint32_t)(site.address - start);

	for (size_t i = 0; i < code->n_lines && (code->n_lines > 1 || *code->lines[0].file); i++) {
		const struct imported_line *line = &code->lines[i];
		struct place place = { image_add_text(image, line->function), image_add_text(image, line->file),
				       line->line, site.place };

		site.place = image_add_place(image, place);
		if (site.place == 0 || (place.function == 0 && *line->function))
			return -E2BIG;
	}
	*ret = site;
	return 0;
}

static bool find_mark(const struct imported_code *code, struct frame *ret)
{
	static const char *const names[] = {
		[MARK_UNKNOWN] = UNKNOWN_NAME,
		[MARK_TRUNCATED] = TRUNCATED_NAME,
		[MARK_INFERRED] = INFERRED_NAME,
	};

	ARRAY_FOREACH(name, names)
		if (code->n_lines == 1 && streq(code->lines[0].function, *name)) {
			*ret = (struct frame){ NULL, (uint32_t)(name - names) };
			return true;
		}
	return false;
}

int importer_add_frame(struct importer *importer, const struct imported_code *code, struct frame *ret)
{
	struct image *image;
	struct site site;
	uint32_t *id;
	int r;

	if (find_mark(code, ret))
		return 0;
	image = ensure_image(importer, code->path, code->build_id);
	if (!image)
		return -ENOMEM;
	r = describe_site(image, code, &site);
	if (r < 0)
		return r;
	id = digest_hash_ensure(&importer->site_ids,
				digest_of((uint64_t[]){ (uintptr_t)image, site.address, site.distance,
							pair_key(site.name, site.place) },
					  4 * sizeof(uint64_t)));
	if (!id)
		return -ENOMEM;
	if (*id == 0) {
		if (image->sites.n == SITES_MAX)
			return -E2BIG;
		if (image_add_site(image, site) < 0)
			return -ENOMEM;
		*id = (uint32_t)image->sites.n;
	}
	*ret = (struct frame){ image, *id - 1 };
	return 0;
}

int importer_add_call(struct importer *importer, uint32_t *stack, struct frame frame)
{
	/* Only as the outermost frame are the other two marks what they seem to be. */
	if (!frame.image && *stack != 0)
		frame.site = MARK_UNKNOWN;
	*stack = code_writer_add(&importer->writer.code, *stack, frame);
	if (*stack == 0)
		return -ENOMEM;
	return importer->writer.code.stacks.nodes.n > IMPORTED_CALLS_MAX ? -E2BIG : 0;
}

/* A path from which a query reads that unit and that container. */
static int make_up_cgroup(const struct imported_task *task, char **ret)
{
	if (asprintf(ret, "/%s", task->unit) < 0)
		return -ENOMEM;
	if (!*task->container || *cgroup_path_container(*ret).text)
		return 0;
	free(TAKE_PTR(*ret));
	return asprintf(ret, "/lxc.payload.%s/%s", task->container, path_name(task->unit)) < 0 ? -ENOMEM : 0;
}

int importer_add_task(struct importer *importer, const struct imported_task *task, struct imported_key *key)
{
	struct identity identity = { .pid = task->pid, .uid = UID_UNKNOWN };
	struct task added = { .identity = &identity, .pid = task->pid, .tid = task->tid, .uid = UID_UNKNOWN };
	_cleanup_free_ char *path = NULL;
	struct written_task written;

	if (make_up_cgroup(task, &path) < 0)
		return -ENOMEM;
	added.cgroup = &(struct cgroup){ .path = path };
	STRING_SET(added.process_name, task->process_name);
	STRING_SET(added.thread_name, task->thread_name);
	written = task_writer_add(&importer->writer.tasks, &added, 0);
	key->task = written.task;
	key->program = written.program;
	return written.task == 0 ? -ENOMEM : 0;
}

int importer_count(struct importer *importer, struct imported_key key, struct imported_count count)
{
	struct imported_count *sum;

	if (count.weight == 0)
		return 0;
	if (count.weight > TOTAL_MAX - importer->total)
		return -ERANGE;
	sum = imported_count_hash_ensure(&importer->counts, key);
	if (!sum)
		return -ENOMEM;
	sum->samples = MIN(sum->samples + MIN(MAX(count.samples, 1), SAMPLES_MAX), SAMPLES_MAX);
	sum->weight += count.weight;
	importer->total += count.weight;
	return importer->counts.n > IMPORTED_STACKS_MAX * importer->head.n_events ? -E2BIG : 0;
}

static struct block_times choose_times(struct slice_head *head)
{
	struct coverage *coverage = &head->coverage;
	struct block_times times = { .begin_at = coverage->begin_wall_ns };

	coverage->has_no_duration = coverage->duration_ns == 0 || coverage->duration_ns > DURATION_MAX_NS;
	head->has_dates = !coverage->has_no_duration && times.begin_at >= UNDATED_AT && times.begin_at < 4 * UNDATED_AT;
	if (!head->has_dates)
		times.begin_at = UNDATED_AT;
	times.end_at = times.begin_at + (coverage->has_no_duration ? NS_PER_S : coverage->duration_ns);
	times.step_s = (uint32_t)howmany(times.end_at - times.begin_at, NS_PER_S);
	return times;
}

int importer_finish(struct importer *importer)
{
	struct slice_block whole = { .run = 1, .events = (uint32_t)((UINT64_C(1) << importer->head.n_events) - 1) };
	_cleanup_(block_writer_done) struct block_writer block = {};
	int r = 0;

	if (importer->counts.n == 0)
		return -ENODATA;
	importer->head.run = whole.run;
	importer->head.is_total = true;
	block_writer_init(&block, choose_times(&importer->head));
	HASH_FOREACH(slot, &importer->counts) {
		struct imported_key key = slot->key;
		struct member_key member = { key.event, key.wait_reason, key.program, .task = key.task };
		struct block_row row = {
			.stack = key.stack,
			.cpu = CPU_UNKNOWN,
			.samples = slot->value.samples,
			.weight = slot->value.weight,
		};

		if (block_writer_add_member(&block, member, &row.member) < 0 || block_writer_add_row(&block, &row) < 0)
			return -ENOMEM;
	}
	r = slice_writer_add_block(&importer->writer, whole, &block);
	if (r == 0)
		r = slice_writer_end_part(&importer->writer, whole.run, "");
	if (r < 0)
		return r;
	return slice_writer_finish(&importer->writer, &importer->head);
}
