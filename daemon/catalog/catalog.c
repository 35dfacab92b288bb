#include "daemon/catalog/catalog.h"

int catalog_new(const struct catalog_settings *settings, struct catalog **ret)
{
	struct catalog *catalog = malloc(sizeof(*catalog));
	struct catalog_context *context;
	int r;

	if (!catalog)
		return -ENOMEM;
	context = &catalog->context;
	*context = (struct catalog_context){
		.requests = settings->requests,
		.clock = settings->clock,
		.tick_ns = clock_monotonic_ns(settings->clock),
		.is_same_kernel = true,
	};
	if (settings->origin) {
		context->is_recording = true;
		context->is_same_kernel = was_recorded_on_this_kernel(settings->origin);
		context->origin = *settings->origin;
	}

	code_files_init(&catalog->files, context, settings->max_held_files);
	jobs_init(&catalog->jobs, context, &catalog->files);
	mappings_init(&catalog->mappings, context, &catalog->files, &catalog->jobs);
	jits_init(&catalog->jits, context);
	interpreters_init(&catalog->interpreters, context);
	stack_orders_init(&catalog->stack_orders, &catalog->interpreters);
	r = kernel_code_init(&catalog->kernel, context, &catalog->files, &catalog->jobs);
	if (r < 0) {
		catalog_free(catalog);
		return r;
	}
	*ret = catalog;
	return 0;
}

void catalog_free(struct catalog *catalog)
{
	if (!catalog)
		return;
	stack_orders_done(&catalog->stack_orders);
	interpreters_done(&catalog->interpreters);
	jits_done(&catalog->jits);
	kernel_code_done(&catalog->kernel);
	mappings_done(&catalog->mappings);
	jobs_done(&catalog->jobs);
	code_files_done(&catalog->files);
	free(catalog);
}

void catalog_freeze(struct catalog *catalog)
{
	catalog->context.is_frozen = true;
	/* The book is shared with the loop. */
	stack_orders_done(&catalog->stack_orders);
	catalog->stack_orders.is_allowed = false;
}

bool catalog_await_name(struct catalog *catalog, struct frame frame)
{
	const struct dso *dso = frame.image ? frame_dso(frame) : NULL;

	if (!dso || frame.site < dso->image->sites.n - dso_count_unanswered(dso, JOB_NAME))
		return false;
	if (!dso->file)
		return dso == catalog->kernel.dso && catalog->kernel.is_opening;
	if (!jobs_are_busy(&catalog->jobs, JOB_NAME))
		jobs_request_names(&catalog->jobs);
	return jobs_are_busy(&catalog->jobs, JOB_NAME);
}

size_t catalog_names_pending(const struct catalog *catalog)
{
	return jobs_count_unanswered(&catalog->jobs) + jits_count_reading(&catalog->jits) +
	       interpreters_count_pending(&catalog->interpreters);
}

void catalog_expire(struct catalog *catalog, uint64_t now_ns)
{
	catalog->context.tick_ns = now_ns;
	jits_expire(&catalog->jits);
	stack_orders_expire(&catalog->stack_orders, now_ns);
	code_files_expire(&catalog->files);
	kernel_code_expire(&catalog->kernel);
}
