#include "client/dump.h"

#include "client/format.h"
#include "client/period-text.h"

struct dump {
	enum output_format format;
	const struct profile *profile;
	const struct filter *filter;
	const char *within;
};

void dump_set_detail(struct profile_request *request, enum output_format format)
{
	request->is_brief = format != FORMAT_JSON && format != FORMAT_PPROF;
	request->detail = !request->is_brief ? DETAIL_ADDRESSES : format == FORMAT_TEXT ? DETAIL_THREADS : DETAIL_NAMES;
}

static int write_dump(const void *what, FILE *out)
{
	const struct dump *dump = what;

	switch (dump->format) {
	case FORMAT_FOLDED:
		return format_folded(dump->profile, out);
	case FORMAT_JSON:
		return format_json(dump->profile, out);
	case FORMAT_PPROF:
		return format_pprof(dump->profile, dump->filter, out);
	case FORMAT_HTML:
		return format_html(dump->profile, dump->filter, dump->within, out);
	default:
		return format_text(dump->profile, dump->filter, out);
	}
}

int dump_write(const struct output *output, const struct profile *profile, const struct filter *filter,
	       const char *within)
{
	return output_write(output, write_dump, &(struct dump){ output->format, profile, filter, within });
}

void dump_tell_notes(const struct output *output, const struct profile *profile, const struct filter *filter)
{
	if (output->format != FORMAT_FOLDED)
		return;
	if (filter_has_period(filter))
		log_notice("Period: %s", format_period(&profile->coverage).text);
	print_profile_notes(profile, filter, 0, "", stderr);
}
