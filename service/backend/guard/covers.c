#include "service/backend/guard/covers.h"

#include "common/protocol/cover.h"
#include "common/system/mount.h"
#include "service/backend/backend.h"
#include "service/model/project.h"
#include "service/model/workers.h"

#include <sys/mount.h>

#define PATIENCE (30 * SECONDS)
/* With the namespace and the guard's queue, they must fit in one message. */
#define MIRRORS_AT_ONCE 12

/* A detached FUSE mount. Nothing waits for its server until it is used. An image has other users than the owner. */
static int fuse_mount(const Sandbox *sandbox, int fuse) {
    g_autofree char *fd = g_strdup_printf("%d", fuse);
    g_autofree char *uid = g_strdup_printf("%u", sandbox->owner);
    g_autofree char *gid = g_strdup_printf("%u", (unsigned)sandbox->record->user->gid);
    auto_fd int context = fsopen("fuse", FSOPEN_CLOEXEC);
    bool made = context >= 0 && mount_set_option(context, "source", "sandbox-guard") &&
                mount_set_option(context, "fd", fd) && mount_set_option(context, "rootmode", "40000") &&
                mount_set_option(context, "user_id", uid) && mount_set_option(context, "group_id", gid) &&
                mount_set_option(context, "allow_other", NULL) &&
                fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0;
    return made ? fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV) : -1;
}

static int mirror_make(const Sandbox *sandbox, Link *guard, const char *path, GError **error) {
    g_auto(Fds) fds = {0};
    auto_fd int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    auto_fd int mount = fuse < 0 ? -1 : fuse_mount(sandbox, fuse);
    if (mount < 0) {
        error_format_errno(error, "cannot guard git's folders without FUSE, which `modprobe fuse` provides");
        return -1;
    }
    if (!link_send(guard, "serve", dict_new("path", value_bytes(path), "fuse", fds_give(&fds, &fuse), NULL), &fds)) {
        error_format_errno(error, "cannot reach the sandbox's guard");
        return -1;
    }
    return fd_steal(&mount);
}

static char *copy_path(const Sandbox *sandbox, unsigned number) {
    return g_strdup_printf("%s/copy-%u", sandbox->run_folder, number);
}

/* It needs a name only until it is attached. */
static int copy_make(const Sandbox *sandbox, Link *guard, GVariant *cover, unsigned number, GError **error) {
    g_autofree char *path = copy_path(sandbox, number);
    g_auto(Fds) fds = {0};
    unlink(path);
    auto_fd int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool owned = file >= 0 && fchown(file, sandbox->owner, (gid_t)sandbox->record->user->gid) == 0;
    auto_fd int mount = owned ? mount_clone(file, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV) : -1;
    if (mount < 0) {
        error_format_errno(error, "cannot make a copy of the project's settings");
        return -1;
    }
    GVariant *body = dict_new("inode", value_number(dict_number(cover, "inode")), "copy", fds_give(&fds, &file), NULL);
    g_autoptr(Wire) filled = link_call(guard, "fill", body, &fds, error);
    return filled ? fd_steal(&mount) : -1;
}

void covers_tidy(const Sandbox *sandbox) {
    for (unsigned number = 0; number < MIRRORS_AT_ONCE; number++) {
        g_autofree char *path = copy_path(sandbox, number);
        unlink(path);
    }
}

static GVariant *shared_paths(const Sandbox *sandbox) {
    g_autoptr(GPtrArray) shares = shares_in_force(sandbox);
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < shares->len; i++)
        list_add(paths, ((const Share *)shares->pdata[i])->path);
    list_sort(paths);
    return value_bytes_list(list_strv(paths));
}

static bool batch_run(Sandbox *sandbox, GPtrArray *batch, Fds *fds, int writes, GPtrArray *made, GError **error) {
    int namespace = backend_of(sandbox)->open_mount_namespace(sandbox);
    if (namespace < 0)
        return error_set(error, ERROR_FAILED, "the sandbox's init has exited");
    bool apart = backend_of(sandbox)->open_served_root != NULL;
    int served = apart ? backend_of(sandbox)->open_served_root(sandbox) : -1;
    GVariant *request =
        dict_new("served-apart", value_flag(apart), "served", fds_give(fds, &served), "covers", dicts_pack(batch),
                 "shared", shared_paths(sandbox), "user", sandbox->guard.user, "namespace", fds_give(fds, &namespace),
                 "base", value_bytes(root_place(sandbox)), "writes", fds_copy(fds, writes), NULL);
    Job job = {.name = "cover", .user = sandbox->owner, .request = request, .fds = fds, .timeout = PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    g_ptr_array_extend_and_steal(made, dict_children(reply, "made"));
    return reply != NULL;
}

bool covers_make(Sandbox *sandbox, Link *guard, Wire *reply, GPtrArray *made, GError **error) {
    g_autoptr(GPtrArray) covers = dict_children(reply->body, "covers");
    auto_fd int writes = wire_take_fd(reply, "writes");
    for (unsigned next = 0; next < covers->len;) {
        g_autoptr(GPtrArray) batch = dicts_new();
        g_auto(Fds) fds = {0};
        for (; next < covers->len && fds.count < MIRRORS_AT_ONCE; next++) {
            GVariant *cover = covers->pdata[next];
            bool mirror = dict_number(cover, "kind") == COVER_MIRROR;
            bool copy = dict_number(cover, "kind") == COVER_COPY;
            int mount = mirror ? mirror_make(sandbox, guard, dict_string(cover, "path"), error)
                        : copy ? copy_make(sandbox, guard, cover, fds.count, error)
                               : -1;
            if ((mirror || copy) && mount < 0)
                return false;
            /* Built anew, so that the guard's own words can't name one of our descriptors. */
            dicts_add(batch,
                      dict_new("kind", value_number(dict_number(cover, "kind")), "path",
                               value_bytes(dict_string(cover, "path")), "inode",
                               value_number(dict_number(cover, "inode")), "mount", fds_give(&fds, &mount), NULL));
        }
        bool attached = batch_run(sandbox, batch, &fds, writes, made, error);
        covers_tidy(sandbox);
        if (!attached)
            return false;
    }
    return true;
}
