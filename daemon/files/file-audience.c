#include "daemon/files/file-audience.h"

#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/macro.h"

#define ACL_ATTRIBUTE "system.posix_acl_access"
#define ACL_ENTRIES_MAX 512

/* As the kernel gives it. It has no entries if the mode says all. */
struct acl {
	struct posix_acl_xattr_header header;
	struct posix_acl_xattr_entry entries[ACL_ENTRIES_MAX];
	size_t n_entries;
};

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

static int read_acl(int fd, struct acl *ret)
{
	char path[32];
	ssize_t size;

	/* fgetxattr() refuses an O_PATH descriptor. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	size = getxattr(path, ACL_ATTRIBUTE, ret, sizeof(ret->header) + sizeof(ret->entries));
	if (size < 0 && (errno == ENODATA || errno == EOPNOTSUPP)) {
		ret->n_entries = 0;
		return 0;
	}
	if (size < 0)
		return negative_errno();
	if ((size_t)size < sizeof(ret->header) || le32toh(ret->header.a_version) != POSIX_ACL_XATTR_VERSION)
		return -EBADMSG;
	ret->n_entries = ((size_t)size - sizeof(ret->header)) / sizeof(*ret->entries);
	return 0;
}

/* False if the file is open to everyone. The first class that a user is in decides: a named user, then any of their
 * groups, then the others. So an entry can refuse what the others may do. With an ACL, the mode's bits for the group
 * are a mask on all entries. */
static bool describe_gate(const struct stat *status, const struct acl *acl, struct gate *ret)
{
	unsigned needed = S_ISDIR(status->st_mode) ? ACL_EXECUTE : ACL_READ;
	bool others_pass = status->st_mode & needed, mask_passes = status->st_mode & needed << 3;
	bool group_passes = mask_passes, refuses_user = false, refuses_group = false, admits_named = false;
	uint32_t classes[] = { status->st_uid, status->st_gid, others_pass, mask_passes };
	struct digest rules = digest_of(classes, sizeof(classes));

	for (size_t i = 0; i < acl->n_entries; i++) {
		unsigned tag = le16toh(acl->entries[i].e_tag);
		bool passes = mask_passes && (le16toh(acl->entries[i].e_perm) & needed);
		uint32_t rule[] = { tag, acl->entries[i].e_id, passes };

		if (tag == ACL_GROUP_OBJ)
			group_passes = passes;
		else if (tag != ACL_USER && tag != ACL_GROUP)
			continue;
		else if (passes)
			admits_named = true;
		else if (tag == ACL_USER)
			refuses_user = true;
		else
			refuses_group = true;
		rules = digest_extend(rules, rule, sizeof(rule));
	}
	if (others_pass && group_passes && !refuses_user && !refuses_group)
		return false;
	*ret = (struct gate){
		.owner = status->st_uid,
		.group = status->st_gid,
		.admits_group = group_passes && !refuses_user,
		.admits_more = others_pass || admits_named || (group_passes && refuses_user),
		.rules = rules,
	};
	return true;
}

static int add_gate(struct audience *audience, int fd, const struct stat *status)
{
	struct audience just_it = { .n_gates = 1 };
	struct acl acl;
	int r;

	r = read_acl(fd, &acl);
	if (r < 0)
		return r;
	if (!describe_gate(status, &acl, &just_it.gates[0]) || audience_includes(&just_it, audience))
		return 0;
	if (audience->n_gates == GATES_MAX)
		return -E2BIG;
	audience->gates[audience->n_gates++] = just_it.gates[0];
	return 0;
}

int audience_of(int root_fd, int fd, struct audience *ret)
{
	_cleanup_close_ int reached = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);
	char root[PATH_MAX], path[PATH_MAX], *rest;
	struct audience audience = {};
	struct stat wanted, status;
	int r;

	r = read_real_path(root_fd, root);
	if (r < 0)
		return r;
	r = read_real_path(fd, path);
	if (r < 0)
		return r;
	rest = (char *)startswith(path, root);
	if (!rest || fstat(fd, &wanted) < 0)
		return -ESTALE;

	/* From the root down to the file. */
	for (;;) {
		const char *name = strtok_r(rest, "/", &rest);
		int next;

		if (fstat(reached, &status) < 0)
			return -ESTALE;
		r = add_gate(&audience, reached, &status);
		if (r < 0)
			return r;
		if (!name)
			break;
		next = openat(reached, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		close(reached);
		reached = next;
	}
	if (status.st_dev != wanted.st_dev || status.st_ino != wanted.st_ino)
		return -ESTALE;
	*ret = audience;
	return 0;
}

static bool admits_all_of(struct gate gate, struct gate other)
{
	if (gate.rules.low == other.rules.low && gate.rules.high == other.rules.high)
		return true;
	if (other.admits_more)
		return false;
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
