/* archive: the loop's side of the store. It hands history to the writer's process one batch at a time, and never waits.
 * While the writer is slow or fails, history waits in memory for as long as it is kept there anyway. */
#pragma once

#include "daemon/roles/child.h"
#include "daemon/store/loop/batch.h"
#include "daemon/store/writer/writer.h"

#define WRITER_ROLE "profd-store"
#define RENAMER_ROLE "profd-renamer"
#define STORE_DIRECTORY_VARIABLE "PROFD_STATE_DIRECTORY"

/* The writer answers each with a writer_report of the same type. */
enum writer_message {
	WRITER_OPEN, /* struct writer_settings; again when the limits change */
	WRITER_WRITE,
	WRITER_VERIFY,
	WRITER_TIDIED, /* only from the writer, unasked */
};

/* Bits of the renamer's exit status. */
#define EXIT_RENAMED 2 /* it has stored some names */
#define EXIT_MET_DAMAGE 4

struct archive;

struct archive_state {
	const char *directory;
	struct store_limits limits;
	struct writer_report report;
	bool has_reported;
	uint64_t n_renamings; /* that have stored names */
	uint64_t stored_until_at;
	char problem[256]; /* why nothing is being written, or "" */
};

/* `progress` is called after each of the writer's reports, and when archive_finish() is through. */
int archive_new(struct event_base *base, const char *directory, struct store_limits limits, struct history *history,
		const struct event_list *events, void (*progress)(void *userdata), void *userdata,
		struct archive **ret);
void archive_free(struct archive *archive);

void archive_set_limits(struct archive *archive, struct store_limits limits);

const struct archive_state *archive_state(const struct archive *archive);

/* 0 if there is none, or no archive. */
pid_t archive_writer_pid(const struct archive *archive);

/* Whether the writer has left a request unanswered for long. */
bool archive_is_slow(const struct archive *archive);

/* About once a second. History has every sample before `complete_ns`. */
void archive_tick(struct archive *archive, uint64_t complete_ns, uint64_t now_ns);

/* Stores all that is left, and closes the store. */
void archive_finish(struct archive *archive, uint64_t end_ns);
bool archive_has_finished(const struct archive *archive);

/* A reader has met damage. After an examination that found none, the next waits for some minutes. */
void archive_suspect_damage(struct archive *archive);

enum renaming {
	RENAMING_DONE, /* or impossible */
	RENAMING_UNDER_WAY,
	RENAMING_SLOW, /* it is left to go on by itself */
};

/* Has the store's code named from debug files that had turned up by `as_of_ns`. Call it again while that is under way.
 */
enum renaming archive_rename(struct archive *archive, uint64_t as_of_ns);

/* Whether the next tick is likely to pack a batch. */
bool archive_batch_is_near(const struct archive *archive);
