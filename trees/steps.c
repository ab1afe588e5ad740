#include "trees/steps.h"

#include "trees/folder.h"

#define DRAFT ".sandboxctl-draft"
/* Then for each step the line "OLD-MODE OLD-SIZE NEW-MODE NEW-SIZE PATH", a NUL, and the two sides' data. */
#define JOURNAL_HEADER "sandboxd apply 1\n"

typedef struct {
    int top;
    bool force;
    GHashTable *modes; /* a folder's path to the mode that it gets at the end */
} Play;

/* A read-only folder is opened up for the time being. */
static void folder_unlock(Play *play, int folder, const char *path) {
    struct stat st;
    if (fstat(folder, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU && fchmod(folder, st.st_mode | S_IRWXU) == 0 &&
        !g_hash_table_contains(play->modes, path))
        g_hash_table_insert(play->modes, g_strdup(path), GUINT_TO_POINTER(st.st_mode));
}

static int parent_open(Play *play, const char *path, bool make) {
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_autoptr(GString) way = g_string_new(NULL);
    auto_fd int folder = folder_open(play->top, ".");
    for (char **name = names; folder >= 0 && name[1]; name++) {
        int next = folder_open(folder, *name);
        if (next < 0 && make && errno == ENOENT) {
            folder_unlock(play, folder, way->str);
            next = mkdirat(folder, *name, 0755) == 0 ? folder_open(folder, *name) : -1;
        }
        fd_close(&folder);
        folder = next;
        g_string_append_printf(way, "%s%s", way->len ? "/" : "", *name);
    }
    if (folder >= 0)
        folder_unlock(play, folder, way->str);
    return fd_steal(&folder);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static bool folder_destroy(int parent, const char *name, unsigned depth) {
    auto_fd int folder = folder_open(parent, name);
    g_autoptr(GPtrArray) entries =
        folder >= 0 && depth < DEPTH_LIMIT && fchmod(folder, S_IRWXU) == 0 ? folder_list(folder) : NULL;
    for (unsigned i = 0; entries && i < entries->len; i++) {
        const FolderEntry *entry = entries->pdata[i];
        if (entry->type == DT_DIR ? !folder_destroy(folder, entry->name, depth + 1)
                                  : unlinkat(folder, entry->name, 0) < 0)
            return false;
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

/* A folder that still holds something, such as ignored files, stays unless a file needs its place. */
static bool thing_remove(Play *play, const char *path, const Node *present, const Node *wanted) {
    auto_fd int parent = parent_open(play, path, false);
    if (!S_ISDIR(present->mode))
        return unlinkat(parent, path_name(path), 0) == 0;
    if (unlinkat(parent, path_name(path), AT_REMOVEDIR) == 0)
        return true;
    return errno == ENOTEMPTY && (wanted->mode == 0 || (play->force && folder_destroy(parent, path_name(path), 0)));
}

static bool draft_write(int parent, const Node *node, bool durable) {
    size_t size = 0;
    const char *data = node_data(node, &size);
    g_autofree char *target = S_ISLNK(node->mode) ? g_strndup(data, size) : NULL;
    if (target)
        return symlinkat(target, parent, DRAFT) == 0;
    auto_fd int file = openat(parent, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 && fd_write_all(file, data, size) && fchmod(file, node->mode & 0777) == 0 &&
           (!durable || fdatasync(file) == 0);
}

/* A power cut must not leave a part of the new file in the place of the user's. */
static bool thing_make(Play *play, const char *path, const Node *node, bool replaces) {
    auto_fd int parent = parent_open(play, path, true);
    if (parent >= 0 && S_ISDIR(node->mode)) {
        g_hash_table_insert(play->modes, g_strdup(path), GUINT_TO_POINTER(node->mode));
        return mkdirat(parent, path_name(path), S_IRWXU) == 0 || errno == EEXIST;
    }
    if (parent >= 0 && draft_write(parent, node, replaces && !play->force) &&
        renameat(parent, DRAFT, parent, path_name(path)) == 0)
        return true;
    int failure = errno;
    unlinkat(parent, DRAFT, 0);
    errno = failure;
    return false;
}

static bool present_load(const Play *play, const char *path, Node *present, GError **error) {
    auto_fd int thing = play->force ? tree_open(play->top, path, O_PATH | O_NOFOLLOW) : -1;
    struct stat st;
    present->mode = thing >= 0 && fstat(thing, &st) == 0 ? st.st_mode : 0;
    return play->force || node_load(play->top, path, present, error);
}

/* Also what an interruption can leave: nothing between two kinds of thing, a folder before its mode is set, or after a
 * power cut, an empty file. */
static bool present_is_expected(const Node *present, const Node *from, const Node *to) {
    if (node_equal(present, from) || node_equal(present, to))
        return true;
    if (present->mode == 0)
        return (from->mode & S_IFMT) != (to->mode & S_IFMT);
    if (S_ISDIR(present->mode))
        return S_ISDIR(from->mode) || S_ISDIR(to->mode);
    return S_ISREG(present->mode) && g_bytes_get_size(present->data) == 0;
}

static bool step_play(Play *play, const Change *step, bool backward, bool making, GPtrArray *skipped, GError **error) {
    const Node *from = backward ? &step->new : &step->old;
    const Node *to = backward ? &step->old : &step->new;
    g_auto(Node) present = {0};
    if (step->held || (making && to->mode == 0))
        return true;
    auto_fd int parent = making || play->force ? -1 : parent_open(play, step->path, false);
    if (parent >= 0)
        unlinkat(parent, DRAFT, 0);
    if (!present_load(play, step->path, &present, error))
        return false;
    if (!play->force && !present_is_expected(&present, from, to)) {
        list_add_unique(skipped, step->path);
        return true;
    }
    if (making)
        return (!play->force && node_equal(&present, to)) || thing_make(play, step->path, to, present.mode != 0) ||
               path_error("write", step->path, error);
    bool in_the_way = present.mode != 0 && (to->mode == 0 || S_ISDIR(present.mode) != S_ISDIR(to->mode));
    return !in_the_way || thing_remove(play, step->path, &present, to) || path_error("remove", step->path, error);
}

static void modes_settle(const Play *play) {
    g_autoptr(GList) paths = g_list_reverse(g_list_sort(g_hash_table_get_keys(play->modes), (GCompareFunc)strcmp));
    for (GList *link = paths; link; link = link->next) {
        auto_fd int folder = tree_open(play->top, link->data, O_RDONLY | O_DIRECTORY);
        struct stat st;
        if (folder >= 0 && fstat(folder, &st) == 0)
            fchmod(folder, (st.st_mode & (S_ISGID | S_ISVTX)) |
                               (GPOINTER_TO_UINT(g_hash_table_lookup(play->modes, link->data)) & 0777));
    }
}

bool steps_play(GPtrArray *steps, int top, StepFlags flags, GPtrArray *skipped, GError **error) {
    g_autoptr(GHashTable) modes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Play play = {top, flags & STEPS_FORCE, modes};
    bool ok = true;
    umask(022);
    for (unsigned i = steps->len; ok && i-- > 0;)
        ok = step_play(&play, steps->pdata[i], flags & STEPS_BACKWARD, false, skipped, error);
    for (unsigned i = 0; ok && i < steps->len; i++)
        ok = step_play(&play, steps->pdata[i], flags & STEPS_BACKWARD, true, skipped, error);
    modes_settle(&play);
    return ok;
}

bool journal_write(GPtrArray *steps, int fd, GError **error) {
    bool ok = fd_write_all(fd, JOURNAL_HEADER, strlen(JOURNAL_HEADER));
    for (unsigned i = 0; ok && i < steps->len; i++) {
        const Change *step = steps->pdata[i];
        size_t sizes[2];
        const char *data[] = {node_data(&step->old, &sizes[0]), node_data(&step->new, &sizes[1])};
        g_autofree char *head =
            g_strdup_printf("%u %zu %u %zu %s", step->old.mode, sizes[0], step->new.mode, sizes[1], step->path);
        ok = fd_write_all(fd, head, strlen(head) + 1) && fd_write_all(fd, data[0], sizes[0]) &&
             fd_write_all(fd, data[1], sizes[1]);
    }
    return (ok && fsync(fd) == 0) || error_errno(error, "cannot keep a copy of what would be replaced");
}

static bool side_read(GBytes *journal, size_t *at, char **words, Node *node) {
    guint64 size = g_ascii_strtoull(words[1], NULL, 10);
    node->mode = (mode_t)g_ascii_strtoull(words[0], NULL, 10);
    if (size > g_bytes_get_size(journal) - *at)
        return false;
    node->data = node_is_leaf(node) ? g_bytes_new_from_bytes(journal, *at, size) : NULL;
    *at += size;
    return true;
}

GPtrArray *journal_read(int fd, GError **error) {
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    g_autoptr(GBytes) journal = file ? g_mapped_file_get_bytes(file) : g_bytes_new(NULL, 0);
    g_autoptr(GPtrArray) steps = changes_new();
    size_t size = 0;
    const char *text = g_bytes_get_data(journal, &size);
    size_t at = strlen(JOURNAL_HEADER);
    bool ok = size >= at && memcmp(text, JOURNAL_HEADER, at) == 0;
    while (ok && at < size) {
        g_auto(GStrv) words = g_strsplit(memchr(text + at, '\0', size - at) ? text + at : "", " ", 5);
        g_auto(Node) old = {0};
        g_auto(Node) new = {0};
        at += strnlen(text + at, size - at) + 1;
        ok = g_strv_length(words) == 5 && side_read(journal, &at, words, &old) &&
             side_read(journal, &at, words + 2, &new);
        if (ok)
            changes_add(steps, words[4], &old, &new);
    }
    if (!ok)
        error_format(error, ERROR_FAILED, "the record of the interrupted apply is damaged, or from a newer release");
    return ok ? g_steal_pointer(&steps) : NULL;
}
