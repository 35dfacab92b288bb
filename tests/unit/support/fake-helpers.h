/* fake-helpers: a transport for requests.h that has no processes. It keeps each request as a letter, which the test
 * answers, or not. */
#pragma once

#include "daemon/roles/requests.h"

struct letter {
	enum helper helper;
	enum message_type type;
	uint64_t id;
	struct byte_vec body;
};

DEFINE_VEC(letter_vec, struct letter);

struct fake_helpers {
	struct requests *requests;
	struct letter_vec letters; /* unanswered, oldest first. A helper's go when it dies or is stopped. */
	int send_error;            /* unless 0, nothing can be sent */
	unsigned n_stops[N_HELPERS];
	uint64_t n_released; /* holds on files */
	struct usage_totals usage;
};

/* It must not move afterwards. */
void fake_helpers_init(struct fake_helpers *fake);
void fake_helpers_done(struct fake_helpers *fake);

/* The oldest letter of that type to that helper, or NULL. It is valid until the next request or answer. */
const struct letter *fake_helpers_find(const struct fake_helpers *fake, enum helper helper, enum message_type type);

/* Removes one of the letters, and hands it over. */
struct letter fake_helpers_take(struct fake_helpers *fake, const struct letter *letter);
void letter_done(struct letter *letter);

/* The parcel needs no type or id. Its descriptor stays the caller's. */
void fake_helpers_answer(struct fake_helpers *fake, const struct letter *taken, struct parcel answer);

void fake_helpers_kill(struct fake_helpers *fake, enum helper helper, const char *fate);

/* Appends an answer to JOB_NAME. Each address gets the name "fN", where N is the address in hex without its last two
 * digits. */
void put_made_up_names(struct cursor addresses, struct byte_vec *out);

static inline struct cursor letter_cursor(const struct letter *letter)
{
	return cursor_over(letter->body.items, letter->body.n);
}

/* For an answer that is one struct. */
#define PARCEL_OF(pointer) ((struct parcel){ .head = (pointer), .head_size = sizeof(*(pointer)) })
