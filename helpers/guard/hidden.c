#include "helpers/guard/hidden.h"

#include "common/base/path.h"
#include "common/system/trace.h"
#include "common/trees/folder.h"
#include "common/trees/hiding.h"
#include "common/trees/project.h"
#include "common/trees/redaction.h"
#include "common/trees/risk.h"
#include "helpers/guard/opens.h"
#include "helpers/guard/redacted.h"
#include "helpers/guard/watch.h"
#include "helpers/guard/written.h"

/* How long after the host has closed a new file it may still rename it, and the most that such a file makes a reader
 * wait. */
#define SAVE_GRACE (200 * MSEC)
#define SAVE_LIMIT (5 * SECONDS)
/* Git writes its index after the files of a checkout. */
#define SUSPECT_TIME (400 * MSEC)
#define MISSED_LIMIT 1024
/* Each holds a descriptor, and the guard must never run out of those. */
#define TRACKED_LIMIT 16384

static GVariant *top_about;
static Hiding *hiding;
static char *workspace;
static char *repository;    /* its git folder, which may lie elsewhere; NULL for none */
static GHashTable *files;   /* the set of Tracked */
static GHashTable *missed;  /* a path to the hidden one that its file had before */
static GHashTable *in_git;  /* the paths at which a file was last found to be tracked */
static GHashTable *targets; /* the paths that hidden links lead to, each to its link's */
static GPtrArray *hidden_folders;
static unsigned saving;

static guint tracked_hash(const void *tracked) {
    return (guint)((const Tracked *)tracked)->st.st_ino;
}

static gboolean tracked_equal(const void *a, const void *b) {
    const Tracked *one = a;
    const Tracked *other = b;
    return one->st.st_ino == other->st.st_ino && one->st.st_dev == other->st.st_dev;
}

static void tracked_free(void *data) {
    Tracked *tracked = data;
    fd_close(&tracked->fd);
    fd_close(&tracked->copy);
    g_free(tracked->path);
    g_free(tracked->origin);
    g_free(tracked);
}

static GHashTable *paths_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void hidden_begin(GVariant *about, bool standby) {
    hiding = hiding_new(about);
    hiding_set_tentative(hiding, standby);
    workspace = g_strdup(dict_string(about, "workspace"));
    g_autoptr(GVariant) git = dict_child(about, "git");
    repository = g_strdup(dict_string(git, "common"));
    top_about = g_variant_ref_sink(dict_with(about, "workspace", value_bytes(hiding_top(hiding)), NULL));
    files = g_hash_table_new_full(tracked_hash, tracked_equal, tracked_free, NULL);
    missed = paths_new();
    in_git = paths_new();
    targets = paths_new();
    hidden_folders = list_new();
}

const char *hidden_top(void) {
    return hiding_top(hiding);
}

Tracked *hidden_find(const struct stat *st) {
    return g_hash_table_lookup(files, &(Tracked){.st = *st});
}

bool hidden_is_full(void) {
    return g_hash_table_size(files) >= TRACKED_LIMIT;
}

static Tracked *tracked_new(int file, const struct stat *st, const char *path) {
    Tracked *tracked = g_new(Tracked, 1);
    *tracked = (Tracked){
        *st, fcntl(file, F_DUPFD_CLOEXEC, 3), FILE_SAVING, g_strdup(path), .made_at = deadline_in(0), .copy = -1};
    tracked->marked = opens_mark_file(file, st);
    g_hash_table_add(files, tracked);
    return tracked;
}

/* In a writable git folder, the mirror leaves the logins out. */
static NameVerdict git_file_judge(const char *path) {
    if (str_equal(path_name(path), "credentials") && !strstr(path, "/refs/"))
        return NAME_HIDDEN;
    return path_is_git_settings(path) && !strstr(path, "/refs/") && !path_is_writable(path) ? NAME_SETTINGS
                                                                                            : NAME_PLAIN;
}

static NameVerdict path_judge(const char *path, bool folder) {
    if (path_is_gits(path) || (repository && path_within(path, repository)))
        return folder ? NAME_PLAIN : git_file_judge(path);
    return path_within(path, hiding_top(hiding)) ? hiding_judge(hiding, path, folder) : NAME_PLAIN;
}

static void tracked_suspect(Tracked *tracked, const char *origin) {
    string_set(&tracked->origin, origin);
    NameVerdict verdict = path_judge(tracked->origin, false);
    tracked->key = verdict == NAME_KEY;
    tracked->searched = S_ISREG(tracked->st.st_mode) && (tracked->key || verdict == NAME_SETTINGS);
    tracked->state = FILE_SUSPECT;
    tracked->due_at = deadline_in(SUSPECT_TIME);
    watch_wake_main();
}

static bool path_is_in_hidden_folder(const char *path) {
    return path_within_any(path, list_strv(hidden_folders));
}

bool hidden_by_path(const char *path) {
    return path_judge(path, false) >= NAME_SETTINGS || path_is_in_hidden_folder(path);
}

static void file_suspect(int folder, const char *path, const char *origin) {
    auto_fd int file = tree_open(folder, path_name(path), O_PATH | O_NOFOLLOW);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0 || !(S_ISREG(st.st_mode) || S_ISDIR(st.st_mode))) {
        hidden_miss(path);
        return;
    }
    opens_mark_folder(folder);
    Tracked *tracked = hidden_find(&st);
    if (!tracked && hidden_is_full())
        return;
    tracked = tracked ? tracked : tracked_new(file, &st, path);
    bool renamed = (tracked->state == FILE_SHOWN || tracked->searched) && !str_equal(tracked->origin, origin);
    /* A second name of settings or keys must not take a file of credentials out of hiding. */
    if (renamed && path_judge(origin, false) < NAME_SECRET)
        renamed = !tracked->searched && path_judge(tracked->origin, false) < NAME_KEY;
    if (tracked->state == FILE_SAVING || renamed)
        tracked_suspect(tracked, origin);
    tracked->listed = tracked->listed && str_equal(tracked->path, path);
    string_set(&tracked->path, path);
}

/* Hiding a link would leave what it leads to in sight. */
static void link_see(const char *path, NameVerdict verdict) {
    g_autoptr(GPtrArray) links = list_new();
    g_autofree char *real = path_trace_for_writing(path, links);
    auto_fd int folder = real && root_of(real) && !path_is_gits(real) ? path_open_parent(real) : -1;
    if (folder < 0 || (verdict != NAME_HIDDEN && g_file_test(real, G_FILE_TEST_IS_DIR)) || path_within(workspace, real))
        return;
    g_hash_table_insert(targets, g_strdup(real), g_strdup(path));
    opens_mark_folder(folder);
    file_suspect(folder, real, path);
}

static const char *origin_find(int folder, const char *path, unsigned char type, ino_t inode) {
    const char *recalled = hiding_recall(hiding, folder, path, inode);
    if (recalled)
        return recalled;
    if (path_judge(path, type == DT_DIR) >= NAME_SETTINGS)
        return path;
    const char *earlier = g_hash_table_size(missed) > 0 ? g_hash_table_lookup(missed, path) : NULL;
    return earlier || g_hash_table_size(targets) == 0 ? earlier : g_hash_table_lookup(targets, path);
}

bool hidden_see(int folder, const char *path, unsigned char type, ino_t inode) {
    g_autofree char *origin = g_strdup(origin_find(folder, path, type, inode));
    /* What is above the workspace can't be hidden whole. */
    if (!origin || path_within(workspace, path))
        return false;
    g_hash_table_remove(missed, path);
    if (type == DT_LNK)
        link_see(path, path_judge(path, false));
    else
        file_suspect(folder, path, origin);
    if (type == DT_DIR)
        list_add_unique(hidden_folders, path);
    return type == DT_DIR;
}

void hidden_see_folder(int folder, const char *path, bool hidden) {
    if (hidden || str_equal(path, workspace) || str_equal(path, hiding_top(hiding)))
        opens_mark_folder(folder);
}

void hidden_miss(const char *path) {
    if (path_judge(path, false) < NAME_SETTINGS)
        return;
    if (g_hash_table_size(missed) >= MISSED_LIMIT)
        g_hash_table_remove_all(missed);
    g_hash_table_insert(missed, g_strdup(path), g_strdup(path));
}

/* Saving .env.example through .env.example.tmp.123 doesn't make it a secret. */
static bool move_is_save(const char *from, const char *to) {
    return g_str_has_prefix(from, to) && strcasestr(from + strlen(to), "tmp") &&
           (path_judge(to, false) < NAME_SECRET || g_hash_table_contains(in_git, to));
}

static void tracked_follow(Tracked *tracked, const char *from, const char *to) {
    g_autofree char *path = g_strconcat(to, tracked->path + strlen(from), NULL);
    string_set(&tracked->path, path);
    tracked->listed = false;
    /* A cover that was asked for under the old name may have missed it. */
    tracked->cover_sent = tracked->covered;
    if (tracked->state == FILE_SAVING && path_judge(path, false) >= NAME_SETTINGS)
        tracked_suspect(tracked, path);
    else if (tracked->state == FILE_SUSPECT && !tracked->searched && str_equal(tracked->origin, from) &&
             move_is_save(from, to))
        tracked->state = FILE_SHOWN;
}

void hidden_follow(const char *from, const char *to) {
    GHashTableIter iter;
    Tracked *tracked = NULL;
    g_hash_table_iter_init(&iter, files);
    while (g_hash_table_iter_next(&iter, (void **)&tracked, NULL))
        if (path_within(tracked->path, from))
            tracked_follow(tracked, from, to);
    const char *origin = g_hash_table_lookup(missed, from);
    if (origin && !move_is_save(from, to))
        g_hash_table_insert(missed, g_strdup(to), g_strdup(origin));
    g_hash_table_remove(missed, from);
}

void hidden_note_close(const char *path) {
    GHashTableIter iter;
    Tracked *tracked = NULL;
    g_hash_table_iter_init(&iter, files);
    while (saving > 0 && g_hash_table_iter_next(&iter, (void **)&tracked, NULL)) {
        if (tracked->state == FILE_SAVING && str_equal(tracked->path, path))
            tracked->due_at = MIN(deadline_in(0), tracked->made_at + SAVE_LIMIT) + SAVE_GRACE;
    }
}

void hidden_note_host_write(Tracked *tracked, int file, const struct stat *st, const char *path) {
    if (!tracked && hidden_is_full())
        return;
    tracked = tracked ? tracked : tracked_new(file, st, path);
    tracked->host_wrote = true;
    if (tracked->state == FILE_SHOWN && path_judge(tracked->path, false) >= NAME_SECRET)
        tracked_suspect(tracked, tracked->path);
    if (tracked->state != FILE_SAVING)
        return;
    tracked->due_at = tracked->made_at + SAVE_LIMIT;
    saving++;
}

static bool tracked_was_hidden(const Tracked *tracked) {
    return hiding_knows_path(hiding, tracked->origin);
}

static bool tracked_may_be_own(const Tracked *tracked) {
    return S_ISREG(tracked->st.st_mode) && !tracked->host_wrote && !tracked_was_hidden(tracked);
}

bool hidden_allows(Tracked *tracked, const struct stat *st) {
    /* An empty file is one that the sandbox is making. If it is the host's after all, its own open is next in line. */
    if (tracked->state == FILE_SUSPECT && tracked_may_be_own(tracked) &&
        (st->st_size == 0 || written_inside(file_identity(tracked->fd, ""))))
        tracked->state = FILE_SHOWN;
    if (tracked->state == FILE_SUSPECT)
        return hidden_was_in_git(tracked);
    return tracked->state == FILE_SHOWN;
}

bool hidden_was_in_git(const Tracked *tracked) {
    return g_hash_table_contains(in_git, tracked->origin);
}

void hidden_remember(const Tracked *tracked) {
    if (!path_is_git_settings(tracked->origin) || !path_is_gits(tracked->origin))
        hiding_remember(hiding, tracked->fd, tracked->origin, NULL);
}

static gboolean save_is_over(void *key, void *value, void *unused) {
    const Tracked *tracked = key;
    saving += tracked->state == FILE_SAVING && !deadline_passed(tracked->due_at);
    if (tracked->state != FILE_SAVING || !deadline_passed(tracked->due_at))
        return false;
    opens_unmark_file(tracked->fd);
    return true;
}

void hidden_expire(void) {
    if (saving == 0)
        return;
    saving = 0;
    g_hash_table_foreach_remove(files, save_is_over, NULL);
}

gint64 hidden_next_deadline(void) {
    return saving > 0 ? deadline_in(SAVE_GRACE / 10) : DEADLINE_NEVER;
}

static gboolean tracked_is_gone(void *key, void *value, void *unused) {
    const Tracked *tracked = key;
    struct stat st;
    /* Its mark stays, for whoever has kept a way to open it. */
    bool gone = fstat(tracked->fd, &st) < 0 || st.st_nlink == 0;
    if (gone && tracked->state == FILE_HIDDEN)
        hiding_forget(hiding, tracked->fd);
    return gone;
}

/* The origins of the suspects that are due, and when the next of the others is. */
static GHashTable *suspects_due(bool all, gint64 *next) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_hash_table_foreach_remove(files, tracked_is_gone, NULL);
    g_autoptr(GList) list = g_hash_table_get_keys(files);
    GHashTable *origins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (GList *link = list; link; link = link->next) {
        const Tracked *tracked = link->data;
        if (tracked->searched)
            continue;
        if (tracked->state == FILE_SUSPECT && (all || deadline_passed(tracked->due_at)))
            g_hash_table_insert(origins, g_strdup(tracked->origin), NULL);
        else if (tracked->state == FILE_SUSPECT)
            *next = MIN(*next, tracked->due_at);
    }
    return origins;
}

static bool verdict_yields_to_git(NameVerdict verdict) {
    return verdict == NAME_KEY || verdict == NAME_SECRET;
}

static void origins_look_up(GHashTable *origins) {
    g_autoptr(Project) project = project_new(top_about);
    const char *top = hiding_top(hiding);
    GHashTableIter iter;
    const char *origin = NULL;
    g_hash_table_iter_init(&iter, origins);
    while (g_hash_table_iter_next(&iter, (void **)&origin, NULL))
        if (path_within(origin, top) && verdict_yields_to_git(hiding_judge(hiding, origin, false)))
            g_hash_table_iter_replace(&iter, GINT_TO_POINTER(project_tracks(project, origin + strlen(top) + 1)));
}

static void suspect_settle(Tracked *tracked, bool tracked_by_git, GError **error) {
    bool shown = tracked_by_git && !tracked_was_hidden(tracked);
    if (shown)
        g_hash_table_insert(in_git, g_strdup(tracked->origin), NULL);
    else
        g_hash_table_remove(in_git, tracked->origin);
    shown = shown || (tracked_may_be_own(tracked) && written_inside(file_identity(tracked->fd, "")));
    tracked->state = shown ? FILE_SHOWN : FILE_HIDDEN;
    if (!shown)
        hiding_remember(hiding, tracked->fd, tracked->origin, error && !*error ? error : NULL);
}

gint64 hidden_settle(bool all, GError **error) {
    gint64 next = redacted_tend(!all) ? deadline_in(SAVE_GRACE) : DEADLINE_NEVER;
    g_autoptr(GHashTable) origins = suspects_due(all, &next);
    if (g_hash_table_size(origins) == 0)
        return next;
    origins_look_up(origins);
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GList) list = g_hash_table_get_keys(files);
    for (GList *link = list; link; link = link->next) {
        Tracked *tracked = link->data;
        void *tracked_by_git = NULL;
        if (tracked->state == FILE_SUSPECT && !tracked->searched &&
            g_hash_table_lookup_extended(origins, tracked->origin, NULL, &tracked_by_git))
            suspect_settle(tracked, tracked_by_git != NULL, error);
    }
    return next;
}

/* A file that is missed may lie in a folder that the sandbox has shut, to open it again later. */
static bool shut_folder_hide(const char *path) {
    auto_fd int folder = path_open(path, O_PATH | O_DIRECTORY);
    struct stat st;
    if (folder < 0 || fstat(folder, &st) < 0 || st.st_uid != getuid())
        return false;
    Tracked *tracked = hidden_find(&st);
    tracked = tracked ? tracked : tracked_new(folder, &st, path);
    tracked->state = FILE_HIDDEN;
    return true;
}

static bool remembered_search(const char *const *roots) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    if (!hiding_misses(hiding, roots))
        return true;
    g_autoptr(GList) shut = watch_search_all();
    bool complete = true;
    for (GList *link = shut; link && hiding_misses(hiding, roots); link = link->next)
        complete = !shut_folder_hide(link->data) && complete;
    return complete;
}

bool hidden_finish_start(GError **error) {
    g_autoptr(GPtrArray) roots = roots_outermost();
    bool complete = remembered_search(list_strv(roots));
    hidden_settle(true, error);
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GPtrArray) all = hidden_list();
    if (!*error && all->len > HIDDEN_LIMIT)
        return error_set(error, ERROR_LIMIT, "more than %d files would be hidden: hide their folders instead",
                         HIDDEN_LIMIT);
    /* What lies in a reviewed workspace or under a volume was not searched. */
    for (unsigned i = 0; i < roots_all()->len; i++)
        complete = complete && !((const Root *)roots_all()->pdata[i])->covered;
    if (complete)
        hiding_forget_missed(hiding, list_strv(roots));
    return !*error;
}

/* The origins of the files that are shown because git tracked them. */
static GHashTable *origins_in_git(void) {
    g_autoptr(GMutexLocker) locked = watch_lock();
    g_autoptr(GList) all = g_hash_table_get_keys(in_git);
    GHashTable *origins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (GList *link = all; link; link = link->next)
        g_hash_table_insert(origins, g_strdup(link->data), NULL);
    return origins;
}

bool hidden_claim(void) {
    hidden_settle(true, NULL);
    g_autoptr(GHashTable) origins = origins_in_git();
    if (g_hash_table_size(origins) > 0)
        origins_look_up(origins);
    g_autoptr(GList) verdicts = g_hash_table_get_values(origins);
    g_autoptr(GMutexLocker) locked = watch_lock();
    if (g_list_find(verdicts, NULL) || !hiding_is_stored(hiding))
        return false;
    hiding_set_tentative(hiding, false);
    return true;
}

static int tracked_compare(const void *a, const void *b) {
    return strcmp((*(Tracked *const *)a)->path, (*(Tracked *const *)b)->path);
}

GPtrArray *hidden_list(void) {
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter iter;
    Tracked *tracked = NULL;
    g_hash_table_iter_init(&iter, files);
    while (g_hash_table_iter_next(&iter, (void **)&tracked, NULL))
        if (tracked->state == FILE_HIDDEN)
            g_ptr_array_add(list, tracked);
    g_ptr_array_sort(list, tracked_compare);
    return list;
}

GPtrArray *hidden_list_searched(void) {
    GPtrArray *list = g_ptr_array_new();
    GHashTableIter iter;
    Tracked *tracked = NULL;
    g_hash_table_iter_init(&iter, files);
    while (g_hash_table_iter_next(&iter, (void **)&tracked, NULL))
        if (tracked->searched)
            g_ptr_array_add(list, tracked);
    return list;
}
