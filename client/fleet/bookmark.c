#include "client/fleet/bookmark.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>

#include "common/io.h"
#include "common/log.h"

#define FILE_NAME "push-bookmark"

/* Within one sector, so a power cut leaves the old or the new, and a full disk does not stop it. */
#define RECORD_SIZE 256

static bool parse(char *record, struct bookmark *ret)
{
	uint64_t numbers[3];
	const char *service;

	ARRAY_FOREACH(number, numbers) {
		*number = strtoull(record, &record, 10);
		if (*record++ != ' ')
			return false;
	}
	service = strsep(&record, " \n");
	*ret = (struct bookmark){ .window_s = numbers[0],
				  .position = { .stack_key = numbers[1], .n_parts = (unsigned)numbers[2] } };
	STRING_SET(ret->position.service.text, service);
	if (record)
		ret->stacks_max = MIN(strtoull(record, NULL, 10), PART_SAMPLES_MAX);
	return numbers[0] != 0 && numbers[0] <= UINT32_MAX;
}

int bookmark_open(const char *directory, struct bookmark *ret)
{
	_cleanup_close_ int directory_fd = -1, fd = -1;
	char record[RECORD_SIZE + 1] = "";
	int r = make_directories(directory, 0700);

	if (r == 0)
		directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory_fd >= 0)
		fd = openat(directory_fd, FILE_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (fd < 0 || pread(fd, record, RECORD_SIZE, 0) < 0)
		return log_error_errno(r ?: errno, "Cannot use %s/" FILE_NAME ": %m. Choose another --state-dir.",
				       directory);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return log_error_errno(errno, "Another profctl push is using %s. Give each its own --state-dir.",
				       directory);
	if (!parse(record, ret)) {
		if (*record)
			log_warning("%s/" FILE_NAME " is damaged, so what was sent before is not known.", directory);
		*ret = (struct bookmark){};
	}
	return TAKE_FD(fd);
}

int bookmark_write(int fd, const struct bookmark *bookmark)
{
	const struct series_position *position = &bookmark->position;
	char record[RECORD_SIZE];
	int length = snprintf(record, sizeof(record), "%" PRIu64 " %" PRIu64 " %u %s %zu", bookmark->window_s,
			      position->stack_key, position->n_parts, position->service.text, bookmark->stacks_max);

	memset(record + length, ' ', sizeof(record) - (size_t)length);
	record[RECORD_SIZE - 1] = '\n';
	return pwrite(fd, record, sizeof(record), 0) != RECORD_SIZE || fdatasync(fd) < 0 ? negative_errno() : 0;
}
