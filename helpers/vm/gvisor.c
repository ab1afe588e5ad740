/* Starts runsc, with the guest's agent as its first process. */
#include "common/protocol/gvisor.h"
#include "common/protocol/guest.h"
#include "common/protocol/vm.h"
#include "common/system/userns.h"
#include "helpers/vm/launcher.h"

#include <json.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#define BUNDLE "/run"
#define YEAR_NEEDED 2024
/* --directfs would let gVisor's kernel remove a mount point, since it isn't in the mount namespace that has it. With a
 * cache, a file would stay open for writing after its program had closed it, and the host could neither run nor replace
 * it. The host's sockets are those that any sandbox can reach. */
#define OPTIONS                                                                                                        \
    "--root=/run/runsc", "--ignore-cgroups", "--platform=systrap", "--network=host", "--overlay2=none",                \
        "--file-access=shared", "--directfs=false", "--dcache=0", "--host-uds=open"

/* Group 65534 is what the owner's other groups look like: the host decides on those.
 */
static const char spec_form[] =
    "{'ociVersion': '1.0.0', 'root': {'path': '" VM_ROOT "'},"
    " 'process': {'user': {'uid': 0, 'gid': 0, 'additionalGids': [65534]}, 'cwd': '/', 'env': ['HOME=/'],"
    "  'args': ['" GUEST_HOST_LOADER "', '--inhibit-cache', '--library-path', '" GUEST_HOST_LIBRARIES "',"
    "           '" GUEST_HOST_AGENT "'],"
    "  'rlimits': [{'type': 'RLIMIT_NOFILE', 'soft': 524288, 'hard': 524288}],"
    "  'capabilities': {'bounding': ['CAP_SYS_ADMIN', 'CAP_SETUID', 'CAP_SETGID', 'CAP_DAC_OVERRIDE'],"
    "                   'permitted': ['CAP_SYS_ADMIN', 'CAP_SETUID', 'CAP_SETGID', 'CAP_DAC_OVERRIDE'],"
    "                   'effective': ['CAP_SYS_ADMIN', 'CAP_SETUID', 'CAP_SETGID', 'CAP_DAC_OVERRIDE']}},"
    " 'mounts': [{'destination': '/dev/shm', 'type': 'tmpfs', 'options': ['mode=1777']}],"
    " 'linux': {'rootfsPropagation': 'rslave', 'namespaces': [{'type': 'pid'}, {'type': 'mount'}]}}";

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* For users, or for groups: see GVISOR_USERS. */
typedef struct {
    char *gofer;
    char *agent;
    char *root;
} Maps;

static void maps_clear(Maps *maps) {
    g_free(maps->gofer);
    g_free(maps->agent);
    g_free(maps->root);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Maps, maps_clear)

/* Without an image there is no ID but the owner's. */
static Maps maps_make(guint32 own, bool image) {
    if (!image)
        return (Maps){g_strdup_printf("0 %u 1\n", own), g_strdup_printf("%u 0 1\n", own),
                      g_strdup_printf("0 %u 1\n", own)};
    g_autoptr(GString) others = g_string_new(NULL);
    if (own > 1)
        g_string_append_printf(others, "1 1 %u\n", MIN(own, BLOCK_SIZE_IDS) - 1);
    if (own < BLOCK_SIZE_IDS - 1)
        g_string_append_printf(others, "%u %u %u\n", own + 1, own + 1, BLOCK_SIZE_IDS - own - 1);
    char *swap = g_strdup_printf("0 %u 1\n%u 0 1\n%s", own, own, others->str);
    return (Maps){swap, g_strdup(swap), g_strdup_printf("0 0 1\n%u %u 1\n%s", own, own, others->str)};
}

static void variable_add(json_object *spec, const char *name, const char *value) {
    g_autofree char *assignment = g_strconcat(name, "=", value, NULL);
    json_object_array_add(json_object_object_get(json_object_object_get(spec, "process"), "env"),
                          json_object_new_string(assignment));
}

static bool spec_write(const Maps *users, const Maps *groups, GError **error) {
    g_autoptr(json_object) spec = json_tokener_parse(spec_form);
    struct utsname system = {0};
    uname(&system);
    json_object_object_add(spec, "hostname", json_object_new_string(system.nodename));
    variable_add(spec, GVISOR_USERS, users->agent);
    variable_add(spec, GVISOR_GROUPS, groups->agent);
    variable_add(spec, GVISOR_ROOT_USERS, users->root);
    variable_add(spec, GVISOR_ROOT_GROUPS, groups->root);
    if (json_object_to_file(BUNDLE "/config.json", spec) < 0)
        return error_errno(error, "cannot write runsc's settings");
    return true;
}

static bool namespace_enter(GError **error) {
    auto_fd int image = open(GUEST_ROOT_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (image < 0 ? errno != ENOENT : setns(image, CLONE_NEWUSER) < 0)
        return error_errno(error, "cannot get the rights of the image's root");
    g_auto(Maps) users = maps_make(getuid(), image >= 0);
    g_auto(Maps) groups = maps_make(getgid(), image >= 0);
    if (!spec_write(&users, &groups, error))
        return false;
    if (!userns_enter(users.gofer, groups.gofer, error))
        return error_prefix(error, "runsc needs user namespaces, which this machine may restrict: ");
    return true;
}

/* Its version is a date, such as release-20240729.0 or 0.0~20240729.0. */
static bool version_check(GError **error) {
    g_autofree char *said = NULL;
    if (!g_spawn_sync(NULL, (char **)STRV(GVISOR_RUNSC, "--version"), NULL, G_SPAWN_STDIN_FROM_DEV_NULL, NULL, NULL,
                      &said, NULL, NULL, error))
        return false;
    const char *date = strstr(said, "20");
    if (date && g_ascii_strtoull(date, NULL, 10) / 10000 >= YEAR_NEEDED)
        return true;
    return error_set(error, ERROR_UNSUPPORTED,
                     "it needs runsc of %d or later, on Debian 12 from its backports, and this is '%s'", YEAR_NEEDED,
                     g_strdelimit(g_strchomp(said), "\n", '\0'));
}

GVariant *gvisor_start(Machine *machine, Wire *request, GError **error) {
    auto_fd int channel = wire_take_fd(request, "channel");
    machine->name = "runsc";
    open_files_raise();
    mkdir(VM_ROOT GVISOR_PLACEHOLDER, 0700);
    if (!namespace_enter(error))
        return NULL;
    auto_fd int points = seccheck_listen(error);
    if (points < 0)
        return NULL;
    const char *const *argv = STRV(GVISOR_RUNSC, OPTIONS, "--pod-init-config", SECCHECK_SETTINGS, "run", "--pass-fd",
                                   G_STRINGIFY(GVISOR_POINTS_FD), "--bundle", BUNDLE, "guest");
    if (!g_spawn_async_with_pipes_and_fds(NULL, argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, channel, -1, -1,
                                          &points, &(int){GVISOR_POINTS_FD}, 1, &machine->child, NULL, NULL, NULL,
                                          error))
        return NULL;
    /* While it starts. No command runs before our reply. */
    return version_check(error) ? dict_new(NULL) : NULL;
}
