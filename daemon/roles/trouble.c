#include "daemon/roles/trouble.h"

#include <stdarg.h>
#include <sys/eventfd.h>

#include "common/clock.h"
#include "common/log.h"

#define LASTS_NS (60 * NS_PER_S)

static struct trouble_state {
	char text[512];
	uint64_t shown_until_ns, unlogged_until_ns;
} states[N_TROUBLES];

void trouble_report(enum trouble kind, const char *format, ...)
{
	struct trouble_state *state = &states[kind];
	uint64_t now_ns = monotonic_ns();
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(state->text, sizeof(state->text), format, arguments);
	va_end(arguments);

	state->shown_until_ns = now_ns + LASTS_NS;
	if (now_ns < state->unlogged_until_ns)
		return;
	state->unlogged_until_ns = now_ns + LASTS_NS;
	log_warning("%s", state->text);
}

void trouble_report_errno(int error, const char *deed)
{
	enum trouble kind = TROUBLE_MEMORY;

	if (abs(error) == EMFILE || abs(error) == ENFILE)
		kind = TROUBLE_DESCRIPTORS;
	else if (abs(error) == EAGAIN)
		kind = TROUBLE_PROCESSES;
	trouble_report(kind, "Cannot %s. %s", deed, shortage_advice(error));
}

void trouble_clear(enum trouble kind)
{
	states[kind] = (struct trouble_state){};
}

const char *trouble_text(enum trouble kind)
{
	if (monotonic_ns() >= states[kind].shown_until_ns)
		return NULL;
	return states[kind].text;
}

const char *shortage_advice(int error)
{
	switch (abs(error)) {
	case EMFILE:
		return "profd is out of file descriptors. Raise its LimitNOFILE= or 'ulimit -n'.";
	case ENFILE:
		return "The machine is out of file descriptors. Raise fs.file-max.";
	case EAGAIN:
		return "profd may not start another process. Raise its TasksMax= or LimitNPROC=, or kernel.pid_max.";
	case ENOMEM:
	case ENOBUFS:
		return "profd is out of memory. Free some, or raise its limits.";
	default:
		return strerror(abs(error));
	}
}

int check_descriptor_room(void)
{
	_cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC);

	if (fd < 0)
		return negative_errno();
	return 0;
}
