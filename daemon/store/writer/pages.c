#include "daemon/store/writer/pages.h"

#include <endian.h>
#include <sys/stat.h>

#include "common/vec.h"
#include "daemon/store/database/database.h"

#define PAGE_BYTES STORE_PAGE_SIZE
#define OVERFLOW_BYTES (PAGE_BYTES - 4)
#define LOCAL_BYTES_MIN ((PAGE_BYTES - 12) * 32 / 255 - 23)
#define TABLE_LOCAL_BYTES_MAX (PAGE_BYTES - 35)
#define INDEX_LOCAL_BYTES_MAX ((PAGE_BYTES - 12) * 64 / 255 - 23)

/* With the lowest bit set, the log's checksums are over big-endian words. */
#define LOG_MAGIC 0x377f0682

/* The numbers in these two are big-endian. */
struct log_header {
	uint32_t magic, version, page_size, n_checkpoints, salts[2], sums[2];
};

struct log_frame {
	uint32_t page, n_pages_at_commit, salts[2], sums[2];
	uint8_t bytes[PAGE_BYTES];
};

/* A page's type byte may be what is damaged, so each is read as every kind that holds rows. */
static const struct page_kind {
	size_t header_bytes, child_bytes, local_bytes_max;
	bool has_rowid;
} page_kinds[] = {
	{ 8, 0, TABLE_LOCAL_BYTES_MAX, true },   /* a table's leaf */
	{ 8, 0, INDEX_LOCAL_BYTES_MAX, false },  /* an index's leaf */
	{ 12, 4, INDEX_LOCAL_BYTES_MAX, false }, /* an index's interior */
};

struct pages {
	int database_fd, log_fd;
	const struct row_visitor *visitor;
	uint64_t n_pages;
	struct index_hash frames; /* by page: the last committed frame of the log that has it */
	struct byte_vec payload;
};

static void pages_done(struct pages *pages)
{
	index_hash_done(&pages->frames);
	byte_vec_done(&pages->payload);
}

/* 1, or 0 if the file ends too soon. */
static int read_at(int fd, void *out, size_t size, uint64_t offset)
{
	ssize_t n_read = TEMP_FAILURE_RETRY(pread(fd, out, size, (off_t)offset));

	if (n_read < 0)
		return negative_errno();
	return (size_t)n_read == size;
}

static uint64_t frame_offset(uint64_t index)
{
	return sizeof(struct log_header) + index * sizeof(struct log_frame);
}

static void add_to_sums(uint32_t sums[2], struct cursor bytes, bool is_big_endian)
{
	for (size_t i = 0; bytes.left > 0; i ^= 1) {
		uint32_t word = cursor_u32(&bytes);

		sums[i] += (is_big_endian ? be32toh(word) : le32toh(word)) + sums[i ^ 1];
	}
}

/* A frame counts if it and all before it pass their checksums, and it is followed by a commit or is one. */
static int read_log(struct pages *pages)
{
	_cleanup_(u32_vec_done) struct u32_vec frame_pages = {};
	struct log_header header;
	struct log_frame frame;
	uint32_t sums[2] = {}, n_committed = 0;
	bool is_big_endian;
	int r = read_at(pages->log_fd, &header, sizeof(header), 0);

	if (r <= 0 || (be32toh(header.magic) & ~1U) != LOG_MAGIC)
		return MIN(r, 0);
	is_big_endian = be32toh(header.magic) & 1;
	add_to_sums(sums, cursor_over(&header, offsetof(struct log_header, sums)), is_big_endian);
	for (;;) {
		r = read_at(pages->log_fd, &frame, sizeof(frame), frame_offset(frame_pages.n));
		if (r <= 0)
			break;
		add_to_sums(sums, cursor_over(&frame, offsetof(struct log_frame, salts)), is_big_endian);
		add_to_sums(sums, cursor_over(frame.bytes, sizeof(frame.bytes)), is_big_endian);
		if (memcmp(frame.salts, header.salts, sizeof(frame.salts)) != 0 || sums[0] != be32toh(frame.sums[0]) ||
		    sums[1] != be32toh(frame.sums[1]))
			break;
		if (u32_vec_push(&frame_pages, be32toh(frame.page)) < 0)
			return -ENOMEM;
		if (frame.n_pages_at_commit == 0)
			continue;
		n_committed = (uint32_t)frame_pages.n;
		pages->n_pages = be32toh(frame.n_pages_at_commit);
	}
	if (r < 0)
		return r;
	for (uint32_t i = 0; i < n_committed; i++)
		if (index_hash_put(&pages->frames, frame_pages.items[i], i) < 0)
			return -ENOMEM;
	return 0;
}

/* 1, or 0 if there is no such page. They are numbered from 1. */
static int read_page(const struct pages *pages, uint64_t number, uint8_t ret[PAGE_BYTES])
{
	const uint32_t *frame = index_hash_get(&pages->frames, number);

	if (number == 0 || number > pages->n_pages)
		return 0;
	if (frame)
		return read_at(pages->log_fd, ret, PAGE_BYTES,
			       frame_offset(*frame) + offsetof(struct log_frame, bytes));
	return read_at(pages->database_fd, ret, PAGE_BYTES, (number - 1) * PAGE_BYTES);
}

static uint64_t take_varint(struct cursor *in)
{
	uint64_t value = 0;

	for (int i = 0; i < 8; i++) {
		uint8_t byte = cursor_u8(in);

		value = value << 7 | (byte & 0x7f);
		if (byte < 0x80)
			return value;
	}
	return value << 8 | cursor_u8(in);
}

/* Sets all but the contents from a serial type, and returns the shape's letter, or 0 for what no store holds. */
static char describe_value(uint64_t serial_type, struct sql_value *ret)
{
	static const uint8_t integer_sizes[] = { [1] = 1, 2, 3, 4, 6, 8 };

	if (serial_type >= 12) {
		bool is_text = serial_type & 1;

		*ret = (struct sql_value){ .type = is_text ? SQLITE_TEXT : SQLITE_BLOB,
					   .size = (serial_type - 12) / 2 };
		return is_text ? 't' : 'b';
	}
	if (serial_type == 8 || serial_type == 9) {
		*ret = SQL_INT(serial_type - 8);
		return 'i';
	}
	if (serial_type == 0)
		return 'n';
	if (serial_type >= ARRAY_SIZE(integer_sizes))
		return 0;
	*ret = (struct sql_value){ .type = SQLITE_INTEGER, .size = integer_sizes[serial_type] };
	return 'i';
}

/* Reads a record's header. Returns its size, or 0 unless it accounts for exactly the payload. */
static uint64_t describe_record(struct cursor local, uint64_t payload_bytes, struct found_row *row)
{
	uint64_t header_bytes = take_varint(&(struct cursor){ local.at, local.left, local.failed });
	struct cursor header = cursor_take(&local, header_bytes);
	uint64_t n_bytes = header_bytes;

	take_varint(&header);
	for (size_t i = 1; header.left > 0; i++) {
		if (i > ROW_VALUES_MAX)
			return 0;
		row->shape[i] = describe_value(take_varint(&header), &row->values[i]);
		if (row->shape[i] == 0 || row->values[i].size > payload_bytes)
			return 0;
		n_bytes += row->values[i].size;
	}
	return !header.failed && n_bytes == payload_bytes ? header_bytes : 0;
}

static void fill_values(struct cursor body, struct found_row *row)
{
	ARRAY_FOREACH(value, row->values) {
		struct cursor bytes = cursor_take(&body, value->size);
		uint64_t number;

		value->data = bytes.at;
		if (value->type != SQLITE_INTEGER || value->size == 0)
			continue;
		number = bytes.at[0] < 0x80 ? 0 : UINT64_MAX;
		while (bytes.left > 0)
			number = number << 8 | cursor_u8(&bytes);
		value->number = (int64_t)number;
	}
}

/* How much of a payload is in its cell. The rest is in a chain of overflow pages. */
static uint64_t count_local_bytes(const struct page_kind *kind, uint64_t payload_bytes)
{
	uint64_t n_bytes;

	if (payload_bytes <= kind->local_bytes_max)
		return payload_bytes;
	n_bytes = LOCAL_BYTES_MIN + (payload_bytes - LOCAL_BYTES_MIN) % OVERFLOW_BYTES;
	return n_bytes <= kind->local_bytes_max ? n_bytes : LOCAL_BYTES_MIN;
}

/* 1, or 0 if the chain breaks. */
static int read_payload(struct pages *pages, struct cursor local, uint32_t next_page, uint64_t payload_bytes)
{
	pages->payload.n = 0;
	if (byte_vec_append(&pages->payload, (const char *)local.at, local.left) < 0)
		return -ENOMEM;
	while (pages->payload.n < payload_bytes) {
		uint8_t page[PAGE_BYTES];
		struct cursor in = cursor_over(page, sizeof(page));
		int r = read_page(pages, next_page, page);

		if (r <= 0)
			return r;
		next_page = be32toh(cursor_u32(&in));
		if (byte_vec_append(&pages->payload, (const char *)in.at,
				    MIN(in.left, payload_bytes - pages->payload.n)) < 0)
			return -ENOMEM;
	}
	return 1;
}

static int visit_cell(struct pages *pages, const struct page_kind *kind, struct cursor cell)
{
	struct found_row row = { .shape = { kind->has_rowid ? 'r' : 'x' } };
	uint64_t payload_bytes, header_bytes;
	uint32_t next_page = 0;
	struct cursor local;
	int r;

	cursor_take(&cell, kind->child_bytes);
	payload_bytes = take_varint(&cell);
	if (kind->has_rowid)
		row.rowid = (int64_t)take_varint(&cell);
	local = cursor_take(&cell, count_local_bytes(kind, payload_bytes));
	if (local.left < payload_bytes)
		next_page = be32toh(cursor_u32(&cell));
	if (cell.failed || payload_bytes > pages->n_pages * PAGE_BYTES)
		return 0;
	header_bytes = describe_record(local, payload_bytes, &row);
	if (header_bytes == 0 || !pages->visitor->wants(row.shape))
		return 0;
	r = read_payload(pages, local, next_page, payload_bytes);
	if (r <= 0)
		return r;
	fill_values(cursor_over(pages->payload.items + header_bytes, payload_bytes - header_bytes), &row);
	return pages->visitor->take(pages->visitor->userdata, &row);
}

/* A page says how many cells it has, and where their area begins. Either may be damaged, so a cell that only one of
 * them admits is doubtful. One that neither admits is a copy that SQLite has left behind. */
static int visit_page(struct pages *pages, const struct page_kind *kind, struct cursor page, bool takes_doubtful)
{
	struct cursor header = cursor_slice(page, 3, 4);
	struct cursor pointers = cursor_slice(page, kind->header_bytes, PAGE_BYTES - kind->header_bytes);
	uint16_t n_cells = be16toh(cursor_u16(&header));
	uint16_t area_offset = be16toh(cursor_u16(&header));

	for (size_t i = 0; pointers.left > 0; i++) {
		uint16_t offset = be16toh(cursor_u16(&pointers));
		int n_admitting = (i < n_cells) + (offset >= area_offset), r;

		if (offset >= PAGE_BYTES || offset < PAGE_BYTES - pointers.left ||
		    n_admitting != (takes_doubtful ? 1 : 2))
			continue;
		r = visit_cell(pages, kind, cursor_slice(page, offset, PAGE_BYTES - offset));
		if (r < 0)
			return r;
	}
	return 0;
}

static int visit_pages(struct pages *pages, bool takes_doubtful)
{
	/* The first has the schema. */
	for (uint64_t number = 2; number <= pages->n_pages; number++) {
		uint8_t page[PAGE_BYTES];
		int r = read_page(pages, number, page);

		if (r < 0)
			return r;
		/* Most are overflow pages, which begin with the highest byte of a page's number. */
		if (r == 0 || page[0] == 0)
			continue;
		ARRAY_FOREACH(kind, page_kinds) {
			r = visit_page(pages, kind, cursor_over(page, sizeof(page)), takes_doubtful);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

int pages_visit_rows(int database_fd, int log_fd, const struct row_visitor *visitor)
{
	_cleanup_(pages_done) struct pages pages = { .database_fd = database_fd, .log_fd = log_fd, .visitor = visitor };
	struct stat status;
	int r;

	if (fstat(database_fd, &status) < 0)
		return negative_errno();
	pages.n_pages = (uint64_t)status.st_size / PAGE_BYTES;
	if (log_fd >= 0) {
		r = read_log(&pages);
		if (r < 0)
			return r;
	}
	r = visit_pages(&pages, false);
	if (r < 0)
		return r;
	return visit_pages(&pages, true);
}
