#include "daemon/roles/protocol.h"

#include "common/clock.h"

enum helper protocol_helper_for(enum message_type type, const void *head)
{
	const struct job *job = head;

	switch (type) {
	case MESSAGE_JOB:
		assert(job->kind < N_JOB_KINDS);
		return (enum helper)job->kind;
	case MESSAGE_INSPECT:
	case MESSAGE_LOOK_UP:
	case MESSAGE_WALK:
		return HELPER_READER;
	case MESSAGE_STORE_OPEN:
	case MESSAGE_STORE_WRITE:
	case MESSAGE_STORE_VERIFY:
	case MESSAGE_STORE_CLOSE:
		return HELPER_WRITER;
	case MESSAGE_DOWNLOAD:
		return HELPER_DOWNLOADER;
	case MESSAGE_RENAME:
		return HELPER_RENAMER;
	default:
		return HELPER_OPENER;
	}
}

uint64_t protocol_time_limit_ns(enum helper helper)
{
	static const uint64_t limits_ns[N_HELPERS] = {
		[HELPER_LOADER] = 10 * NS_PER_S,
		[HELPER_NAMER] = 30 * NS_PER_S,
		[HELPER_LOCATOR] = 60 * NS_PER_S,
		[HELPER_READER] = 3 * NS_PER_S,
		/* It is long because giving up does not free the opener's thread, and the next attempt
		 * takes another. */
		[HELPER_OPENER] = 600 * NS_PER_S,
		/* Repairing a large store on a slow disk takes long, and a successor must begin again on the
		 * same disk. */
		[HELPER_WRITER] = 6 * 3600 * NS_PER_S,
		[HELPER_DOWNLOADER] = 600 * NS_PER_S,
		[HELPER_RENAMER] = 600 * NS_PER_S,
	};

	assert(helper < N_HELPERS);
	return limits_ns[helper];
}
