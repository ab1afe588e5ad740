#include "common/writable.h"

#include "common/path.h"

#include <sys/stat.h>

#define MEMORY_FOLDER ".local/state/sandboxd/writable-1"

static GPtrArray *entries_of(const char *home, const char *folder) {
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, folder, -1);
    GPtrArray *entries = list_new();
    struct statx st;
    g_ptr_array_add(entries, g_build_filename(home, MEMORY_FOLDER, digest, NULL));
    if (statx(AT_FDCWD, folder, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st) == 0 && (st.stx_mask & STATX_BTIME))
        g_ptr_array_add(entries, g_strdup_printf("%s/" MEMORY_FOLDER "/%llu-%lld.%u", home, st.stx_ino,
                                                 st.stx_btime.tv_sec, st.stx_btime.tv_nsec));
    return entries;
}

bool writable_remember(const char *home, const char *folder) {
    /* A sandbox that was given the whole home has been trusted with the user's tools and settings already. */
    if (path_within(home, folder))
        return true;
    g_autofree char *memory = g_build_filename(home, MEMORY_FOLDER, NULL);
    g_autoptr(GPtrArray) entries = entries_of(home, folder);
    if (g_mkdir_with_parents(memory, 0700) < 0)
        return false;
    for (const char *const *entry = list_strv(entries); *entry; entry++)
        if (symlink(folder, *entry) < 0 && errno != EEXIST)
            return false;
    return true;
}

static bool folder_is_remembered(const char *home, const char *folder) {
    g_autoptr(GPtrArray) entries = entries_of(home, folder);
    for (const char *const *entry = list_strv(entries); *entry; entry++)
        if (faccessat(AT_FDCWD, *entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

/* The programs of one folder ask about the same folders above them, over and over. */
static bool folder_was_writable(const char *home, const char *folder) {
    static GHashTable *answers;
    void *answer = NULL;
    answers = answers ? answers : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!g_hash_table_lookup_extended(answers, folder, NULL, &answer)) {
        answer = GINT_TO_POINTER(folder_is_remembered(home, folder));
        g_hash_table_insert(answers, g_strdup(folder), answer);
    }
    return answer != NULL;
}

char *writable_find(const char *home, const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (; *folder && !path_within(home, folder); *strrchr(folder, '/') = '\0')
        if (folder_was_writable(home, folder))
            return g_steal_pointer(&folder);
    return NULL;
}

bool writable_link_leaves(const char *home, const char *link, const char *real) {
    g_autofree char *above = g_path_get_dirname(link);
    g_autofree char *folder = writable_find(home, above);
    return folder && !path_within(real, folder);
}
