/* questions: the requests that history answers.
 * One first waits for pending names. A forked child then builds the answer from its own frozen copy of memory and its
 * own connection to the store, so that a long query costs the loop nothing and needs no locks. A question ends,
 * waiting or running, when its client goes. */
#pragma once

#include "daemon/pipeline/pipeline.h"
#include "daemon/query/query.h"
#include "daemon/serve/answer.h"
#include "daemon/serve/clients.h"
#include "daemon/serve/http.h"

struct questions;

struct answer_form {
	const char *content_type;
	bool has_names;
	/* In the child. Fails as a query does, and has then written nothing, unless for lack of room. */
	int (*write)(const struct query *query, struct answer *out, struct complaint *why);
};

/* NULL without memory. */
struct questions *questions_new(const struct loop *loop, struct pipeline *pipeline, struct clients *clients);
void questions_free(struct questions *questions);

/* Completes the query with what the daemon has, and answers the request in time. It is about history if `session_id` is
 * 0, and otherwise stops that session and is about its samples. */
void questions_add(struct questions *questions, struct evhttp_request *request, const struct answer_form *form,
		   const struct query *query, uint64_t session_id, uint64_t wait_ms);

/* Refuses those about a session that is about to be freed. */
void questions_cancel(struct questions *questions, const struct session *session);
