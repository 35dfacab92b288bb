#include "common/cgroup-path.h"
#include "tests/unit/support/test.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define NSPAWN "/machine.slice/systemd-nspawn@web-1.service"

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
		{ "/lxc.payload.web/system.slice/cron.service", "web/cron.service", "web" },
		{ "/lxc/101/ns", "", "101" },
		{ "/lxc.monitor.web", "", "" },
		{ "/f" ID, "", "" },

		{ "/system.slice/mnt-my\\x2ddisk.mount", "mnt-my\\x2ddisk.mount", "" },
		{ "/system.slice/ssh.socket", "ssh.socket", "" },
		{ "/system.slice/dev-sda2.swap", "dev-sda2.swap", "" },
		{ "/system.slice/_memory.service", "memory.service", "" },
		{ "/system.slice/__own.service", "_own.service", "" },
		{ "/system.slice/getty@.service", "", "" },
		{ "/system.slice/app.service/worker.scope", "app.service", "" },
		{ "/system.slice/app.service/payload", "app.service", "" },
		{ "/moved/system.slice/nginx.service", "nginx.service", "" },
		{ "/user.slice/user-1000.slice/user@1000.service/init.scope", "init.scope", "" },
		{ "/capsule.slice/capsule@a.service/app.slice/b.service", "b.service", "" },

		{ NSPAWN "/supervisor", "systemd-nspawn@web-1.service", "" },
		{ NSPAWN "/payload", "systemd-nspawn@web-1.service", "web-1" },
		{ NSPAWN "/payload/init.scope", "web-1/init.scope", "web-1" },
		{ NSPAWN "/payload/dev-mqueue.mount", "web-1/dev-mqueue.mount", "web-1" },
		{ NSPAWN "/payload/system.slice/nginx.service/workers", "web-1/nginx.service", "web-1" },
		{ NSPAWN "/payload/user.slice/user-0.slice/user@0.service/app.slice/a.service", "web-1/a.service",
		  "web-1" },
		{ NSPAWN "/payload/system.slice/docker-" ID ".scope", "web-1/docker-" ID ".scope", ID },
		{ "/machine.slice/machine-web\\x2d1.scope/payload/system.slice/a.service", "web-1/a.service", "web-1" },
		{ "/machine.slice/machine-a\\x2fb\\x00\\x.scope/payload", "machine-a\\x2fb\\x00\\x.scope",
		  "a\\x2fb\\x00\\x" },
		{ "/machine.slice/web-1.scope/payload", "web-1.scope", "web-1" },
		{ "/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0", "machine-qemu\\x2d1\\x2dvm.scope",
		  "" },
		{ "/machine.slice/machine-lxc\\x2d7\\x2ddb.scope/libvirt/init.scope", "lxc-7-db/init.scope",
		  "lxc-7-db" },
		{ "/system.slice/sandbox.service/payload/system.slice/a.service", "sandbox/a.service", "sandbox" },
		{ "/system.slice/docker-" ID ".scope/system.slice/a.service", "0123456789ab/a.service", ID },
		{ "/machine.slice/libpod-" ID ".scope/container/init.scope", "0123456789ab/init.scope", ID },
		{ "/lxc/101/ns/system.slice/a.service", "101/a.service", "101" },
		{ "/default/box/system.slice/a.service", "box/a.service", "box" },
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

static void a_containers_unit_is_selected_only_with_its_container(void **state)
{
	const char *path = NSPAWN "/payload/system.slice/nginx.service";

	assert_true(cgroup_path_is_in_unit(path, "web-1/nginx"));
	assert_true(cgroup_path_is_in_unit(path, "web-1/system.slice"));
	assert_true(cgroup_path_is_in_unit(path, "systemd-nspawn@web-1"));
	assert_false(cgroup_path_is_in_unit(path, "nginx"));
	assert_false(cgroup_path_is_in_unit(path, "system.slice"));
	assert_false(cgroup_path_is_in_unit(path, "web/nginx"));
	assert_false(cgroup_path_is_in_unit(path, "payload"));

	assert_true(cgroup_path_is_in_container(path, "web", ""));
	assert_true(cgroup_path_is_in_container(path, "web-1", "nginx"));
	assert_true(cgroup_path_is_in_container(path, "web-1", "web-1/nginx"));
	assert_true(cgroup_path_is_in_container(NSPAWN "/payload/docker/" ID, "web-1", ""));
	assert_false(cgroup_path_is_in_container(path, "web-1", "cron"));
	assert_false(cgroup_path_is_in_container(path, "db", "nginx"));
}

RUN_TESTS(TEST(paths_give_their_unit_and_container), TEST(a_containers_unit_is_selected_only_with_its_container),
	  TEST(filters_match_whole_components));
