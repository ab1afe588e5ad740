/* The patch from a checkpoint to the present workspace. Programs hand it to models, so it never has the contents of a
 * hidden file, whatever that is called by now, nor those of git's own files, which may hold a login. */
#include "common/patch/patch.h"
#include "common/trees/folder.h"
#include "common/trees/risk.h"
#include "helpers/checkpoints/difference.h"
#include "helpers/checkpoints/jobs.h"
#include "helpers/checkpoints/scan.h"

#define SHOWN_LIMIT ((guint64)64 << 20)
#define ALL_SHOWN_LIMIT ((guint64)768 << 20)

typedef struct {
    Session *session;
    int top;
    GStrv listed;         /* further paths that are hidden */
    GHashTable *paths;    /* of hidden files and folders */
    GHashTable *contents; /* of hidden files */
    GHashTable *inodes;   /* of hidden files and folders, to their stamps */
    guint64 loaded;
    guint64 ignored;
    GPtrArray *changes;
    GPtrArray *lost;
} Diff;

static bool inode_is_hidden(const Diff *diff, const Entry *entry) {
    const Stamp *hidden = g_hash_table_lookup(diff->inodes, &entry->stamp.inode);
    return entry->mode && hidden && stamp_is_same_thing(hidden, &entry->stamp);
}

static bool path_is_hidden(const Diff *diff, const char *path) {
    g_autofree char *part = g_strdup(path);
    for (char *end = part + strlen(part); end; end = strrchr(part, '/')) {
        *end = '\0';
        if (g_hash_table_contains(diff->paths, part))
            return true;
    }
    return false;
}

static bool hidden_note(const char *path, const Entry *entry, void *data) {
    Diff *diff = data;
    bool hidden = entry->flags & ENTRY_HIDDEN || path_is_hidden(diff, path) || inode_is_hidden(diff, entry) ||
                  project_hides(diff->session->project, path, S_ISDIR(entry->mode));
    if (hidden) {
        g_hash_table_add(diff->paths, g_strdup(path));
        Stamp *stamp = g_memdup2(&entry->stamp, sizeof(Stamp));
        g_hash_table_replace(diff->inodes, &stamp->inode, stamp);
    }
    if (S_ISREG(entry->mode) && entry->blob.size > 0 && hidden)
        blobs_add(diff->contents, &entry->blob);
    return !str_equal(path_name(path), ".git");
}

static bool side_is_hidden(const Diff *diff, const Entry *entry) {
    return inode_is_hidden(diff, entry) || g_hash_table_contains(diff->contents, &entry->blob);
}

/* Of git's own files only the risky ones count, and never as deleted. The guard lets only harmless settings reach the
 * host, and the survey of risky files names the others. */
static bool gits_is_shown(const Difference *difference) {
    if (!difference->is.mode || S_ISDIR(difference->is.mode) || g_str_has_suffix(difference->path, ".sample"))
        return false;
    if (S_ISREG(difference->is.mode) && g_strv_contains(STRV("config", "config.worktree"), path_name(difference->path)))
        return false;
    return risk_of_path(difference->path, true) || g_ascii_strcasecmp(path_name(difference->path), ".git") == 0;
}

static const char *contents_withhold(Diff *diff, const Difference *difference) {
    const Entry *was = &difference->was;
    const Entry *is = &difference->is;
    guint64 size = (S_ISDIR(was->mode) ? 0 : was->blob.size) + (S_ISDIR(is->mode) ? 0 : is->blob.size);
    if (path_is_hidden(diff, difference->path) || side_is_hidden(diff, was) || side_is_hidden(diff, is))
        return "it is hidden";
    if (path_is_gits(difference->path))
        return "it is part of git's own folder";
    if (is->omission)
        return omission_explain(is->omission);
    if (size > SHOWN_LIMIT)
        return "it is too large";
    if (diff->loaded + size > ALL_SHOWN_LIMIT)
        return "the patch is too large: name its path";
    diff->loaded += size;
    return NULL;
}

/* False unless it is still what the scan found, which was judged not to be hidden. */
static bool present_load(const Diff *diff, const Difference *difference, Node *node) {
    g_auto(Node) found = {0};
    if (S_ISLNK(node->mode)) {
        node_load(diff->top, difference->path, &found, NULL);
    } else {
        /* What stays on disk could change after the check. */
        GString *text = tree_read(diff->top, difference->path, SHOWN_LIMIT);
        found.data = text ? g_string_free_to_bytes(text) : NULL;
    }
    size_t size = 0;
    const char *data = node_data(&found, &size);
    Blob measured = blob_measure(data, size);
    if (!found.data || !blob_equal(&measured, &difference->is.blob))
        return false;
    node->data = g_steal_pointer(&found.data);
    return true;
}

static Node node_of(const Entry *entry) {
    bool known = S_ISDIR(entry->mode) || S_ISREG(entry->mode) || S_ISLNK(entry->mode);
    return (Node){known ? entry->mode & (S_IFMT | 0777) : 0};
}

static bool change_add(Diff *diff, const Difference *difference, GError **error) {
    Project *project = diff->session->project;
    g_auto(Node) old = node_of(&difference->was);
    g_auto(Node) new = node_of(&difference->is);
    bool gits = path_is_gits(difference->path);
    if (!*difference->path || (!old.mode && !new.mode) || (gits && !gits_is_shown(difference)))
        return true;
    if (!gits && path_is_ignored(project, diff->top, difference->path) && !project_tracks(project, difference->path)) {
        diff->ignored += node_is_leaf(&old) || node_is_leaf(&new);
        return true;
    }
    const char *withheld = contents_withhold(diff, difference);
    if (!withheld && node_is_leaf(&new) && !present_load(diff, difference, &new))
        withheld = "it cannot be read, or is being written";
    if (!withheld && node_is_leaf(&old)) {
        char *data = packs_read(diff->session->packs, &difference->was.blob);
        if (!data)
            return store_error(error);
        old.data = g_bytes_new_take(data, difference->was.blob.size);
    }
    changes_add(diff->changes, difference->path, &old, &new);
    Change *change = diff->changes->pdata[diff->changes->len - 1];
    change->withheld = withheld;
    change->risk = change_assess(change);
    return true;
}

/* In the order of time, so that a hidden file is followed through its renames. */
static bool hidden_find(Diff *diff, const Entry *since, const Entry *present, GError **error) {
    const History *history = &diff->session->history;
    for (char **path = diff->listed; *path; path++)
        g_hash_table_add(diff->paths, g_strdup(*path));
    for (unsigned i = 0; i <= history->states->len; i++) {
        const Entry *state = i < history->states->len ? &g_array_index(history->states, Entry, i) : present;
        if (i + 1 < history->states->len && !blob_equal(&state->blob, &since->blob))
            continue;
        Entry workspace = tree_lookup(history->packs, state, AREA_WORKSPACE);
        if (!tree_walk(history->packs, &workspace, hidden_note, diff))
            return store_error(error);
    }
    return true;
}

static GVariant *changes_report(Diff *diff, int out, GError **error) {
    g_autoptr(GPtrArray) files = dicts_new();
    if (!patch_write(diff->changes, out, files, error))
        return NULL;
    g_autofree char *hash = changes_hash(diff->changes, "");
    guint64 count = files->len;
    return dict_new("count", value_number(count), "files", files_pack(files), "ignored", value_number(diff->ignored),
                    "hash", value_text(hash), "lost", dicts_pack(diff->lost), NULL);
}

GVariant *job_diff(JobContext *job, GError **error) {
    auto_fd int out = wire_take_fd(job->message, "out");
    g_autoptr(GVariant) about = dict_child(job->request, "project");
    g_auto(Session) session;
    g_autoptr(GPtrArray) uncovered = dicts_new();
    Scan scan = {.thorough = true, .uncovered = uncovered};
    session_begin(&session, job, false);
    if (!risks_load(about, error))
        return NULL;
    session_ask_for_scope(&session);
    if (!scan_run(&session, &scan, error))
        return NULL;
    g_auto(GStrv) paths = dict_strings(job->request, "paths");
    Entry since = state_parse(dict_string(job->request, "since"));
    Entry was = tree_lookup(session.packs, &since, AREA_WORKSPACE);
    Entry is = tree_lookup(session.packs, &scan.state, AREA_WORKSPACE);
    g_autoptr(GPtrArray) lost = dicts_new();
    errno = EBADMSG;
    g_autoptr(GPtrArray) differences =
        was.mode ? differences_find(session.packs, &was, &is, (const char *const *)paths, lost) : NULL;
    if (!differences) {
        store_error(error);
        return NULL;
    }
    auto_fd int top = session_open_area(&session, AREA_WORKSPACE);
    g_auto(GStrv) listed = dict_strings(job->request, "hidden");
    g_autoptr(GHashTable) hidden = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) contents = blobs_new();
    g_autoptr(GHashTable) inodes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_autoptr(GPtrArray) changes = changes_new();
    Diff diff = {&session, top, listed, hidden, contents, inodes, .changes = changes, .lost = lost};
    if (differences->len > 0 && !hidden_find(&diff, &since, &scan.state, error))
        return NULL;
    for (unsigned i = 0; i < differences->len; i++)
        if (!change_add(&diff, differences->pdata[i], error))
            return NULL;
    return changes_report(&diff, out, error);
}
