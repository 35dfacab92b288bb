/* exchange: sends profd one request, and reads the head of its answer.
 * libevent 2.1's HTTP client can connect only by TCP, and libcurl would slow the start of every command. So this knows
 * the little that profd's own answers need: a status, a length, and a body that is never in chunks. */
#pragma once

#include <jansson.h>

#include "client/connection/client.h"

#define LENGTH_UNKNOWN UINT64_MAX

struct exchange {
	const char *method, *target;
	bool is_endless; /* the answer has no length, and lasts for as long as the connection */

	/* Unless NULL, this is called a few times a second until the answer begins. False gives up, with -EINTR. */
	bool (*keep_waiting)(void *userdata);
	void *userdata;
};

struct answer {
	FILE *body;
	uint64_t length;
};

void answer_done(struct answer *answer);

/* Succeeds only if profd has accepted the request. Its refusal becomes the complaint, with -EBADR if it found fault
 * with the question itself. `answer` starts zeroed, and needs answer_done() also after a failure. */
int exchange_begin(const struct client *client, const struct exchange *exchange, struct answer *answer,
		   struct complaint *why);

/* Reads a body that is one JSON value. For an endless answer, that is the first of several. */
int answer_read_json(const struct client *client, struct answer *answer, json_t **ret, struct complaint *why);

/* The two ways in which an answer can be bad. Both return -EINVAL. */
int complain_of_broken_answer(const struct client *client, struct complaint *why);
int complain_of_foreign_answer(const struct client *client, struct complaint *why);
