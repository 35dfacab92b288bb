#include <sys/prctl.h>

#include "common/clock.h"
#include "daemon/capture/maps-line.h"
#include "daemon/capture/proc/snapshot.h"
#include "daemon/opener/process-read.h"
#include "tests/unit/support/test.h"

static void a_snapshot_of_ourselves_is_true(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	uintptr_t here = (uintptr_t)a_snapshot_of_ourselves_is_true;
	struct snapshot_thread thread;
	struct snapshot snapshot;
	struct map_record map;
	int n_found = 0;

	assert_ok(prctl(PR_SET_NAME, "a) Z 1 (\nb"));
	assert_ok(snapshot_read((uint32_t)getpid(), SNAPSHOT_FULL, &bytes));
	assert_ok(snapshot_parse(bytes.items, bytes.n, &snapshot));
	assert_int_equal(snapshot.parent_pid, getppid());
	assert_false(snapshot.leader_exited);
	assert_in_range(snapshot.started_ns, ns_minus(monotonic_ns(), 120 * NS_PER_S), monotonic_ns());
	assert_true(endswith(snapshot.executable, "/test-snapshot"));
	assert_string_equal(cursor_string(&snapshot.arguments), program_invocation_name);

	while (snapshot_next_map(&snapshot, &map))
		n_found += here >= map.start && here < map.end && streq(map.path, snapshot.executable);
	assert_int_equal(n_found, 1);
	assert_true(snapshot_next_thread(&snapshot, &thread));
	assert_string_equal(thread.name, "a) Z 1 (\nb");
	assert_false(snapshot_next_thread(&snapshot, &thread));
}

static void a_missing_process_is_gone(void **state)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct snapshot snapshot;

	assert_ok(snapshot_read(INT32_MAX, SNAPSHOT_FULL, &bytes));
	assert_ok(snapshot_parse(bytes.items, bytes.n, &snapshot));
	assert_int_equal(snapshot.header.error, -ESRCH);
}

static void a_maps_line_keeps_spaces_in_its_path(void **state)
{
	char file[] = "7f00-7f80 r-xp 00001000 fd:01 42     /opt/my app/lib (deleted)",
	     anonymous[] = "1000-2000 rwxp 00000000 00:00 0 ";
	struct map_record map;

	assert_int_equal(maps_parse_line(file, &map), 1);
	assert_string_equal(map.path, "/opt/my app/lib (deleted)");
	assert_true(map.file_offset == 0x1000 && map.inode.major == 0xfd && map.inode.minor == 1 &&
		    map.inode.number == 42);
	assert_int_equal(maps_parse_line(anonymous, &map), 1);
	assert_string_equal(map.path, "//anon");
}

RUN_TESTS(TEST(a_snapshot_of_ourselves_is_true), TEST(a_missing_process_is_gone),
	  TEST(a_maps_line_keeps_spaces_in_its_path));
