#include "daemon/catalog/jobs.h"

#include "common/log.h"
#include "daemon/unwind/rules/cfi.h"

/* A worker may have died of the machine's troubles rather than of the file, so the file gets further chances, ever
 * later. */
#define FIRST_RETRY_NS (30 * NS_PER_S)
#define RETRY_DOUBLINGS_MAX 10

#define YIELD_AFTER_NS (1500 * NS_PER_MS)
#define YIELDS_MAX 5

/* For how long a file is held while its debug file is fetched. */
#define FETCH_HOLD_NS (60 * NS_PER_S)

#define NO_DEVICE UINT64_MAX

/* How likely a file's job is to hold up the others. */
enum suspicion {
	NOT_SUSPECT,
	ON_SLOW_DEVICE,
	HAS_BEEN_SLOW,
};

static void on_fetch_attempt(void *userdata, bool has_fetched)
{
	struct jobs *jobs = userdata;
	struct code_file *file;

	if (has_fetched)
		jobs_look_for_debug_files(jobs, 0);
	if (jobs->fetcher.is_busy)
		return;
	TAILQ_FOREACH(file, &jobs->files->held, by_use)
		file->fetching_until_ns = 0;
}

void jobs_init(struct jobs *jobs, const struct catalog_context *context, struct code_files *files)
{
	*jobs = (struct jobs){ .context = context, .files = files, .slow_device = NO_DEVICE };
	fetcher_init(&jobs->fetcher, context, on_fetch_attempt, jobs);
	ARRAY_FOREACH(queue, jobs->queues)
		TAILQ_INIT(&queue->files);
}

void jobs_done(struct jobs *jobs)
{
	requests_cancel_all(jobs->context->requests, jobs);
	fetcher_done(&jobs->fetcher);
}

static struct code_file *first_in(const struct jobs *jobs, enum job_kind kind)
{
	return TAILQ_FIRST(&jobs->queues[kind].files);
}

static void enqueue(struct jobs *jobs, enum job_kind kind, struct code_file *file)
{
	if (file->is_queued[kind])
		return;
	file->is_queued[kind] = true;
	TAILQ_INSERT_TAIL(&jobs->queues[kind].files, file, in_queue[kind]);
}

static void dequeue(struct jobs *jobs, enum job_kind kind, struct code_file *file)
{
	assert(file->is_queued[kind]);
	file->is_queued[kind] = false;
	if (kind == JOB_LOCATE && jobs->split_file == file)
		jobs->split_file = NULL;
	TAILQ_REMOVE(&jobs->queues[kind].files, file, in_queue[kind]);
}

static void enqueue_if_unanswered(struct jobs *jobs, enum job_kind kind, struct code_file *file)
{
	if (code_file_serves_dso(file) && dso_count_unanswered(file->dso, kind) > 0)
		enqueue(jobs, kind, file);
}

static enum suspicion suspicion_of(const struct jobs *jobs, const struct code_file *file)
{
	if (file->n_yields > 0)
		return HAS_BEEN_SLOW;
	return file->stamp.device == jobs->slow_device ? ON_SLOW_DEVICE : NOT_SUSPECT;
}

/* The queue is not empty. */
static void put_least_suspect_first(struct jobs *jobs, enum job_kind kind)
{
	struct code_file_list *files = &jobs->queues[kind].files;
	struct code_file *best = TAILQ_FIRST(files), *file;

	TAILQ_FOREACH(file, files, in_queue[kind]) {
		if (suspicion_of(jobs, file) < suspicion_of(jobs, best))
			best = file;
		if (suspicion_of(jobs, best) == NOT_SUSPECT)
			break;
	}
	TAILQ_REMOVE(files, best, in_queue[kind]);
	TAILQ_INSERT_HEAD(files, best, in_queue[kind]);
}

/* A job makes way for those that have not been slow, and sooner if it was suspect already. A recording can wait. */
static bool should_yield(void *owner, uint64_t tag, uint64_t delay_ns)
{
	const struct jobs *jobs = owner;
	enum job_kind kind = (enum job_kind)tag;
	const struct code_file *file = first_in(jobs, kind), *other;
	enum suspicion suspicion = delay_ns < YIELD_AFTER_NS ? suspicion_of(jobs, file) : HAS_BEEN_SLOW;

	if (delay_ns == 0 || jobs->context->is_recording)
		return false;
	for (other = TAILQ_NEXT(file, in_queue[kind]); other; other = TAILQ_NEXT(other, in_queue[kind]))
		if (suspicion_of(jobs, other) < suspicion)
			return true;
	return false;
}

static void finish_load(struct jobs *jobs, struct code_file *file, struct cursor answer, int tables_fd)
{
	struct elf_layout layout;
	struct cfi *cfi;

	jobs->has_new_dsos = !jobs->context->is_recording;
	cursor_copy(&answer, &layout, sizeof(layout));
	if (answer.failed) {
		code_file_set_dso(file, code_files_intern_unread(jobs->files, file->path));
		return;
	}
	code_file_set_dso(file, code_files_intern(jobs->files, file, &layout));
	if (file->dso && !file->dso->cfi && tables_fd >= 0 && cfi_new(tables_fd, &cfi) == 0)
		dso_set_cfi(file->dso, cfi);
}

static void finish_rules(struct jobs *jobs, struct code_file *file, size_t n_addresses, struct cursor answer)
{
	if (n_addresses == 0)
		return;
	dso_take_rules(file->dso, answer);
	if (file->dso->wanted_rules.n > 0)
		enqueue(jobs, JOB_LOAD, file);
	if (file->dso->progress[JOB_LOAD].is_stalled && file->retry_ns == 0)
		file->retry_ns = jobs->context->tick_ns + FIRST_RETRY_NS;
}

static void fetch(struct jobs *jobs, struct code_file *file, const struct build_id *id)
{
	if (fetcher_ask(&jobs->fetcher, id))
		file->fetching_until_ns = jobs->context->tick_ns + FETCH_HOLD_NS;
}

/* Sites beyond the end of the answer get no name. */
static void finish_names(struct jobs *jobs, struct code_file *file, size_t n_sites, struct cursor answer)
{
	struct dso *dso = file->dso;
	bool has_answer = dso_take_names(dso, n_sites, answer);

	/* That was asked for while this job was under way. */
	if (file->wants_search)
		enqueue(jobs, JOB_NAME, file);
	if (!has_answer)
		return;
	if (!dso->image->has_dwarf)
		fetch(jobs, file, &dso->layout.clues.build_id);
	if (n_sites == SITES_PER_JOB || dso->progress[JOB_NAME].n_answered == 0)
		enqueue_if_unanswered(jobs, JOB_NAME, file);
	enqueue_if_unanswered(jobs, JOB_LOCATE, file);
}

/* Ends the job of the queue's first file. The answer is empty if it has failed. */
static void finish(struct jobs *jobs, enum job_kind kind, struct cursor answer, int fd)
{
	struct code_file *file = first_in(jobs, kind);
	size_t n_sites = jobs->queues[kind].n_sites;

	dequeue(jobs, kind, file);
	if (answer.left > 0) {
		file->n_yields = 0;
		if (file->stamp.device == jobs->slow_device)
			jobs->slow_device = NO_DEVICE;
	}
	if (kind == JOB_LOAD && file->state == FILE_LOADING) {
		finish_load(jobs, file, answer, fd);
	} else if (kind == JOB_LOAD) {
		finish_rules(jobs, file, n_sites, answer);
	} else if (kind == JOB_NAME) {
		finish_names(jobs, file, n_sites, answer);
	} else {
		dso_take_places(file->dso, n_sites, answer);
		enqueue_if_unanswered(jobs, JOB_LOCATE, file);
	}
}

static void finish_without_answer(struct jobs *jobs, enum job_kind kind)
{
	finish(jobs, kind, (struct cursor){}, -1);
}

/* The job's sites stay unanswered, for a later attempt. */
static void stall(struct jobs *jobs, enum job_kind kind)
{
	dso_set_stalled(first_in(jobs, kind)->dso, kind, true);
	jobs->queues[kind].n_sites = 0;
}

static const char *word_loss(const struct code_file *file, enum job_kind kind)
{
	if (kind == JOB_LOCATE)
		return "has no lines or inlined frames";
	return kind == JOB_LOAD && file->state != FILE_LOADING ? "may lack its callers" : "is unnamed";
}

/* `fate` completes "The symbol worker ...". */
static void lose_job(struct jobs *jobs, enum job_kind kind, const char *fate)
{
	struct code_file *file = first_in(jobs, kind);

	if (file->n_lost_jobs == 0)
		log_warning(
			"The symbol worker %s while reading %s. That file's code %s until a later attempt succeeds.",
			fate, file->path, word_loss(file, kind));
	file->retry_ns = jobs->context->tick_ns + (FIRST_RETRY_NS << MIN(file->n_lost_jobs, RETRY_DOUBLINGS_MAX));
	file->n_lost_jobs++;
	if (kind != JOB_LOAD)
		stall(jobs, kind);
	finish_without_answer(jobs, kind);
}

static void take_yield(struct jobs *jobs, enum job_kind kind)
{
	struct code_file *file = first_in(jobs, kind);

	jobs->slow_device = file->stamp.device;
	file->n_yields++;
	if (file->n_yields % YIELDS_MAX == 0) {
		lose_job(jobs, kind, "ran out of time");
		return;
	}
	dequeue(jobs, kind, file);
	enqueue(jobs, kind, file);
}

/* For an error that the worker has found in the file. */
static void take_error(struct jobs *jobs, enum job_kind kind, int error)
{
	struct code_file *file = first_in(jobs, kind);

	if (error == -ENOMEM) {
		lose_job(jobs, kind, "reached its memory limit");
		return;
	}
	if (error == -EMEDIUMTYPE && kind == JOB_LOAD) {
		file->is_managed = true;
	} else if (error == -EPERM && kind == JOB_NAME && file->source == FILE_KALLSYMS) {
		log_warning(KALLSYMS_HIDDEN_MESSAGE);
		stall(jobs, kind);
	} else if (error == -ENOENT && kind == JOB_LOCATE) {
		if (!file->dso->has_lacked_dwarf)
			log_info("%s has no lines or inlined frames while its debug file, or the one that dwz made for "
				 "it, is missing.",
				 file->path);
		file->dso->has_lacked_dwarf = true;
		stall(jobs, kind);
		fetch(jobs, file, &file->dso->shared_clues.build_id);
	} else if (kind == JOB_LOCATE) {
		/* Reading it again for every new address would fail again. */
		log_info("%s has no lines or inlined frames: its DWARF is damaged, or has changed.", file->path);
		dso_give_up_dwarf(file->dso);
	}
	finish_without_answer(jobs, kind);
}

static void take_answer(struct jobs *jobs, enum job_kind kind, struct cursor answer, int fd)
{
	struct dso *dso = first_in(jobs, kind)->dso;
	struct job_reply reply;

	cursor_copy(&answer, &reply, sizeof(reply));
	if (kind != JOB_LOAD) {
		bool had_table = dso->progress[kind].has_table;

		if (reply.has_local_debug_files)
			dso->has_local_names = true;
		if (kind == JOB_LOCATE && reply.error == -EINPROGRESS && jobs->split_file != first_in(jobs, kind)) {
			cursor_copy(&answer, &jobs->split_clues, sizeof(jobs->split_clues));
			jobs->split_file = first_in(jobs, kind);
			return;
		}
		dso->progress[kind].has_table = reply.error == 0 || reply.error == -ENODATA;
		/* The worker has dropped the table, or must read code, so the job goes again, with the files. */
		if (had_table && reply.error == -EAGAIN)
			return;
	}
	if (reply.error < 0)
		take_error(jobs, kind, reply.error);
	else
		finish(jobs, kind, answer, fd);
}

static void keep_busy(struct jobs *jobs);

static void on_reply(void *owner, struct reply *reply)
{
	struct jobs *jobs = owner;
	enum job_kind kind = (enum job_kind)reply->tag;

	assert(jobs->queues[kind].is_busy);
	jobs->queues[kind].is_busy = false;
	if (reply->error == -ECANCELED)
		take_yield(jobs, kind);
	else if (reply->error < 0)
		lose_job(jobs, kind, reply->fate);
	else
		take_answer(jobs, kind, reply->body, reply->fd);
	keep_busy(jobs);
}

/* Adds what a job about the next sites needs. -ENODATA if there is nothing to ask. */
static int prepare_naming(const struct jobs *jobs, struct code_file *file, struct job *job, struct u64_vec *addresses)
{
	const struct dso *dso = file->dso;
	const struct dso_progress *progress = &dso->progress[job->kind];
	size_t n_sites = MIN(dso_count_unanswered(dso, job->kind), SITES_PER_JOB);
	bool is_search = job->kind == JOB_NAME && file->wants_search;

	if (is_search)
		file->wants_search = false;
	/* A job for names without any addresses asks whether a debug file has turned up. */
	if (progress->is_stalled || (n_sites == 0 && job->kind != JOB_NAME))
		return -ENODATA;

	job->image_key = dso->key;
	job->is_for_several_devices = dso->is_on_several_devices;
	job->is_without_files = progress->has_table && !is_search;
	job->clues = dso->layout.clues;
	job->shared_clues = dso->shared_clues;
	if (job->kind == JOB_LOCATE && jobs->split_file == file) {
		job->split_clues = jobs->split_clues;
		job->is_without_files = false;
		n_sites = MIN(n_sites, MAX(jobs->split_clues.n_addresses, 1));
	} else {
		job->may_ask_for_split_files = true;
	}
	if (u64_vec_reserve(addresses, n_sites) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < n_sites; i++)
		u64_vec_push(addresses, dso->image->sites.items[progress->n_answered + i].address);
	return 0;
}

static int prepare_rules(const struct dso *dso, struct job *job, struct u64_vec *addresses)
{
	if (dso->wanted_rules.n == 0)
		return -ENODATA;
	job->image_key = dso->key;
	return u64_vec_append(addresses, dso->wanted_rules.items, dso->wanted_rules.n);
}

/* For the queue's first file. */
static int start_job(struct jobs *jobs, enum job_kind kind)
{
	const struct catalog_context *context = jobs->context;
	struct code_file *file = first_in(jobs, kind);
	_cleanup_(u64_vec_done) struct u64_vec addresses = {};
	struct job job = {
		.kind = kind,
		.source = file->source,
		.is_for_recording = context->is_recording,
		.may_use_fetched = jobs->fetcher.has_servers,
		.stamp = file->stamp,
		.content_seed = hash_seed,
		.kernel_text = context->origin.kernel_text,
	};
	struct request request = {
		.type = MESSAGE_JOB,
		.head = &job,
		.head_size = sizeof(job),
		.on_reply = on_reply,
		.should_yield = should_yield,
		.owner = jobs,
		.tag = kind,
	};
	int r = 0;

	jobs->queues[kind].n_sites = 0;
	if (kind != JOB_LOAD)
		r = prepare_naming(jobs, file, &job, &addresses);
	else if (file->state != FILE_LOADING)
		r = prepare_rules(file->dso, &job, &addresses);
	if (r < 0)
		return r;
	request.tail = addresses.items;
	request.tail_size = addresses.n * sizeof(*addresses.items);
	r = requests_send(context->requests, &request, NULL);
	if (r < 0)
		return r;
	jobs->queues[kind].is_busy = true;
	jobs->queues[kind].n_sites = addresses.n;
	return 0;
}

static void keep_busy(struct jobs *jobs)
{
	if (jobs->context->is_frozen)
		return;
	for (enum job_kind kind = 0; kind < N_JOB_KINDS; kind++) {
		while (!jobs->queues[kind].is_busy && first_in(jobs, kind)) {
			int r;

			put_least_suspect_first(jobs, kind);
			r = start_job(jobs, kind);
			if (r == -ENODATA)
				finish_without_answer(jobs, kind);
			else if (r < 0)
				lose_job(jobs, kind, "could not be reached for lack of memory");
		}
	}
}

void jobs_load(struct jobs *jobs, struct code_file *file)
{
	assert(file->state == FILE_UNREAD && file->n_holds > 0);
	file->state = FILE_LOADING;
	enqueue(jobs, JOB_LOAD, file);
	keep_busy(jobs);
}

bool jobs_request_rule(struct jobs *jobs, struct dso *dso, uint64_t address)
{
	if (jobs->context->is_frozen || !dso_want_rule(dso, address))
		return false;
	enqueue(jobs, JOB_LOAD, dso->file);
	keep_busy(jobs);
	return jobs_are_busy(jobs, JOB_LOAD);
}

void jobs_request_names(struct jobs *jobs)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &jobs->files->held, by_use) {
		enqueue_if_unanswered(jobs, JOB_NAME, file);
		enqueue_if_unanswered(jobs, JOB_LOCATE, file);
	}
	keep_busy(jobs);
}

void jobs_request_names_of(struct jobs *jobs, struct code_file *file)
{
	enqueue_if_unanswered(jobs, JOB_NAME, file);
	keep_busy(jobs);
}

void jobs_request_first_names(struct jobs *jobs)
{
	struct code_file *file;

	if (!jobs->has_new_dsos)
		return;
	jobs->has_new_dsos = false;
	TAILQ_FOREACH(file, &jobs->files->held, by_use)
		if (file->dso && file->dso->image->kind == IMAGE_ELF && file->dso->progress[JOB_NAME].n_answered == 0)
			enqueue_if_unanswered(jobs, JOB_NAME, file);
	keep_busy(jobs);
}

void jobs_look_for_debug_files(struct jobs *jobs, uint64_t used_since_ns)
{
	struct code_file *file;

	TAILQ_FOREACH(file, &jobs->files->held, by_use) {
		struct dso *dso = file->dso;

		if (!code_file_serves_dso(file) || dso->image->kind != IMAGE_ELF)
			continue;
		if (file->retry_ns != 0 || file->used_ns < used_since_ns)
			continue;
		dso_set_stalled(dso, JOB_LOCATE, false);
		file->wants_search = !dso->image->has_dwarf && dso->progress[JOB_NAME].n_answered > 0;
		if (file->wants_search)
			enqueue(jobs, JOB_NAME, file);
	}
	jobs_request_names(jobs);
}

size_t jobs_count_unanswered(const struct jobs *jobs)
{
	const struct code_file *file;
	size_t n = 0;

	TAILQ_FOREACH(file, &jobs->files->held, by_use)
		n += code_file_count_unanswered(file);
	return n;
}
