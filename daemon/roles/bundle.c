#include "daemon/roles/bundle.h"

/* Before each message's body. Neither is aligned. */
struct entry_header {
	uint64_t id;
	uint32_t type, size;
};

bool bundle_has_room(size_t n_bytes, const struct parcel *parcel)
{
	if (parcel_has_fd(parcel))
		return false;
	return n_bytes + sizeof(struct entry_header) + parcel_size(parcel) <= BUNDLE_SIZE_MAX;
}

size_t bundle_append(char bundle[BUNDLE_SIZE_MAX], size_t n_bytes, const struct parcel *parcel)
{
	struct entry_header header = { .id = parcel->id, .type = parcel->type, .size = (uint32_t)parcel_size(parcel) };

	assert(bundle_has_room(n_bytes, parcel));
	memcpy(bundle + n_bytes, &header, sizeof(header));
	parcel_copy_body(parcel, bundle + n_bytes + sizeof(header));
	return n_bytes + sizeof(header) + header.size;
}

struct bundle_reader bundle_read(const struct message *message)
{
	if (message->type != BUNDLE_TYPE)
		return (struct bundle_reader){ .single = message };
	return (struct bundle_reader){ .rest = message_cursor(message) };
}

int bundle_next(struct bundle_reader *reader, struct delivery *ret)
{
	const struct message *single = TAKE_PTR(reader->single);
	struct entry_header header;
	struct cursor body;

	if (single) {
		*ret = (struct delivery){
			.type = single->type,
			.id = single->id,
			.body = message_cursor(single),
			.fd = single->fd,
			.has_lost_fd = single->has_lost_fd,
		};
		return 1;
	}
	if (reader->rest.left == 0)
		return 0;

	cursor_copy(&reader->rest, &header, sizeof(header));
	body = cursor_take(&reader->rest, header.size);
	if (reader->rest.failed)
		return -EBADMSG;
	*ret = (struct delivery){ .type = header.type, .id = header.id, .body = body, .fd = -1 };
	return 1;
}
