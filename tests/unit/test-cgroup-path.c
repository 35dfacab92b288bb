#include "common/cgroup-path.h"
#include "tests/unit/support/test.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static void paths_give_their_unit_and_container(void **state)
{
	static const char *const cases[][3] = {
		{ "/", "", "" },
		{ "/system.slice/nginx.service/workers", "nginx.service", "" },
		{ "/user.slice/user-1000.slice/user@1000.service/app.slice/sync.service", "sync.service", "" },
		{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID },
		{ "/docker/" ID, "", ID },
		{ "/kubepods/burstable/pod1234/" ID, "", ID },
		{ "/kubepods.slice/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID },
		{ "/system.slice/containerd.service/pod.slice:cri-containerd:" ID, "containerd.service", ID },
		{ "/kubepods/crio-" ID, "", ID },
		{ "/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID },
		{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "" },
		{ "/lxc.payload.web/system.slice/cron.service", "cron.service", "web" },
		{ "/lxc/101/ns", "", "101" },
		{ "/lxc.monitor.web", "", "" },
		{ "/f" ID, "", "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_string_equal(cgroup_path_unit(cases[i][0]).text, cases[i][1]);
		assert_string_equal(cgroup_path_container(cases[i][0]).text, cases[i][2]);
	}
}

static void filters_match_whole_components(void **state)
{
	const char *path = "/system.slice/nginx.service/workers";

	assert_true(cgroup_path_is_in_unit(path, "nginx") && cgroup_path_is_in_unit(path, "system.slice"));
	assert_false(cgroup_path_is_in_unit(path, "ngin") || cgroup_path_is_in_unit(path, "system"));
	assert_true(cgroup_path_is_under(path, "system.slice/") &&
		    cgroup_path_is_under(path, "/sys/fs/cgroup/system.slice"));
	assert_false(cgroup_path_is_under(path, "/system") || cgroup_path_is_under("/system.slice", path));
}

RUN_TESTS(TEST(paths_give_their_unit_and_container), TEST(filters_match_whole_components));
