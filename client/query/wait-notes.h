/* wait-notes: one line beside an answer, on the waits that it lacks.
 * For waits, that is how much has been left out as idle. For CPU time, it is the service that waits most, since a
 * service that is held up uses less of that, and so looks better. Each takes further questions, whose failure leaves it
 * empty. */
#pragma once

#include "client/analysis/comparison.h"
#include "client/connection/request.h"
#include "client/formats/headline.h"

struct wait_note {
	char text[WAIT_NOTE_SIZE];
	char brief[64]; /* without names or commands */
};

/* For a table or a chart: leaves idle and sleeping threads out unless reasons are given. Reasons imply waits. */
void filter_choose_waits(struct filter *filter, enum grouping grouping);

/* `coverage` and `measure` are those of the request's answer. */
struct wait_note request_wait_note(const struct client *client, const struct profile_request *request,
				   const struct coverage *coverage, enum measure measure);

/* For an answer that is empty, which is when the note matters most. */
void complaint_add_note(struct complaint *why, const struct wait_note *note);

/* For a comparison. It points to the waits that have changed most. */
struct wait_note request_wait_change_note(const struct client *client, const struct filter filters[N_SIDES],
					  const struct profile profiles[N_SIDES]);
