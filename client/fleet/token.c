#include "client/fleet/token.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "client/fleet/destination.h"
#include "common/io.h"

/* Nothing slows a guesser down, so a token must be too long to guess. */
#define TOKEN_LENGTH_MIN 16

/* Of a bearer token, in RFC 6750. */
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/="

static const char *directory_from_environment(const char *name)
{
	const char *value = getenv(name);

	return value && *value == '/' ? value : NULL;
}

int token_choose_path(const char *given, char **ret)
{
	const char *of_service = directory_from_environment("STATE_DIRECTORY");
	const char *of_user = directory_from_environment("XDG_STATE_HOME");
	const char *home = directory_from_environment("HOME");
	char *path;
	int r;

	if (given)
		r = asprintf(&path, "%s", given);
	else if (of_service) /* systemd gives a list */
		r = asprintf(&path, "%.*s/token", (int)strcspn(of_service, ":"), of_service);
	else if (of_user)
		r = asprintf(&path, "%s/profd/serve-token", of_user);
	else if (home)
		r = asprintf(&path, "%s/.local/state/profd/serve-token", home);
	else
		return log_error_errno(ENOENT, "There is no home directory to keep a token in. Give a --token-file.");
	if (r < 0)
		return log_error_errno(ENOMEM, "Out of memory.");
	*ret = path;
	return 0;
}

static int write_random_token(int fd)
{
	uint64_t random[3];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return negative_errno();
	if (dprintf(fd, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "\n", random[0], random[1], random[2]) < 0)
		return negative_errno();
	if (fsync(fd) < 0)
		return negative_errno();
	return 0;
}

/* The file appears whole or not at all. If another process makes it meanwhile, that one's token holds. */
static int make_token_file(const char *path)
{
	_cleanup_free_ char *parent = strdup(path), *draft = NULL;
	_cleanup_close_ int fd = -1;
	int r;

	if (!parent || asprintf(&draft, "%s.XXXXXX", path) < 0)
		return -ENOMEM;
	r = make_directories(dirname(parent), 0700);
	if (r < 0)
		return r;
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return negative_errno();
	r = write_random_token(fd);
	if (r == 0 && link(draft, path) < 0 && errno != EEXIST)
		r = negative_errno();
	unlink(draft);
	return r;
}

int token_load(const char *path, char **ret)
{
	_cleanup_free_ char *token = NULL;
	struct complaint why;
	struct stat status;

	if (access(path, F_OK) < 0 && errno == ENOENT) {
		int r = make_token_file(path);

		if (r < 0)
			return log_error_errno(r, "Cannot make a token in %s: %m. Give another --token-file.", path);
	}
	if (stat(path, &status) < 0)
		return log_error_errno(errno, "Cannot read %s: %m. Give another --token-file.", path);
	if (status.st_mode & (S_IROTH | S_IWOTH))
		return log_error_errno(EPERM, "Any user has access to the token in %s. Run: chmod o= %s", path, path);
	if (read_secret(path, &token, &why) < 0)
		return log_error_errno(EINVAL, "%s", why.text);
	if (strlen(token) < TOKEN_LENGTH_MIN || token[strspn(token, TOKEN_CHARACTERS)])
		return log_error_errno(EINVAL,
				       "%s must hold at least %d letters, digits or any of -._~+/= and nothing else. "
				       "Delete it to get a random token.",
				       path, TOKEN_LENGTH_MIN);
	*ret = TAKE_PTR(token);
	return 0;
}
