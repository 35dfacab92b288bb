#include "daemon/image/file-audience.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/macro.h"

/* It has no symbolic links in it. */
static int read_real_path(int fd, char ret[PATH_MAX])
{
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, ret, PATH_MAX - 1);
	if (length < 0)
		return negative_errno();
	ret[length] = '\0';
	return 0;
}

static int add_gate(struct audience *audience, const struct stat *status)
{
	mode_t for_others = S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH;
	struct gate gate = { status->st_uid, status->st_gid, status->st_mode & for_others << 3 };
	struct audience just_it = { { gate }, 1 };

	if (status->st_mode & for_others || audience_includes(&just_it, audience))
		return 0;
	if (audience->n_gates == GATES_MAX)
		return -E2BIG;
	audience->gates[audience->n_gates++] = gate;
	return 0;
}

int audience_of(int root_fd, int fd, struct audience *ret)
{
	_cleanup_close_ int reached = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	char root[PATH_MAX], path[PATH_MAX], *rest;
	struct audience audience = {};
	struct stat wanted, status;
	int r = read_real_path(root_fd, root) ?: read_real_path(fd, path);

	if (r < 0 || fstat(fd, &wanted) < 0 || !(rest = (char *)startswith(path, root)))
		return r ?: -ESTALE;
	for (;;) {
		const char *name = strtok_r(rest, "/", &rest);

		r = fstat(reached, &status) < 0 ? -ESTALE : add_gate(&audience, &status);
		if (r < 0 || !name)
			break;
		close(TAKE(reached, openat(reached, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)));
	}
	if (r < 0 || status.st_dev != wanted.st_dev || status.st_ino != wanted.st_ino)
		return r ?: -ESTALE;
	*ret = audience;
	return 0;
}

static bool admits_all_of(struct gate gate, struct gate other)
{
	return (other.owner == 0 || other.owner == gate.owner) &&
	       (!other.admits_group || (gate.admits_group && other.group == gate.group));
}

bool audience_includes(const struct audience *audience, const struct audience *other)
{
	for (size_t i = 0; i < audience->n_gates; i++) {
		bool is_passed = false;

		for (size_t j = 0; j < other->n_gates; j++)
			is_passed |= admits_all_of(audience->gates[i], other->gates[j]);
		if (!is_passed)
			return false;
	}
	return true;
}
