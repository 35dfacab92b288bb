#include "client/formats/format-table.h"

#include "client/formats/format.h"

static int write_text(const struct dump *dump, FILE *out)
{
	return format_text(dump->profile, dump->filter, out);
}

static int write_folded(const struct dump *dump, FILE *out)
{
	return format_folded(dump->profile, out);
}

static int write_json(const struct dump *dump, FILE *out)
{
	return format_json(dump->profile, out);
}

static int write_pprof(const struct dump *dump, FILE *out)
{
	return format_pprof(dump->profile, dump->filter, out);
}

const struct format format_table[] = {
	{
		.name = "text",
		.ranks_functions = true,
		.extensions = { ".txt" },
		.detail = DETAIL_THREADS,
		.is_brief = true,
		.is_report = true,
		.write = write_text,
		.write_diff = format_diff_text,
	},
	{
		.name = "folded",
		.extensions = { ".folded" },
		.detail = DETAIL_NAMES,
		.is_brief = true,
		.lacks_notes = true,
		.write = write_folded,
		.write_diff = format_diff_folded,
	},
	{
		.name = "json",
		.extensions = { ".json" },
		.detail = DETAIL_ADDRESSES,
		.write = write_json,
		.write_diff = format_diff_json,
	},
	{
		.name = "pprof",
		.extensions = { ".pb.gz", ".pprof" },
		.detail = DETAIL_ADDRESSES,
		.is_binary = true,
		.write = write_pprof,
	},
	{
		.name = "html",
		.ranks_functions = true,
		.extensions = { ".html", ".htm" },
		.detail = DETAIL_ADDRESSES,
		.is_explorable = true,
		.write = format_page,
		.write_diff = format_diff_html,
	},
	{},
};
