#include "common/system/writable.h"

#include "common/base/path.h"

#include <sys/stat.h>

char *writable_entry(const char *folder) {
    struct statx st;
    if (statx(AT_FDCWD, folder, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st) == 0 && (st.stx_mask & STATX_BTIME))
        return g_strdup_printf("%llu-%lld.%u", st.stx_ino, st.stx_btime.tv_sec, st.stx_btime.tv_nsec);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
}

char *writable_find(int memory, const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (; memory >= 0 && *folder; *strrchr(folder, '/') = '\0') {
        g_autofree char *entry = writable_entry(folder);
        if (faccessat(memory, entry, F_OK, 0) == 0)
            return g_steal_pointer(&folder);
    }
    return NULL;
}

bool writable_link_leaves(int memory, const char *link, const char *real) {
    g_autofree char *above = g_path_get_dirname(link);
    g_autofree char *folder = path_within(real, above) ? NULL : writable_find(memory, above);
    return folder && !path_within(real, folder);
}
