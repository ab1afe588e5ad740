#include "helpers/vm-agent/shares.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "common/system/mount-table.h"
#include "helpers/vm-agent/agent.h"
#include "helpers/vm-agent/boot.h"
#include "helpers/vm-agent/gvisor.h"
#include "helpers/vm-agent/root.h"
#include "helpers/vm-agent/watches.h"

static GPtrArray *wanted;
/* Parents come first. */
static GPtrArray *mounted;

void shares_want(GVariant *message) {
    g_clear_pointer(&wanted, g_ptr_array_unref);
    wanted = dict_children(message, "shares");
    if (!mounted)
        mounted = dicts_new();
}

static bool list_has_path(GPtrArray *shares, const char *path) {
    for (unsigned i = 0; i < shares->len; i++)
        if (str_equal(dict_string(shares->pdata[i], "path"), path))
            return true;
    return false;
}

/* Whether the innermost of our mounts above it is from the export that is always current. */
static bool shows_through(const char *path) {
    GVariant *inner = NULL;
    for (unsigned i = 0; i < mounted->len; i++)
        if (path_within(path, dict_string(mounted->pdata[i], "path")))
            inner = mounted->pdata[i];
    return inner && dict_number(inner, "kind") != VM_SHARE_CACHED;
}

static bool share_mount(GVariant *share, GError **error) {
    const char *path = dict_string(share, "path");
    VmShareKind kind = (VmShareKind)dict_number(share, "kind");
    if (str_equal(path, LIVE_INSIDE) || (kind == VM_SHARE_LATE && shows_through(path)))
        return true;
    /* A late one may cover a file that is mounted already. */
    if (list_has_path(mounted, path) && kind != VM_SHARE_LATE)
        return true;
    g_autofree char *source = g_strconcat(kind == VM_SHARE_CACHED ? SYSTEM_EXPORT : SHARES_EXPORT, path, NULL);
    if (!root_bind(source, path, error))
        return false;
    dicts_add(mounted, share);
    return true;
}

bool shares_apply(GError **error) {
    g_autoptr(GError) first = NULL;
    for (unsigned i = mounted->len; i-- > 0;) {
        const char *path = dict_string(mounted->pdata[i], "path");
        if (list_has_path(wanted, path))
            continue;
        umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW);
        g_ptr_array_remove_index(mounted, i);
    }
    for (unsigned i = 0; i < wanted->len; i++)
        share_mount(wanted->pdata[i], first ? NULL : &first);
    if (first)
        return error_move(error, &first);
    return true;
}

bool shares_alias_home(GError **error) {
    const char *home = dict_string(owner, "home");
    g_autofree char *source = g_strconcat(SHARES_EXPORT, home, NULL);
    if (str_equal(home, HOME_ALIAS))
        return true;
    return root_bind(source, HOME_ALIAS, error);
}

/* virtiofs makes a mount for each of the host's, such as the guard's over .git. */
static bool tree_unmount(const char *path) {
    g_autoptr(GPtrArray) table = mount_table_read(NULL);
    for (unsigned i = table ? table->len : 0; i-- > 0;) {
        const MountEntry *entry = table->pdata[i];
        if (path_within(entry->point, path) && umount2(entry->point, UMOUNT_NOFOLLOW) < 0 && errno == EBUSY)
            return false;
    }
    return true;
}

bool share_release(const char *path, GError **error) {
    if (in_gvisor) {
        watches_release(path);
        gvisor_close_files();
        return true;
    }
    g_autofree char *source = g_strconcat(SHARES_EXPORT, path, NULL);
    for (unsigned i = 0; i < mounted->len; i++) {
        const char *other = dict_string(mounted->pdata[i], "path");
        if (path_within(other, path) && !str_equal(other, path))
            return error_set(error, ERROR_BUSY, "it has mounts inside: unmount those, or stop the sandbox first");
    }
    watches_release(path);
    if (!tree_unmount(path))
        return error_set(error, ERROR_BUSY, "it is in use: end what uses it, or stop the sandbox first");
    for (unsigned i = mounted->len; i-- > 0;)
        if (str_equal(dict_string(mounted->pdata[i], "path"), path))
            g_ptr_array_remove_index(mounted, i);
    tree_unmount(source);
    /* A file server holds each file that the guest's kernel remembers. */
    setting_write("/proc/sys/vm/drop_caches", "2");
    return true;
}
