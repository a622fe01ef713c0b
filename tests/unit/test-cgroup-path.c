/* The layouts in which systemd and the container runtimes name their cgroups. */
#include "tests/unit/test.h"

#include "lib/model/task-name.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

/* All of them, outermost first, each followed by a blank. */
static void assert_owners(const char *path, enum cgroup_owner kind, const char *expected)
{
	char name[OWNER_NAME_MAX], found[1024] = "", *at = found;

	while (cgroup_next_owner(&path, kind, name))
		at = stpcpy(stpcpy(at, name), " ");
	assert_string_equal(found, expected);
}

TEST(a_cgroup_holds_its_descendants_and_not_its_namesakes)
{
	assert_true(cgroup_is_within("/a/b", "/a/b"));
	assert_true(cgroup_is_within("/a/b/c", "/a/b"));
	assert_true(cgroup_is_within("/a", "/"));
	assert_false(cgroup_is_within("/a/bc", "/a/b"));
	assert_false(cgroup_is_within("/a", "/a/b"));
}

TEST(each_runtime_s_layout_gives_the_container)
{
	static const char *const layouts[][2] = {
		{"/system.slice/docker-" ID ".scope", ID " "},
		{"/docker/" ID, ID " "},
		{"/default/" ID, ID " "},
		{"/system.slice/nerdctl-" ID ".scope", ID " "},
		{"/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-" ID ".scope", ID " "},
		{"/kubepods/burstable/pod1-2/" ID, ID " "},
		{"/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID, ID " "},
		{"/kubepods.slice/kubepods-pod1.slice/crio-" ID ".scope/container", ID " "},
		{"/machine.slice/libpod-" ID ".scope/container", ID " "},
		{"/libpod_parent/libpod-" ID, ID " "},
		{"/machine.slice/systemd-nspawn@web\\x2d1.service/payload/system.slice/a.service", "web-1 "},
		{"/machine.slice/machine-web.scope/payload", "web "},
		{"/machine.slice/web.scope/payload", "web "},
		{"/lxc.payload.db/init.scope", "db "},
		{"/lxc.payload/db", "db "},
		{"/lxc/101/ns", "101 "},
		{"/lxc.payload.host/system.slice/docker-" ID ".scope", "host " ID " "},
	};

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		assert_owners(layouts[i][0], OWNER_CONTAINER, layouts[i][1]);
}

TEST(monitors_and_virtual_machines_are_in_no_container)
{
	static const char *const paths[] = {
		"/",
		"/system.slice/docker.service",
		"/machine.slice/libpod-conmon-" ID ".scope",
		"/kubepods.slice/crio-conmon-" ID ".scope",
		"/machine.slice/systemd-nspawn@web.service/supervisor",
		"/machine.slice/machine-qemu\\x2d1\\x2dvm.scope/libvirt/vcpu0",
		"/lxc.monitor.db",
		"/lxc.payload.",
		"/docker/0" ID,
	};

	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		assert_owners(paths[i], OWNER_CONTAINER, "");
}

TEST(every_folder_with_a_unit_s_type_is_a_unit)
{
	assert_owners("/user.slice/user@0.service/app.slice/a.service/worker", OWNER_UNIT,
		      "user.slice user@0.service app.slice a.service ");
	assert_owners("/system.slice/_cpu.service", OWNER_UNIT, "system.slice cpu.service ");
	assert_owners("/.service/a.timer/b", OWNER_UNIT, "");
}

TEST(a_folder_name_that_is_too_long_names_nothing)
{
	char path[2 * OWNER_NAME_MAX];

	snprintf(path, sizeof(path), "/lxc.payload.%0300d/a.scope", 0);
	assert_owners(path, OWNER_CONTAINER, "");
	assert_owners(path, OWNER_UNIT, "a.scope ");
}

static void assert_tag(const char *comm, const char *path, const char *expected)
{
	const struct task_name name = {.comm = comm, .membership.cgroup = path};

	assert_string_equal(TASK_TAG(&name), expected);
}

TEST(a_tag_says_only_what_the_name_does_not)
{
	assert_tag("nginx", NULL, "");
	assert_tag("nginx", "/system.slice/nginx.service", "");
	assert_tag("bash", "/user.slice/session-3.scope", "");
	assert_tag("nginx", "/system.slice/nginx@b.service/main", " [nginx@b.service]");
	assert_tag(NULL, "/system.slice/\033.service", " [\\x1b.service]");
	assert_tag("nginx", "/docker/" ID "/system.slice/a.service", " [0123456789ab]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cgroup_holds_its_descendants_and_not_its_namesakes),
		cmocka_unit_test(each_runtime_s_layout_gives_the_container),
		cmocka_unit_test(monitors_and_virtual_machines_are_in_no_container),
		cmocka_unit_test(every_folder_with_a_unit_s_type_is_a_unit),
		cmocka_unit_test(a_folder_name_that_is_too_long_names_nothing),
		cmocka_unit_test(a_tag_says_only_what_the_name_does_not),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
