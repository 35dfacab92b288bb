#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/clock.h"
#include "common/io.h"
#include "daemon/opener/file-open.h"
#include "tests/unit/support/test.h"

static char path[64];
static struct open_request request;

static void write_file(int flags)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | flags, 0600);

	assert_ok(write_all(fd, "code", 4));
}

/* A file that a process, now gone, mapped a moment ago. */
static int start(void **state)
{
	struct stat status;

	snprintf(path, sizeof(path), "/tmp/profd-file-open-%d", getpid());
	write_file(O_EXCL);
	assert_ok(stat(path, &status));
	usleep(20000);
	request = (struct open_request){
		.source = FILE_MAPPED,
		.reach = { { INT32_MAX } },
		.inode = { major(status.st_dev), minor(status.st_dev), status.st_ino, 0 },
		.mapped_ns = monotonic_ns(),
	};
	return usleep(20000);
}

static int stop(void **state)
{
	return unlink(path);
}

static bool can_open(void)
{
	_cleanup_close_ int fd = file_open(&request, path, &(struct open_reply){});

	return fd >= 0;
}

static void an_unchanged_file_is_found_by_its_path(void **state)
{
	assert_true(can_open());
}

static void another_inode_at_the_path_is_refused(void **state)
{
	request.inode.number++;
	assert_false(can_open());
}

static void a_file_written_since_the_mapping_is_refused(void **state)
{
	write_file(O_TRUNC);
	assert_false(can_open());
}

static void a_fifo_at_the_path_does_not_block(void **state)
{
	assert_ok(unlink(path));
	assert_ok(mkfifo(path, 0600));
	assert_false(can_open());
}

#undef TEST
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

RUN_TESTS(TEST(an_unchanged_file_is_found_by_its_path), TEST(another_inode_at_the_path_is_refused),
	  TEST(a_file_written_since_the_mapping_is_refused), TEST(a_fifo_at_the_path_does_not_block));
