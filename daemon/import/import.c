#include "daemon/import/import.h"

#define ZLIB_CONST
#include <zlib.h>

#include "daemon/import/readers.h"

/* Added to the window's size, this asks zlib for gzip's framing. */
#define WITH_GZIP_HEADER 16

#define PIECE_SIZE MIB

/* Folded lines are told from other files by this much of their beginning. */
#define SNIFFED_SIZE 512

void import_done(struct import *import)
{
	slice_done(&import->slice);
	byte_vec_done(&import->bytes);
}

static bool begins_with(struct cursor bytes, const char *magic)
{
	return bytes.left >= strlen(magic) && memcmp(bytes.at, magic, strlen(magic)) == 0;
}

static int gunzip(struct cursor packed, struct byte_vec *out, struct complaint *why)
{
	_cleanup_(inflateEnd) z_stream stream = { .next_in = packed.at, .avail_in = (uInt)packed.left };
	int r = inflateInit2(&stream, MAX_WBITS + WITH_GZIP_HEADER);

	while (r == Z_OK) {
		if (byte_vec_reserve(out, PIECE_SIZE) < 0)
			return -ENOMEM;
		stream.next_out = (Bytef *)out->items + out->n;
		stream.avail_out = PIECE_SIZE;
		r = inflate(&stream, Z_NO_FLUSH);
		out->n += PIECE_SIZE - stream.avail_out;
		if (out->n > IMPORT_SIZE_MAX)
			return complain(why, "Unpacked, it is over the limit of %zu MiB. Profile a shorter period.",
					IMPORT_SIZE_MAX / MIB);
		/* Several that were joined by cat are one. */
		if (r == Z_STREAM_END && stream.avail_in > 0)
			r = inflateReset(&stream);
	}
	if (r == Z_MEM_ERROR)
		return -ENOMEM;
	if (r == Z_BUF_ERROR)
		return complain(why, "It is cut short. Copy it again in full.");
	if (r != Z_STREAM_END)
		return complain(why, "It is damaged. Copy it again as a binary file.");
	return 0;
}

static bool is_text(struct cursor bytes)
{
	for (size_t i = 0; i < MIN(bytes.left, SNIFFED_SIZE); i++)
		if (bytes.at[i] < ' ' && bytes.at[i] != '\t' && bytes.at[i] != '\r' && bytes.at[i] != '\n')
			return false;
	return true;
}

static int append(void *out, const void *bytes, size_t size)
{
	return byte_vec_append(out, bytes, size);
}

static int convert(struct cursor bytes, struct byte_vec *out, struct complaint *why)
{
	_cleanup_(importer_done) struct importer importer = { .writer = { .write = append, .userdata = out } };
	int r;

	if (bytes.left == 0)
		return complain(why, "It is empty. Check the command that wrote it.");
	if (begins_with(bytes, "\xff\xfe") || begins_with(bytes, "\xfe\xff"))
		return complain(why, "It is text in UTF-16. Convert it, as with 'iconv -f UTF-16 -t UTF-8'.");
	if (begins_with(bytes, "PERFILE2"))
		return complain(why, "It is a perf.data file in gzip. Unpack it first.");
	if (begins_with(bytes, "SQLite format 3"))
		return complain(why,
				"It is a database. To take a part of profd's history elsewhere, use 'profctl export'.");

	r = is_text(bytes) ? import_folded(&importer, bytes, why) : import_pprof(&importer, bytes, why);
	if (r == 0)
		r = importer_finish(&importer);
	if (r == -ENODATA)
		return complain(why, "It has no samples. Check the command that wrote it.");
	if (r == -E2BIG)
		return complain(why, "It is over a limit: %d stacks, %d frames in each, or %d calls in all.",
				IMPORTED_STACKS_MAX, IMPORTED_DEPTH_MAX, IMPORTED_CALLS_MAX);
	if (r == -ERANGE)
		return complain(why, "Its counts add up to more than 2^62. Check the program that wrote it.");
	return r;
}

int import_read(struct import *import, struct cursor bytes, struct complaint *why)
{
	_cleanup_(byte_vec_done) struct byte_vec unpacked = {};
	int r;

	if (bytes.left > IMPORT_SIZE_MAX)
		return complain(why, "It is over the limit of %zu MiB for anything but perf.data.",
				IMPORT_SIZE_MAX / MIB);
	if (begins_with(bytes, "\x1f\x8b")) {
		r = gunzip(bytes, &unpacked, why);
		if (r < 0)
			return r;
		bytes = cursor_over(unpacked.items, unpacked.n);
	}
	/* The rest of the magic number shows whether a copy has changed the ends of lines. */
	if (begins_with(bytes, "PROFD\r") || begins_with(bytes, "PROFD\n")) {
		import->bytes = TAKE(unpacked, (struct byte_vec){});
	} else {
		r = convert(bytes, &import->bytes, why);
		if (r < 0)
			return r;
		bytes = cursor_over(import->bytes.items, import->bytes.n);
	}
	if (bytes.left >= SLICE_MAGIC_SIZE && !begins_with(bytes, SLICE_MAGIC))
		return complain(why, "It was copied as text, which has damaged it. Copy it again as a binary file.");
	return slice_read(bytes, &import->slice, why);
}
