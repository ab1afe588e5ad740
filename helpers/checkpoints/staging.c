#include "helpers/checkpoints/staging.h"

#include "common/trees/folder.h"

#include <git2.h>
#include <sys/mman.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(git_index, git_index_free)

static git_index *index_load(const Repository *repository, View view, const char *path) {
    g_autoptr(GString) text = repository_read(repository, view, path);
    auto_fd int copy = text ? memfd_create("index", MFD_CLOEXEC) : -1;
    if (copy < 0 || !fd_write_all(copy, text->str, text->len))
        return NULL;
    g_autofree char *name = g_strdup_printf("/proc/self/fd/%d", copy);
    git_index *index = NULL;
    return git_index_open(&index, name) == 0 ? index : NULL;
}

/* Those in folder, or with inside false, the others. A folder of "" is all. They belong to the index. */
static void entries_add(GPtrArray *entries, git_index *index, const char *folder, bool inside) {
    for (size_t i = 0; i < git_index_entrycount(index); i++) {
        const git_index_entry *entry = git_index_get_byindex(index, i);
        if ((!*folder || path_below(entry->path, folder)) == inside)
            g_ptr_array_add(entries, (void *)entry);
    }
}

static bool indexes_agree(git_index *old, git_index *new, const char *folder) {
    g_autoptr(GPtrArray) before = g_ptr_array_new();
    g_autoptr(GPtrArray) now = g_ptr_array_new();
    entries_add(before, old, folder, true);
    entries_add(now, new, folder, true);
    if (before->len != now->len)
        return false;
    for (unsigned i = 0; i < before->len; i++) {
        const git_index_entry *a = before->pdata[i];
        const git_index_entry *b = now->pdata[i];
        if (!str_equal(a->path, b->path) || a->mode != b->mode || a->flags != b->flags ||
            !git_oid_equal(&a->id, &b->id))
            return false;
    }
    return true;
}

bool index_is_only_refreshed(const Repository *repository, const char *path) {
    g_autoptr(git_index) old = index_load(repository, VIEW_UNDONE, path);
    g_autoptr(git_index) present = old ? index_load(repository, VIEW_PRESENT, path) : NULL;
    return present && indexes_agree(old, present, "");
}

static int entry_compare(const void *one, const void *other) {
    const git_index_entry *a = *(const git_index_entry *const *)one;
    const git_index_entry *b = *(const git_index_entry *const *)other;
    int order = strcmp(a->path, b->path);
    return order != 0 ? order : git_index_entry_stage(a) - git_index_entry_stage(b);
}

static void number_append(GString *text, guint32 number, unsigned bytes) {
    while (bytes-- > 0)
        g_string_append_c(text, (char)(number >> (8 * bytes)));
}

static void entry_append(GString *text, const git_index_entry *entry) {
    size_t start = text->len;
    const guint32 stamp[] = {(guint32)entry->ctime.seconds,
                             entry->ctime.nanoseconds,
                             (guint32)entry->mtime.seconds,
                             entry->mtime.nanoseconds,
                             entry->dev,
                             entry->ino,
                             entry->mode,
                             entry->uid,
                             entry->gid,
                             entry->file_size};
    for (size_t i = 0; i < G_N_ELEMENTS(stamp); i++)
        number_append(text, stamp[i], 4);
    g_string_append_len(text, (const char *)entry->id.id, GIT_OID_RAWSZ);
    number_append(text, entry->flags, 2);
    if (entry->flags & GIT_INDEX_ENTRY_EXTENDED)
        number_append(text, entry->flags_extended & GIT_INDEX_ENTRY_EXTENDED_FLAGS, 2);
    g_string_append(text, entry->path);
    for (size_t padding = 8 - (text->len - start) % 8; padding > 0; padding--)
        g_string_append_c(text, '\0');
}

/* Version 3 of gitformat-index(5). libgit2 writes one only beside a lock file, and a dry run writes nothing. */
static GString *index_format(GPtrArray *entries) {
    GString *text = g_string_new("DIRC");
    number_append(text, 3, 4);
    number_append(text, entries->len, 4);
    for (unsigned i = 0; i < entries->len; i++)
        entry_append(text, entries->pdata[i]);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[GIT_OID_RAWSZ];
    size_t size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text->str, (gssize)text->len);
    g_checksum_get_digest(checksum, digest, &size);
    return g_string_append_len(text, (const char *)digest, (gssize)size);
}

void index_merge(const Repository *repository, const char *path, const char *folder, const char *reason) {
    g_autoptr(git_index) old = index_load(repository, VIEW_CHECKPOINT, path);
    g_autoptr(git_index) new = index_load(repository, VIEW_PRESENT, path);
    if (!old || !new)
        return;
    if (indexes_agree(old, new, folder)) {
        repository_spare(repository, path, reason);
        return;
    }
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    entries_add(entries, old, folder, true);
    entries_add(entries, new, folder, false);
    g_ptr_array_sort(entries, entry_compare);
    g_autoptr(GString) text = index_format(entries);
    repository_merge(repository, path, text);
}
