#include "helpers/checkpoints/restore.h"

#include "common/trees/folder.h"
#include "common/trees/swap.h"

typedef struct {
    const Session *session;
    const char *area;
    int top;
    Outcome *outcome;
    GTree *modes;       /* a folder's path to the mode that it gets at the end, children first */
    GHashTable *failed; /* of Difference */
    GPtrArray *kept;    /* paths in the area */
    char *last_path;    /* most files have the folder of the one before */
    int last;
} Restore;

static int path_compare_reversed(const void *a, const void *b, void *unused) {
    return strcmp(b, a);
}

static char *path_show(const Restore *restore, const char *path) {
    return g_build_filename(str_equal(restore->area, AREA_WORKSPACE) ? "" : restore->area, path, NULL);
}

static void failure_note(Restore *restore, const char *path) {
    const char *reason = errno == EBADMSG   ? "the checkpoint's copy is damaged"
                         : errno == ESTALE  ? "it was changed meanwhile"
                         : errno == ETXTBSY ? "a program has it open for writing"
                                            : strerror(errno);
    g_autofree char *shown = path_show(restore, path);
    dicts_add(restore->outcome->failed, dict_new("path", value_bytes(shown), "reason", value_text(reason), NULL));
}

/* A folder that keeps its owner out is opened up for the time being. */
static void folder_unlock(Restore *restore, int folder, const char *path) {
    struct stat st;
    if (fstat(folder, &st) < 0 || (st.st_mode & S_IRWXU) == S_IRWXU || !thing_chmod(folder, st.st_mode | S_IRWXU))
        return;
    if (!g_tree_lookup(restore->modes, path))
        g_tree_insert(restore->modes, g_strdup(path), GUINT_TO_POINTER(st.st_mode));
}

/* The result is valid until the next call. */
static int parent_open(Restore *restore, const char *path) {
    g_autofree char *wanted = g_strndup(path, (size_t)(path_name(path) - path));
    if (restore->last >= 0 && str_equal(wanted, restore->last_path))
        return restore->last;
    fd_close(&restore->last);
    restore->last = fcntl(restore->top, F_DUPFD_CLOEXEC, 3);
    char *name = wanted;
    for (char *slash; restore->last >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        int next = tree_open(restore->last, name, O_PATH | O_DIRECTORY);
        if (next >= 0)
            folder_unlock(restore, next, wanted);
        *slash = '/';
        fd_close(&restore->last);
        restore->last = next;
    }
    g_free(restore->last_path);
    restore->last_path = g_steal_pointer(&wanted);
    return restore->last;
}

/* What the user has saved since the last checkpoint is in none. The time of change can't tell: it also moves when
 * another name of the file is removed. */
static bool present_is_expected(int parent, const char *name, const Entry *expected) {
    Entry present = {0};
    guint64 size = 0;
    if (!entry_examine(parent, name, &present, &size))
        return errno == ENOENT;
    errno = ESTALE;
    if (!expected->mode || !stamp_is_same_thing(&present.stamp, &expected->stamp))
        return false;
    return !S_ISREG(present.mode) ||
           (present.stamp.modified == expected->stamp.modified && (expected->omission || size == expected->blob.size));
}

/* By its contents, which also tell what a time too recent to be trusted can't. */
static bool thing_matches(int parent, const char *name, const Entry *entry) {
    Entry present = {0};
    guint64 size = 0;
    char target[PATH_MAX];
    if (!entry_examine(parent, name, &present, &size) || (present.mode & S_IFMT) != (entry->mode & S_IFMT))
        return false;
    if (S_ISLNK(present.mode)) {
        ssize_t length = readlinkat(parent, name, target, sizeof target);
        present.blob = blob_measure(target, (size_t)MAX(length, 0));
    } else if (S_ISREG(present.mode) && size == entry->blob.size) {
        auto_fd int file = tree_open(parent, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);
        if (file < 0 || !blob_measure_file(file, size, &present.blob))
            return false;
    } else {
        return S_ISFIFO(present.mode);
    }
    return blob_equal(&present.blob, &entry->blob);
}

typedef struct {
    const Restore *restore;
    const Difference *difference;
} Step;

static bool thing_is_known(int parent, const char *name, const void *data) {
    const Difference *difference = ((const Step *)data)->difference;
    const Entry *is = &difference->is;
    if (!present_is_expected(parent, name, is))
        return thing_matches(parent, name, &difference->was);
    bool comparable = S_ISREG(is->mode) && is->mode & S_IRUSR && !is->omission;
    return !comparable || is->stamp.changed != 0 || thing_matches(parent, name, is);
}

static Swap swap_of(const Step *step, int parent) {
    return (Swap){parent, step->difference->path,   thing_is_known,
                  step,   .sandboxes_frozen = true, .kept = step->restore->kept};
}

/* A rename replaces anything but a folder. */
static bool difference_needs_removal(const Difference *difference) {
    if (!difference->is.mode)
        return false;
    return !difference->was.mode || difference->precious ||
           S_ISDIR(difference->was.mode) != S_ISDIR(difference->is.mode);
}

static bool thing_remove(Restore *restore, const Difference *difference) {
    const char *name = path_name(difference->path);
    int parent = parent_open(restore, difference->path);
    if (parent < 0 || !present_is_expected(parent, name, &difference->is))
        return false;
    g_tree_remove(restore->modes, difference->path);
    Step step = {restore, difference};
    Swap swap = swap_of(&step, parent);
    if (difference->precious)
        return swap_keep(&swap, name);
    if (!S_ISDIR(difference->is.mode))
        return swap_remove(&swap);
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

/* A file that replaces another gets the present time, or a build would take what it made of the other for current. */
static bool file_fill(int file, const void *data) {
    const Step *step = data;
    const Difference *difference = step->difference;
    const Entry *entry = &difference->was;
    gint64 modified = (gint64)entry->stamp.modified;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {modified / 1000000000, modified % 1000000000}};
    if (!packs_extract(step->restore->session->packs, &entry->blob, file) || fchmod(file, entry->mode & 0777) < 0)
        return false;
    return difference->is.mode || modified < 0 || futimens(file, times) == 0;
}

static bool draft_make(const Restore *restore, const Swap *swap, const Entry *entry) {
    if (S_ISREG(entry->mode))
        return swap_draft_file(swap, file_fill);
    if (S_ISFIFO(entry->mode))
        return swap_draft_fifo(swap, entry->mode & 0777);
    g_autofree char *target = packs_read(restore->session->packs, &entry->blob);
    return target && swap_draft_link(swap, target);
}

static bool thing_make(Restore *restore, const Difference *difference) {
    static const Entry nothing;
    const char *name = path_name(difference->path);
    const Entry *present = difference_needs_removal(difference) ? &nothing : &difference->is;
    int parent = parent_open(restore, difference->path);
    if (parent < 0)
        return false;
    if (S_ISDIR(difference->was.mode)) {
        if (*name && !present->mode && mkdirat(parent, name, S_IRWXU) < 0 && errno != EEXIST)
            return false;
        g_tree_insert(restore->modes, g_strdup(difference->path), GUINT_TO_POINTER(difference->was.mode));
        return true;
    }
    Step step = {restore, difference};
    Swap swap = swap_of(&step, parent);
    if (!present_is_expected(parent, name, present) || !draft_make(restore, &swap, &difference->was))
        return false;
    bool taken = present->mode && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    return taken ? swap_replace(&swap) : swap_create(&swap);
}

static gboolean mode_set(void *path, void *mode, void *data) {
    Restore *restore = data;
    auto_fd int folder = tree_open(restore->top, path, O_PATH | O_DIRECTORY);
    if (folder < 0 || !thing_chmod(folder, GPOINTER_TO_UINT(mode)))
        failure_note(restore, path);
    return false;
}

static void differences_play(Restore *restore, GPtrArray *differences) {
    for (unsigned i = differences->len; i-- > 0;) {
        Difference *difference = differences->pdata[i];
        if (difference->spare || !difference_needs_removal(difference) || thing_remove(restore, difference))
            continue;
        failure_note(restore, difference->path);
        g_hash_table_add(restore->failed, difference);
    }
    fd_close(&restore->last);
    for (unsigned i = 0; i < differences->len; i++) {
        const Difference *difference = differences->pdata[i];
        if (difference->spare || !difference->was.mode || g_hash_table_contains(restore->failed, difference))
            continue;
        if (!thing_make(restore, difference))
            failure_note(restore, difference->path);
    }
    fd_close(&restore->last);
}

bool restore_run(const Session *session, const char *area, GPtrArray *differences, Outcome *outcome, GError **error) {
    const char *path = session_area_path(session, area);
    umask(0);
    auto_fd int top = session_open_area(session, area);
    if (top < 0 && errno == ENOENT && mkdir(path, S_IRWXU) == 0)
        top = session_open_area(session, area);
    if (top < 0)
        return path_error("open", path, error);
    g_autoptr(GTree) modes = g_tree_new_full(path_compare_reversed, NULL, g_free, NULL);
    g_autoptr(GHashTable) failed = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) kept = list_new();
    Restore restore = {session, area, top, outcome, modes, failed, kept, NULL, -1};
    folder_unlock(&restore, top, "");
    auto_fd int readable = folder_open(top, ".");
    if (readable < 0)
        return path_error("open", path, error);
    differences_play(&restore, differences);
    g_free(restore.last_path);
    for (unsigned i = 0; i < kept->len; i++)
        g_ptr_array_add(outcome->set_aside, path_show(&restore, kept->pdata[i]));
    g_tree_foreach(modes, mode_set, &restore);
    if (syncfs(readable) != 0)
        return path_error("write", path, error);
    return true;
}
