#include "common/base/path.h"

#include <limits.h>

bool path_is_clean(const char *path) {
    if (!path || path[0] != '/' || strlen(path) >= PATH_MAX)
        return false;
    if (path[1] == '\0')
        return true;
    while (*path == '/') {
        size_t length = strcspn(++path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return false;
        path += length;
    }
    return true;
}

bool path_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '\0' || path[length] == '/');
}

bool path_within_any(const char *path, const char *const *folders) {
    for (; *folders; folders++)
        if (path_within(path, *folders))
            return true;
    return false;
}

char *path_rebase(const char *path, const char *from, const char *to) {
    return path_within(path, from) ? g_build_filename(to, path + strlen(from), NULL) : g_strdup(path);
}

bool path_is_snap(const char *path) {
    return path_within_any(path, STRV("/snap", "/var/lib/snapd/snap")) || g_str_has_suffix(path, "/snap/bin") ||
           strstr(path, "/snap/bin/");
}

bool share_is_unsafe(const char *path, const char *home) {
    g_autofree char *parent = g_path_get_dirname(path);
    for (const char *const *place = STRV(home, "/home", "/root", "/run", "/tmp", STATE_FOLDER); *place; place++)
        if (path_within(*place, path))
            return true;
    return str_equal(parent, "/home") || path_within(path, STATE_FOLDER) ||
           (path_within(path, "/run") && !path_within(path, "/run/media"));
}
