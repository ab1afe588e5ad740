#include "helpers/guard/notes.h"

#include "common/trees/folder.h"
#include "helpers/guard/roots.h"

static const unsigned limits[NOTE_KINDS] = {[NOTE_HIDDEN] = 8, [NOTE_STALE] = 3, [NOTE_WORKTREE] = 8};
static GPtrArray *noted[NOTE_KINDS];

void note_add(NoteKind kind, const char *path) {
    noted[kind] = noted[kind] ? noted[kind] : list_new();
    if (noted[kind]->len < limits[kind])
        list_add_unique(noted[kind], path);
}

static GPtrArray *kind_take(NoteKind kind) {
    return noted[kind] ? g_steal_pointer(&noted[kind]) : list_new();
}

GVariant *notes_take(void) {
    g_autoptr(GPtrArray) hidden = kind_take(NOTE_HIDDEN);
    g_autoptr(GPtrArray) stale = kind_take(NOTE_STALE);
    g_autoptr(GPtrArray) pointers = kind_take(NOTE_WORKTREE);
    g_autoptr(GPtrArray) unshared = list_new();
    for (const char *const *path = list_strv(pointers); *path; path++) {
        auto_fd int folder = path_open_parent(*path);
        g_autoptr(GString) marker = tree_read(folder, path_name(*path), PATH_MAX);
        if (marker && marker->str[0] == '/' && !root_of(g_strchomp(marker->str)))
            g_ptr_array_add(unshared, g_path_get_dirname(marker->str));
    }
    return dict_new("hidden", value_bytes_list(list_strv(hidden)), "stale", value_bytes_list(list_strv(stale)),
                    "unshared", value_bytes_list(list_strv(unshared)), NULL);
}
