#include "helpers/init/confine/image.h"

#include "common/base/path.h"
#include "common/guest/etc.h"
#include "common/protocol/guest.h"
#include "common/protocol/gvisor.h"
#include "common/protocol/layout.h"
#include "common/protocol/vm.h"
#include "common/protocol/wire.h"
#include "common/system/userns.h"
#include "helpers/init/confine/calls.h"
#include "helpers/init/confine/tree.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/wait.h>

#define PATIENCE_SECONDS 10
#define NO_RUN (MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

static char *library_around(const void *address) {
    Dl_info found;
    return dladdr(address, &found) ? realpath(found.dli_fname, NULL) : NULL;
}

static bool libraries_share(const MountTree *tree, GVariant *plan, GError **error) {
    g_autofree char *loader = library_around((void *)getauxval(AT_BASE)); /* NOLINT(performance-no-int-to-ptr) */
    g_autofree char *libc = library_around(stdin);
    g_autofree char *folder = libc ? g_path_get_dirname(libc) : NULL;
    g_auto(GStrv) hidden = dict_strings(plan, "hide");
    if (!loader || !folder)
        return error_set(error, ERROR_FAILED, "cannot find the host's C library");
    if (!root_bind(tree, loader, GUEST_HOST_LOADER, MOUNT_ATTR_NODEV, error) ||
        !root_bind(tree, folder, GUEST_HOST_LIBRARIES, MOUNT_ATTR_NODEV, error))
        return false;
    for (char **path = hidden; *path; path++) {
        bool below = path_within(*path, folder);
        g_autofree char *inside = g_strconcat(GUEST_HOST_LIBRARIES, below ? *path + strlen(folder) : "", NULL);
        if ((below || path_within(folder, *path)) && !root_hide(tree, inside, error))
            return false;
    }
    return true;
}

bool image_furnish(const MountTree *tree, GVariant *plan, GError **error) {
    const char *bundle = certificate_bundle_find();
    auto_fd int live = mount_point_open(tree, LIVE_INSIDE, true, error);
    if (live < 0)
        return false;
    if (bundle && !root_bind(tree, bundle, BUNDLE_INSIDE, NO_RUN, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/sandbox-guest", GUEST_SUDO, MOUNT_ATTR_NODEV, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/sandbox-guest", FILES_INSIDE, MOUNT_ATTR_NODEV, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/sandbox-files", GUEST_HOST_FILES, MOUNT_ATTR_NODEV, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/devcontainer-setup", DEVCONTAINER_INSIDE, MOUNT_ATTR_NODEV, error))
        return false;
    return libraries_share(tree, plan, error);
}

bool image_furnish_for_gvisor(const MountTree *tree, GError **error) {
    auto_fd int deep = mount_point_open(tree, GVISOR_DEEP_FOLDER, true, error);
    if (deep < 0)
        return false;
    return root_bind(tree, LIBEXEC_FOLDER "/sandbox-vm-agent", GUEST_HOST_AGENT, MOUNT_ATTR_NODEV, error);
}

bool image_furnish_for_vm(const MountTree *tree, GError **error) {
    if (!root_bind(tree, LIBEXEC_FOLDER "/sandbox-guest", VM_MODPROBE, MOUNT_ATTR_NODEV, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/sandbox-engine", GUEST_HOST "/engine", MOUNT_ATTR_NODEV, error) ||
        !root_bind(tree, LIBEXEC_FOLDER "/sandbox-runc", GUEST_HOST "/runc", MOUNT_ATTR_NODEV, error))
        return false;
    if (!root_bind(tree, LIBEXEC_FOLDER "/devcontainer", COMPOSE_INSIDE "/devcontainer", MOUNT_ATTR_NODEV, error))
        return false;
    return root_bind(tree, VM_MODPROBE_ON_HOST, GUEST_HOST "/modprobe", MOUNT_ATTR_NODEV, error);
}

/* A namespace belongs to whoever makes it, so that takes a process that is the owner, in the commands' namespace. */
G_GNUC_NORETURN static void maker_run(int commands, GVariant *user, int socket) {
    g_autoptr(GError) error = NULL;
    g_auto(Fds) fds = {0};
    bool ready = (setns(commands, CLONE_NEWUSER) == 0 && setgid((gid_t)dict_number(user, "gid")) == 0 &&
                  setuid((uid_t)dict_number(user, "uid")) == 0) ||
                 error_errno(&error, "cannot enter the user namespace");
    int made = ready ? userns_for_root(user, &error) : -1;
    _exit(!(made < 0 ? wire_send_error(socket, 0, error)
                     : wire_send(socket, "reply", 0, dict_new("namespace", fds_give(&fds, &made), NULL), &fds)));
}

static int root_namespace_make(int commands, GVariant *user, GError **error) {
    int ends[2] = {-1, -1};
    pid_t maker = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    auto_fd int socket = ends[0];
    if (maker == 0)
        maker_run(commands, user, ends[1]);
    fd_close(&ends[1]);
    g_autoptr(Wire) reply = maker > 0 && waitpid(maker, NULL, 0) == maker ? wire_receive(socket) : NULL;
    if (!reply)
        error_format_errno(error, "cannot make root's user namespace");
    return reply && wire_check(reply, error) ? wire_take_fd(reply, "namespace") : -1;
}

int image_make_namespaces(const MountTree *tree, GVariant *user, GError **error) {
    auto_fd int commands = userns_for_image(user, error);
    auto_fd int root = commands < 0 ? -1 : root_namespace_make(commands, user, error);
    auto_fd int mount = root < 0 ? -1 : mount_clone(root, MOUNT_ATTR_RDONLY | NO_RUN);
    if (root >= 0 && mount < 0)
        error_format_errno(error, "cannot make a mount of root's user namespace");
    return mount >= 0 && mount_attach(tree, GUEST_ROOT_NAMESPACE, mount, error) ? fd_steal(&commands) : -1;
}

bool image_join_root(void) {
    auto_fd int namespace = open(GUEST_ROOT_NAMESPACE, O_RDONLY | O_CLOEXEC);
    return namespace >= 0 && setns(namespace, CLONE_NEWUSER) == 0;
}

void image_write_files(GVariant *plan, GVariant *user) {
    pid_t writer = fork();
    if (writer == 0) {
        alarm(PATIENCE_SECONDS);
        if (close_range(STDERR_FILENO + 1, ~0U, 0) == 0 && image_join_root() && setgid(0) == 0 && setuid(0) == 0)
            etc_adapt(plan, user);
        _exit(EXIT_SUCCESS);
    }
    if (writer < 0)
        return;
    calls_serve_child(writer);
    waitpid(writer, NULL, 0);
}
