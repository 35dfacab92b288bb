#include "daemon/capture/bpf/copier-support.h"

/* Debian's release says 6.1.0 whatever the patch level. Its version has the true one. */
static const char *upstream_version(const struct utsname *system)
{
	static const char mark[] = " Debian ";
	const char *found = strstr(system->version, mark);

	return found ? found + strlen(mark) : system->release;
}

static bool is_between(const char *version, const char *first, const char *first_fixed)
{
	return strverscmp(version, first) >= 0 && strverscmp(version, first_fixed) < 0;
}

bool copier_can_freeze(const struct utsname *system)
{
	const char *version = upstream_version(system);

	return is_between(version, "5.19", "6.1.36") || is_between(version, "6.2", "6.3.10");
}

void copier_word_error(int error, struct complaint *why)
{
	if (error == -EDEADLK)
		complaint_set(why,
			      "A BPF program that reads their frames can freeze this kernel. Boot 6.1.36, 6.3.10 or "
			      "any later one.");
	else
		complaint_set(
			why,
			"The kernel refuses the BPF program that reads their frames: %s. That takes CAP_SYS_ADMIN, "
			"CONFIG_BPF_EVENTS, and no lockdown for confidentiality.",
			strerror(-error));
}

void visit_word_shortfall(enum visit_method method, int bpf_error, struct complaint *why)
{
	static const char lack[] = "Waits have only the kernel's frames, so a lock or a poll() shows as 'other'.";

	if (method == VISIT_KERNEL_STACKS)
		complaint_set(why, "%s Whole stacks take Linux 5.18 or later.", lack);
	else
		complaint_set(why,
			      "%s The kernel refuses the BPF program that visits threads: %s. That takes "
			      "CAP_SYS_ADMIN, CONFIG_DEBUG_INFO_BTF, and no lockdown for confidentiality.",
			      lack, strerror(-bpf_error));
}
