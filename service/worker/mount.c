/* Turns a user's paths into detached mounts. Each path is opened once, with that user's rights alone, and the mount
 * is made from the descriptor. */
#include "common/mount.h"
#include "common/layout.h"
#include "common/path.h"
#include "common/privilege.h"
#include "common/text.h"
#include "service/worker/never.h"
#include "service/worker/worker.h"

#include <linux/openat2.h>
#include <sys/stat.h>

static bool mount_send(int source, const char *path, bool writable, bool own, GError **error) {
    g_auto(Fds) fds = {0};
    int mount = mount_clone(source, MOUNT_ATTR_NODEV | (writable ? 0 : MOUNT_ATTR_RDONLY));
    GVariant *handle = fds_give(&fds, &mount);
    if (!handle)
        return error_errno(error, "cannot make a mount of it");
    return wire_send(WORKER_FD, "mount", 0,
                     dict_new("path", value_bytes(path), "mount", handle, "own", value_flag(own), NULL), &fds) ||
           error_errno(error, "cannot pass its mount on");
}

static bool source_check(int source, GError **error) {
    struct stat st;
    if (source < 0 && errno == ELOOP)
        return error_set(error, ERROR_DENIED,
                         "a part of that path has become a symbolic link since it was chosen; "
                         "put the real folder back, or make a new sandbox");
    if (source < 0 || fstat(source, &st) < 0)
        return error_set(error, errno == EACCES ? ERROR_DENIED : ERROR_NOT_FOUND, "%s", strerror(errno));
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return error_set(error, ERROR_INVALID, "it is neither a folder nor a regular file");
    if (mount_is_kernel(source))
        return error_set(error, ERROR_DENIED, "it shows kernel objects of the host");
    /* O_PATH checks no access to the file itself. */
    if (faccessat(source, "", S_ISDIR(st.st_mode) ? R_OK | X_OK : R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return error_set(error, ERROR_DENIED, "%s", strerror(errno));
    return true;
}

static bool share_send(GVariant *share, GPtrArray *never, GError **error) {
    const char *path = dict_string(share, "path");
    if (!path_is_clean(path) || path_within_any(path, LAYOUT_KERNEL))
        return error_set(error, ERROR_DENIED, "a sandbox has its own /proc, /sys and /dev");
    /* The path had no links when the user chose it. One that is there now may be a sandbox's doing. */
    auto_fd int source = file_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
    bool optional = dict_flag(share, "optional");
    if (!source_check(source, optional ? NULL : error) || !never_check(never, path, optional ? NULL : error))
        return optional;
    return privilege_raise(true, error) && mount_send(source, path, dict_flag(share, "writable"), false, error) &&
           privilege_raise(false, error);
}

/* The home and volumes are the daemon's own folders, which the owner can reach only through a sandbox. */
static bool storage_send(GPtrArray *stored, GVariant *user, GError **error) {
    for (unsigned i = 0; i < stored->len; i++) {
        GVariant *item = stored->pdata[i];
        auto_fd int folder = open(dict_string(item, "source"), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0 || fchown(folder, (uid_t)dict_number(user, "uid"), (gid_t)dict_number(user, "gid")) < 0)
            return error_errno(error, "cannot open %s", dict_string(item, "source"));
        if (!mount_send(folder, dict_string(item, "path"), dict_flag(item, "writable"), dict_flag(item, "own"), error))
            return error_prefix(error, "%s: ", dict_string(item, "source"));
    }
    return true;
}

GVariant *job_mount(Wire *request, GError **error) {
    g_autoptr(GVariant) user = dict_child(request->body, "user");
    g_autoptr(GPtrArray) shares = dict_children(request->body, "shares");
    g_autoptr(GPtrArray) stored = dict_children(request->body, "stored");
    /* Groups change, so each start takes the ones that the user has then. */
    g_autoptr(GVariant) now = account_lookup(request->body, error);
    if (!now)
        return NULL;
    g_autoptr(GVariant) groups = g_variant_lookup_value(now, "groups", NULL);
    g_autoptr(GVariant) current =
        g_variant_ref_sink(dict_with(user, "groups", groups, "gid", value_number(dict_number(now, "gid")), NULL));
    if (!storage_send(stored, current, error) || !privilege_lower(current, error))
        return NULL;
    g_autoptr(GVariant) policy = dict_child(request->body, "policy");
    g_autoptr(GPtrArray) never = never_expand(policy, dict_string(user, "home"));
    for (unsigned i = 0; i < shares->len; i++) {
        if (!share_send(shares->pdata[i], never, error)) {
            g_autofree char *shown = text_quote(dict_string(shares->pdata[i], "path"));
            g_prefix_error(error, "cannot share %s: ", shown);
            return NULL;
        }
    }
    return dict_new("user", current, "hide", never_to_hide(never), NULL);
}
