/* bundle: several small messages in the body of one, so that they cost one system call and wake their reader once.
 * The loop and the opener send them to each other. A message with a descriptor is never in a bundle. */
#pragma once

#include "daemon/roles/message.h"

/* The type of a message that is a bundle. */
#define BUNDLE_TYPE UINT32_MAX

/* A bundle is one packet, so it is never sent in part, and can grow until it leaves. */
#define BUNDLE_SIZE_MAX MESSAGE_PIECE_SIZE_MAX

/* Whether it may join a bundle that has so many bytes. */
bool bundle_has_room(size_t n_bytes, const struct parcel *parcel);

/* There must be room. Returns the bundle's new size. */
size_t bundle_append(char bundle[BUNDLE_SIZE_MAX], size_t n_bytes, const struct parcel *parcel);

/* Reads what has been received: each message of a bundle, or else the message itself. */
struct bundle_reader {
	const struct message *single; /* until it has been read */
	struct cursor rest;
};

struct bundle_reader bundle_read(const struct message *message);

/* 1 and a view into the message, which keeps its descriptor; 0 at the end; -EBADMSG if the rest is cut short. */
int bundle_next(struct bundle_reader *reader, struct delivery *ret);
