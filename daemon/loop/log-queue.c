#include "daemon/loop/log-queue.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/loop/outbox.h"

/* Far less than a ring lasts. */
#define WRITE_WAIT_NS (20 * NS_PER_MS)
#define EXIT_WAIT_NS (2 * NS_PER_S)

static void tell_dropped(uint64_t n_dropped);

static struct outbox lines = { .name = "profd-log", .bytes_max = 64 * KIB, .tell_dropped = tell_dropped };

static void tell_dropped(uint64_t n_dropped)
{
	char message[160];

	snprintf(message, sizeof(message),
		 "%" PRIu64 " lines of this log were dropped while nothing read it. Check the journal, or whatever "
		 "stderr leads to.",
		 n_dropped);
	lines.deliver(LOG_WARNING, message);
}

/* While the log is being read, a line is out before whatever follows from it: an answer to a client, or a crash. Once a
 * line is stuck, those behind it do not wait. */
static void enqueue(int priority, const char *message)
{
	if (outbox_put(&lines, priority, message) == 0)
		outbox_flush(&lines, WRITE_WAIT_NS);
}

static void leave_queue(void)
{
	log_set_sink(NULL);
}

int log_queue_start(void)
{
	int r;

	lines.deliver = log_get_sink();
	r = pthread_atfork(NULL, NULL, leave_queue);
	if (r != 0)
		return -r;
	r = outbox_start(&lines);
	if (r < 0)
		return r;
	log_set_sink(enqueue);
	return 0;
}

void log_queue_flush(void)
{
	outbox_flush(&lines, EXIT_WAIT_NS);
}

uint64_t log_queue_count_dropped(void)
{
	return outbox_count_dropped(&lines);
}
