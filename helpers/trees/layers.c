/* The jobs that make a layer. */
#include "common/trees/folder.h"
#include "common/trees/overlay.h"
#include "helpers/trees/copy.h"
#include "helpers/trees/jobs.h"
#include "helpers/trees/watch.h"

#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/vfs.h>

/* The descriptors of a copy, which are opened as root. */
typedef struct {
    int store;
    int target;
    int index;
    int earlier;
    int earlier_index;
} Ends;

static void ends_clear(Ends *ends) {
    fd_close(&ends->store);
    fd_close(&ends->target);
    fd_close(&ends->index);
    fd_close(&ends->earlier);
    fd_close(&ends->earlier_index);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Ends, ends_clear)

static int index_open(const char *layer, int flags) {
    g_autofree char *path = layer ? g_strconcat(layer, ".index", NULL) : NULL;
    return path ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

static bool ends_open(Ends *ends, const char *target, const char *earlier, bool indexed, GError **error) {
    g_autofree char *parent = g_path_get_dirname(target);
    *ends = (Ends){-1, -1, -1, earlier ? open(earlier, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
                   index_open(earlier, O_RDONLY)};
    if (g_mkdir_with_parents(parent, 0700) == 0 && mkdir(target, 0700) == 0 &&
        (ends->store = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
        (ends->target = open(target, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
        (!indexed || (ends->index = index_open(target, O_WRONLY | O_CREAT | O_EXCL)) >= 0))
        return true;
    return error_errno(error, "cannot make %s", target);
}

static Copy copy_between(int source, const Ends *ends) {
    umask(0);
    return (Copy){source, ends->target, ends->index, ends->earlier, ends->earlier_index};
}

int real_open(const char *path, GError **error) {
    int folder = file_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    if (folder < 0)
        path_error("open the project", path, error);
    return folder;
}

/* Leaves the Ends. */
bool root_make_layer(JobContext *job, GError **error) {
    g_auto(Ends) ends;
    if (!ends_open(&ends, dict_string(job->request, "target"), dict_string(job->request, "earlier"), true, error))
        return false;
    if (fchown(ends.target, (uid_t)dict_number(job->owner, "uid"), (gid_t)dict_number(job->owner, "gid")) < 0)
        return error_errno(error, "cannot make a layer");
    job->prepared = g_memdup2(&ends, sizeof ends);
    ends = (Ends){-1, -1, -1, -1, -1};
    return true;
}

/* Copies a project, with its owner's rights. The copy is on the disk at the end: a file that a power cut had emptied
 * would be the base of every diff and merge, and the sandbox could commit it. */
GVariant *job_freeze(JobContext *job, GError **error) {
    GVariant *body = job->request;
    g_autoptr(GVariant) about = dict_child(body, "project");
    g_autofree Ends *prepared = job->prepared;
    g_auto(Ends) ends = *prepared;
    auto_fd int source = real_open(dict_string(about, "workspace"), error);
    g_autoptr(Project) project = project_new(about);
    g_autoptr(GPtrArray) hidden = list_new();
    g_autoptr(GPtrArray) redacted = list_new();
    g_autoptr(GPtrArray) unreadable = list_new();
    g_autoptr(Flush) flush = flush_new(ends.target);
    Copy copy = copy_between(source, &ends);
    copy.flush = flush;
    copy.on_top = dict_flag(body, "on-top");
    copy.project = project;
    copy.hidden = hidden;
    copy.redacted = redacted;
    copy.unreadable = unreadable;
    if (source < 0 || !copy_run(&copy, error))
        return NULL;
    flush_add(flush, ends.index);
    flush_add(flush, ends.store);
    if (!flush_finish(flush, error))
        return NULL;
    return dict_new("on-top", value_flag(copy.on_top), "files", value_number(copy.files), "copied",
                    value_number(copy.copied), "hidden", value_bytes_list(list_strv(hidden)), "redacted",
                    value_bytes_list(list_strv(redacted)), "unreadable", value_bytes_list(list_strv(unreadable)), NULL);
}

static bool raw_copy(int source, const char *target, const char *earlier, bool indexed, GError **error) {
    g_auto(Ends) ends;
    if (!ends_open(&ends, target, earlier, indexed, error))
        return false;
    Copy copy = copy_between(source, &ends);
    return copy_run(&copy, error);
}

static int raw_open(const char *path, GError **error) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        error_format_errno(error, "cannot open %s", path);
    return folder;
}

bool layer_duplicate(const char *source, const char *target, GError **error) {
    auto_fd int folder = raw_open(source, error);
    if (folder < 0)
        return false;
    return raw_copy(folder, target, NULL, false, error);
}

/* The files of some layers, by inode. */
typedef struct {
    GHashTable *paths;
    char *draft;
} Originals;

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a layer, which copy_run() bounds */
static void originals_list(GHashTable *paths, const char *folder) {
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat st;
        if (lstat(path, &st) < 0)
            continue;
        if (S_ISDIR(st.st_mode))
            originals_list(paths, path);
        else if (S_ISREG(st.st_mode))
            g_hash_table_insert(paths, g_memdup2(&(gint64){(gint64)st.st_ino}, sizeof(gint64)), g_steal_pointer(&path));
    }
}

static bool file_is_same(const struct stat *a, const struct stat *b) {
    return a->st_mode == b->st_mode && a->st_size == b->st_size && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec && a->st_ctim.tv_sec == b->st_ctim.tv_sec &&
           a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

/* Where that fails, the copy stays. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the copy, which copy_run() bounds */
static void originals_link(const Originals *originals, int seen, int copy) {
    g_autoptr(GPtrArray) entries = seen < 0 || copy < 0 ? NULL : folder_list(copy);
    struct stat folder;
    if (!entries || fstat(copy, &folder) < 0)
        return;
    for (unsigned i = 0; i < entries->len; i++) {
        const char *name = ((FolderEntry *)entries->pdata[i])->name;
        struct stat st;
        struct stat raw;
        if (fstatat(seen, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        const char *original = g_hash_table_lookup(originals->paths, &(gint64){(gint64)st.st_ino});
        if (S_ISDIR(st.st_mode)) {
            auto_fd int seen_below = folder_open(seen, name);
            auto_fd int copy_below = folder_open(copy, name);
            originals_link(originals, seen_below, copy_below);
        } else if (original && lstat(original, &raw) == 0 && file_is_same(&st, &raw) &&
                   link(original, originals->draft) == 0) {
            (void)renameat(AT_FDCWD, originals->draft, copy, name);
            unlink(originals->draft);
        }
    }
    futimens(copy, (struct timespec[]){folder.st_atim, folder.st_mtim});
}

/* No link can be made through an overlay, so a flattened layer begins with copies of the files that lay in frozen
 * layers. This swaps them for links. */
static void flattened_share(GVariant *view, int seen, const char *target) {
    g_auto(GStrv) layers = dict_strings(view, "layers");
    g_autoptr(GHashTable) paths = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    g_autofree char *draft = g_strconcat(target, ".draft", NULL);
    auto_fd int copy = raw_open(target, NULL);
    for (char **layer = layers; *layer; layer++) {
        g_autofree char *folder = g_build_filename(dict_string(view, "store"), *layer, NULL);
        originals_list(paths, folder);
    }
    originals_link(&(Originals){paths, draft}, seen, copy);
}

static char *source_path(GVariant *body, GVariant *view) {
    if (dict_has(body, "source"))
        return g_strdup(dict_string(body, "source"));
    return g_build_filename(dict_string(view, "upper"), "data", NULL);
}

/* Copies a plain "source" folder, or a view's upper layer, or with "flatten", all that the view shows. */
GVariant *job_capture(JobContext *job, GError **error) {
    GVariant *body = job->request;
    g_autoptr(GVariant) view = dict_child(body, "view");
    bool flatten = dict_flag(body, "flatten");
    g_autofree char *path = source_path(body, view);
    if (!dict_has(body, "source") && !overlay_prepare(view, error))
        return NULL;
    auto_fd int mount = flatten ? overlay_open(view, false, error) : -1;
    auto_fd int source = !flatten ? raw_open(path, error) : mount >= 0 ? folder_open(mount, ".") : -1;
    if (mount >= 0 && source < 0)
        error_format_errno(error, "cannot read the layers");
    if (source < 0 || !raw_copy(source, dict_string(body, "target"), dict_string(body, "earlier"), true, error))
        return NULL;
    if (flatten)
        flattened_share(view, source, dict_string(body, "target"));
    return dict_new(NULL);
}

/* Compares each file of the source with the index of its copy, and copies again what differs. */
static bool copy_amend(int source, const char *target, GError **error) {
    g_autofree char *index = g_strconcat(target, ".index", NULL);
    g_auto(Ends) ends = {-1, raw_open(target, NULL), -1, -1, index_open(target, O_RDONLY)};
    if (ends.target < 0 || unlink(index) < 0 || (ends.index = index_open(target, O_WRONLY | O_CREAT | O_EXCL)) < 0)
        return error_errno(error, "cannot open %s", target);
    Copy copy = copy_between(source, &ends);
    copy.amends = true;
    return copy_run(&copy, error);
}

/* On tmpfs, a write through a mapping changes no time. An overlay on several file systems has a device for each. */
static bool changes_can_be_told(int source, GVariant *view) {
    struct statfs system;
    struct stat upper;
    struct stat store;
    if (fstatfs(source, &system) < 0 || system.f_type == TMPFS_MAGIC || fstat(source, &upper) < 0)
        return false;
    return !dict_has(view, "store") || (stat(dict_string(view, "store"), &store) == 0 && store.st_dev == upper.st_dev);
}

/* Sends a word to the daemon, and waits for its answer. */
static bool line_ask(int line, const char *word, GError **error) {
    g_autoptr(Wire) answer = wire_send(line, word, 0, NULL, NULL) ? wire_receive(line) : NULL;
    if (!answer)
        return error_set(error, ERROR_CANCELLED, "the copy was given up");
    return true;
}

/* Makes the same layer as job_capture(), but mostly while the sandbox runs. It then says "copied" on the "line", and
 * the daemon answers once the sandbox is frozen. When the layer is exact, it says "done". */
GVariant *job_capture_running(JobContext *job, GError **error) {
    GVariant *body = job->request;
    const char *target = dict_string(body, "target");
    gint64 since = (gint64)dict_number(body, "since");
    auto_fd int line = wire_take_fd(job->message, "line");
    auto_fd int root = wire_take_fd(job->message, "root");
    g_autoptr(GVariant) view = dict_child(body, "view");
    g_autofree char *path = source_path(body, view);
    auto_fd int source = raw_open(path, error);
    if (source < 0)
        return NULL;
    if (!changes_can_be_told(source, view)) {
        error_format(error, ERROR_UNSUPPORTED, "this file system can be copied only while nothing writes to it");
        return NULL;
    }
    g_autoptr(Watch) watch = watch_begin(source, root, dict_string(view, "path"), since);
    g_auto(Ends) ends;
    if (!ends_open(&ends, target, dict_string(body, "earlier"), true, error))
        return NULL;
    Copy copy = copy_between(source, &ends);
    copy.since = since;
    if (!copy_run(&copy, error) || !line_ask(line, "copied", error))
        return NULL;
    if (!watch_is_quiet(watch) && !copy_amend(source, target, error))
        return NULL;
    /* Taking the watches away is slow, so the sandbox is thawed first. */
    return line_ask(line, "done", error) ? dict_new(NULL) : NULL;
}

/* Gives the daemon a read-only mount, to pass on. */
GVariant *job_view(JobContext *job, GError **error) {
    g_auto(Fds) fds = {0};
    int mount = overlay_open(job->request, false, error);
    if (mount < 0)
        return NULL;
    if (!wire_send(TASK_FD, "mount", 0, dict_new("mount", fds_give(&fds, &mount), NULL), &fds)) {
        error_format_errno(error, "cannot pass a mount on");
        return NULL;
    }
    return dict_new(NULL);
}
