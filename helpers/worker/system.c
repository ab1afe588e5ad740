#include "helpers/worker/system.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"
#include "common/system/mount-table.h"
#include "common/system/mount.h"

#include <sys/stat.h>

static bool path_is_below_system(const char *path) {
    return path_within_any(path, LAYOUT_SYSTEM) && !g_strv_contains(LAYOUT_SYSTEM, path);
}

/* The screen's mounts know no groups, so nothing could pass through such a folder. All in it is refused anyway. */
static char *private_folder_above(const char *path) {
    for (const char *end = path; (end = strchr(end + 1, '/'));) {
        g_autofree char *above = g_strndup(path, (size_t)(end - path));
        struct stat st;
        if (path_is_below_system(above) && stat(above, &st) == 0 && !(st.st_mode & S_IXOTH))
            return g_steal_pointer(&above);
    }
    return NULL;
}

static void blank_add(GPtrArray *blanks, const char *path, const char *const *taken) {
    if (path && !path_within_any(path, taken) && g_file_test(path, G_FILE_TEST_IS_DIR))
        list_add_unique(blanks, path);
}

static GPtrArray *blanks_find(const Homes *homes, const char *const *taken) {
    GPtrArray *blanks = list_new();
    for (const char *const *home = list_strv(homes->homes); *home; home++) {
        if (!path_is_below_system(*home))
            continue;
        g_autofree char *above = private_folder_above(*home);
        blank_add(blanks, above ? above : *home, taken);
    }
    for (const char *const *path = taken; *path; path++) {
        g_autofree char *above = private_folder_above(*path);
        blank_add(blanks, above, taken);
    }
    return blanks;
}

/* A chroot under /opt often has the host's /proc and /dev mounted in it. */
static bool mount_is_wanted(const MountEntry *entry) {
    g_autofree char *above = private_folder_above(entry->point);
    auto_fd int point = above ? -1 : open(entry->point, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;
    if (point < 0 || mount_id(point) != entry->id || fstat(point, &st) < 0)
        return false;
    return (st.st_mode & S_IROTH) && (!S_ISDIR(st.st_mode) || (st.st_mode & S_IXOTH));
}

SystemView system_view_new(GPtrArray *table, const Homes *homes, const char *const *taken) {
    SystemView view = {list_new(), blanks_find(homes, taken)};
    g_autoptr(GPtrArray) left_out = list_new();
    for (const char *const *path = LAYOUT_SYSTEM; *path; path++)
        if (!g_file_test(*path, G_FILE_TEST_IS_SYMLINK) && access(*path, R_OK | X_OK) == 0)
            list_add(view.points, *path);
    for (unsigned i = 0; i < table->len; i++) {
        const MountEntry *entry = table->pdata[i];
        if (!path_is_below_system(entry->point) || path_within_any(entry->point, taken) ||
            path_within_any(entry->point, list_strv(view.blanks)) || path_within_any(entry->point, list_strv(left_out)))
            continue;
        if (mount_type_is_kernel(entry->type))
            list_add(left_out, entry->point);
        else if (mount_is_wanted(entry))
            list_add(view.points, entry->point);
    }
    return view;
}

void system_view_clear(SystemView *view) {
    g_ptr_array_unref(view->points);
    g_ptr_array_unref(view->blanks);
}
