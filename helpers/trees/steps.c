#include "helpers/trees/steps.h"

#include "common/trees/crew.h"
#include "common/trees/folder.h"
#include "common/trees/swap.h"
#include "helpers/trees/drafts.h"

/* In a tree that is not the user's. Release 0.1 also left it in theirs, where it never held their file. */
#define FORCED_DRAFT SWAP_PREFIX "draft"
/* Of edits, for one thread at a time. */
#define SHARE 64

typedef struct {
    int top;
    bool force;
    bool backward;
    GHashTable *modes;   /* a folder's path to the mode that it gets at the end */
    GHashTable *settled; /* the Changes that need nothing more: done, or left alone */
    GPtrArray *skipped;
    Drafts *drafts; /* of the edits that are being made */
} Play;

/* A change in the direction in which it is played. */
typedef struct {
    const Change *change;
    const char *path;
    const Node *from;
    const Node *to;
    bool cut_short; /* a power cut has left the file empty */
} Step;

static Step step_of(const Play *play, const Change *change) {
    return (Step){change, change->path, play->backward ? &change->new : &change->old,
                  play->backward ? &change->old : &change->new};
}

/* A read-only folder is opened up for the time being. */
static void folder_unlock(Play *play, int folder, const char *path) {
    struct stat st;
    if (fstat(folder, &st) == 0 && (st.st_mode & S_IRWXU) != S_IRWXU && fchmod(folder, st.st_mode | S_IRWXU) == 0 &&
        !g_hash_table_contains(play->modes, path))
        g_hash_table_insert(play->modes, g_strdup(path), GUINT_TO_POINTER(st.st_mode));
}

static int parent_open(Play *play, const char *path, bool make) {
    g_autofree char *parent = g_strndup(path, (size_t)MAX(path_name(path) - path - 1, 0));
    int found = tree_open(play->top, parent, O_RDONLY | O_DIRECTORY);
    if (found >= 0) {
        folder_unlock(play, found, parent);
        return found;
    }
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

static bool node_is_side(const Node *node, const Step *step) {
    if (step->cut_short && S_ISREG(node->mode) && node_size(node) == 0)
        return true;
    return node_equal(node, step->from) || node_equal(node, step->to);
}

static bool file_is_known(int folder, const char *name, const void *step) {
    g_auto(Node) node = {0};
    return node_load(folder, name, &node, NULL) && node_is_leaf(&node) && node_is_side(&node, step);
}

static Swap swap_of(const Play *play, const Step *step, int parent) {
    return (Swap){parent, step->path, file_is_known, step, .kept = play->skipped};
}

static void step_settle(Play *play, const Step *step) {
    g_hash_table_add(play->settled, (void *)step->change);
}

static void step_skip(Play *play, const Step *step) {
    list_add(play->skipped, step->path);
    step_settle(play, step);
}

/* What the user has put in the way meanwhile is no error. */
static bool step_fail(Play *play, const Step *step, const char *verb, GError **error) {
    bool users = errno == ESTALE || errno == ETXTBSY || errno == ENOTEMPTY || errno == ENOTDIR || errno == ELOOP;
    if (play->force || !users)
        return node_error(verb, step->path, error);
    step_skip(play, step);
    return true;
}

/* A folder that still holds something, such as ignored files, stays unless a file needs its place. */
static bool thing_remove(Play *play, const Step *step, const Node *present) {
    const char *name = path_name(step->path);
    auto_fd int parent = parent_open(play, step->path, false);
    Swap swap = swap_of(play, step, parent);
    if (parent < 0)
        return false;
    if (!S_ISDIR(present->mode))
        return play->force ? unlinkat(parent, name, 0) == 0 : swap_remove(&swap);
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0)
        return true;
    return errno == ENOTEMPTY && (step->to->mode == 0 || (play->force && folder_destroy(parent, name)));
}

static bool file_fill(int file, const Node *node) {
    return node_write(node, file) && fchmod(file, node->mode & 0777) == 0;
}

/* A power cut must not leave a part of the new file in the place of the user's. */
static bool draft_fill(int file, const void *data) {
    const Step *step = data;
    bool durable = node_is_leaf(step->from) || step->to->large;
    return file_fill(file, step->to) && (!durable || fdatasync(file) == 0);
}

static char *link_target(const Node *node) {
    size_t size = 0;
    const char *data = node_data(node, &size);
    return g_strndup(data, size);
}

static bool forced_draft_make(int parent, const char *draft, const Node *node) {
    g_autofree char *target = S_ISLNK(node->mode) ? link_target(node) : NULL;
    if (target)
        return symlinkat(target, parent, draft) == 0;
    auto_fd int file = openat(parent, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    /* After a power cut, an empty file would pass for the sandbox's edit. A base's mount skips the wait. */
    return file >= 0 && file_fill(file, node) && fdatasync(file) == 0;
}

static bool leaf_force(int parent, const char *draft, const Step *step) {
    if (forced_draft_make(parent, draft, step->to) && renameat(parent, draft, parent, path_name(step->path)) == 0)
        return true;
    int failure = errno;
    unlinkat(parent, draft, 0);
    errno = failure;
    return false;
}

/* It spares a copy. Other names of the file must keep their mode. */
static bool large_chmod(const Step *step, const Node *present) {
    return present->large && present->large->opened.st_nlink == 1 && present->mode != step->to->mode &&
           node_has_same_data(present, step->to) && fchmod(present->large->file, step->to->mode & 0777) == 0;
}

static bool thing_make(Play *play, const Step *step, const Node *present) {
    auto_fd int parent = parent_open(play, step->path, true);
    if (parent < 0)
        return false;
    if (S_ISDIR(step->to->mode)) {
        g_hash_table_insert(play->modes, g_strdup(step->path), GUINT_TO_POINTER(step->to->mode));
        return mkdirat(parent, path_name(step->path), S_IRWXU) == 0 || errno == EEXIST;
    }
    if (play->force)
        return leaf_force(parent, FORCED_DRAFT, step);
    if (large_chmod(step, present))
        return true;
    Swap swap = swap_of(play, step, parent);
    g_autofree char *target = S_ISLNK(step->to->mode) ? link_target(step->to) : NULL;
    if (!(target ? swap_draft_link(&swap, target) : swap_draft_file(&swap, draft_fill)))
        return false;
    return node_is_leaf(present) ? swap_replace(&swap) : swap_create(&swap);
}

/* A file that replaces none is not flushed by itself. One that the user has emptied is younger than this boot. */
static bool file_was_cut_short(const Step *step, const struct stat *st) {
    struct timespec uptime = {0};
    clock_gettime(CLOCK_BOOTTIME, &uptime);
    return S_ISREG(st->st_mode) && st->st_size == 0 && node_is_leaf(step->from) != node_is_leaf(step->to) &&
           st->st_ctime < time(NULL) - uptime.tv_sec;
}

static bool present_load(const Play *play, Step *step, Node *present, GError **error) {
    auto_fd int thing = tree_open(play->top, step->path, O_PATH | O_NOFOLLOW);
    struct stat st = {0};
    present->mode = thing >= 0 && fstat(thing, &st) == 0 ? st.st_mode : 0;
    step->cut_short = file_was_cut_short(step, &st);
    if (play->force)
        return true;
    return node_load(play->top, step->path, present, error);
}

/* Also what an interruption can leave: nothing between two kinds of thing, or a folder before its mode is set. */
static bool present_is_expected(const Node *present, const Step *step) {
    if (node_is_side(present, step))
        return true;
    if (present->mode == 0)
        return (step->from->mode & S_IFMT) != (step->to->mode & S_IFMT);
    return S_ISDIR(present->mode) && (S_ISDIR(step->from->mode) || S_ISDIR(step->to->mode));
}

static bool step_recover(Play *play, Step *step, GError **error) {
    auto_fd int parent = parent_open(play, step->path, false);
    if (parent < 0)
        return true;
    unlinkat(parent, FORCED_DRAFT, 0);
    Swap swap = swap_of(play, step, parent);
    if (!swap_recover(&swap))
        return path_error("tidy up after the interrupted apply of", step->path, error);
    return true;
}

/* Takes away what is deleted, and what a rename cannot replace. */
static bool step_clear(Play *play, Step *step, GError **error) {
    g_auto(Node) present = {0};
    if (!play->force && node_is_leaf(step->from) && node_is_leaf(step->to))
        return true;
    if (!present_load(play, step, &present, error))
        return false;
    if (!play->force && !present_is_expected(&present, step)) {
        step_skip(play, step);
        return true;
    }
    bool in_the_way = present.mode != 0 && (step->to->mode == 0 || S_ISDIR(present.mode) != S_ISDIR(step->to->mode));
    if (in_the_way && !thing_remove(play, step, &present))
        return step_fail(play, step, "remove", error);
    return true;
}

static bool step_make(Play *play, Step *step, GError **error) {
    g_auto(Node) present = {0};
    if (step->to->mode == 0)
        return true;
    if (!present_load(play, step, &present, error))
        return false;
    if (!play->force && node_equal(&present, step->to))
        return true;
    if (!play->force && !present_is_expected(&present, step)) {
        step_skip(play, step);
        return true;
    }
    if (!thing_make(play, step, &present))
        return step_fail(play, step, "write", error);
    return true;
}

/* Whatever the user saves meanwhile moves with the file. Where this fails, the two steps are played as any others. */
static void large_move(Play *play, const Step *source, const Step *target) {
    g_auto(Node) present = {0};
    if (!node_load(play->top, source->path, &present, NULL) || !node_equal(&present, source->from))
        return;
    auto_fd int from = parent_open(play, source->path, false);
    auto_fd int to = parent_open(play, target->path, true);
    if (from < 0 || to < 0 || !rename_unless_taken(from, path_name(source->path), to, path_name(target->path)))
        return;
    step_settle(play, source);
    step_settle(play, target);
}

/* A large file that one step deletes and another adds is renamed, instead of being written again. */
static void moves_play(Play *play, GPtrArray *changes) {
    g_autoptr(GHashTable) sources = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < changes->len; i++) {
        Step step = step_of(play, changes->pdata[i]);
        if (!step.change->held && step.from->large && step.to->mode == 0)
            g_hash_table_insert(sources, step.from->large, changes->pdata[i]);
    }
    for (unsigned i = 0; i < changes->len; i++) {
        Step target = step_of(play, changes->pdata[i]);
        const Change *found = g_hash_table_lookup(sources, target.to->large);
        if (!found || target.change->held || target.from->mode != 0)
            continue;
        Step source = step_of(play, found);
        large_move(play, &source, &target);
    }
}

typedef bool (*Pass)(Play *play, Step *step, GError **error);

static bool pass_run(Play *play, GPtrArray *changes, Pass pass, bool children_first, GError **error) {
    for (unsigned i = 0; i < changes->len; i++) {
        Step step = step_of(play, changes->pdata[children_first ? changes->len - 1 - i : i]);
        if (!step.change->held && !g_hash_table_contains(play->settled, step.change) && !pass(play, &step, error))
            return false;
    }
    return true;
}

/* An edit puts a small file in the place of another. Most steps are edits, and none depends on another step, so threads
 * share them. One that meets anything unusual is left unsettled, for step_make(). Large files are read through static
 * buffers, so no thread may touch one. */
static bool step_is_edit(const Step *step) {
    return node_is_leaf(step->from) && !step->from->large && S_ISREG(step->to->mode) && !step->to->large;
}

/* The draft is named after its file, so the next try removes one that a crash has left. */
static bool edit_force(Play *play, Step *step, GError **error) {
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, step->path, -1);
    g_autofree char *draft = g_strdup_printf(FORCED_DRAFT "-%.16s", hash);
    auto_fd int parent = parent_open(play, step->path, false);
    if (parent >= 0 && leaf_force(parent, draft, step))
        step_settle(play, step);
    return true;
}

static bool edit_draft(Play *play, Step *step, GError **error) {
    g_auto(Node) present = {0};
    auto_fd int parent = parent_open(play, step->path, false);
    if (parent >= 0 && node_load(parent, path_name(step->path), &present, NULL) && node_equal(&present, step->from))
        drafts_add(play->drafts, parent, step->to);
    return true;
}

static bool edit_swap(Play *play, Step *step, GError **error) {
    auto_fd int draft = drafts_take(play->drafts, step->to);
    auto_fd int parent = draft < 0 ? -1 : parent_open(play, step->path, false);
    Swap swap = swap_of(play, step, parent);
    if (parent < 0 || !swap_draft_unnamed(&swap, draft))
        return true;
    /* If the draft has to come out again, it must not seem to have a writer. */
    fd_close(&draft);
    if (!swap_replace(&swap))
        return step_fail(play, step, "write", error);
    step_settle(play, step);
    return true;
}

/* One thread's edits. It notes what it has done in a Play of its own. */
typedef struct {
    Play play;
    GPtrArray *edits;
    Pass pass;
    GError *error;
} Part;

static void part_run(unsigned number, void *parts) {
    Part *part = (Part *)parts + number;
    pass_run(&part->play, part->edits, part->pass, false, &part->error);
}

static void part_begin(Part *part, const Play *play, Pass pass) {
    *part = (Part){*play, g_ptr_array_new(), pass};
    part->play.modes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    part->play.settled = g_hash_table_new(NULL, NULL);
    part->play.skipped = list_new();
}

static void part_end(Part *part, Play *play) {
    GHashTableIter iter;
    void *key = NULL;
    void *value = NULL;
    for (g_hash_table_iter_init(&iter, part->play.modes); g_hash_table_iter_next(&iter, &key, &value);)
        if (!g_hash_table_contains(play->modes, key))
            g_hash_table_insert(play->modes, g_strdup(key), value);
    for (g_hash_table_iter_init(&iter, part->play.settled); g_hash_table_iter_next(&iter, &key, NULL);)
        g_hash_table_add(play->settled, key);
    for (unsigned i = 0; i < part->play.skipped->len; i++)
        list_add(play->skipped, part->play.skipped->pdata[i]);
    g_hash_table_unref(part->play.modes);
    g_hash_table_unref(part->play.settled);
    g_ptr_array_unref(part->play.skipped);
    g_ptr_array_unref(part->edits);
    g_clear_error(&part->error);
}

static bool edits_run(Play *play, GPtrArray *edits, Pass pass, GError **error) {
    unsigned count = (edits->len + SHARE - 1) / SHARE;
    g_autofree Part *parts = g_new(Part, count);
    bool ok = true;
    for (unsigned i = 0; i < count; i++) {
        part_begin(&parts[i], play, pass);
        for (unsigned j = i * SHARE; j < MIN((i + 1) * SHARE, edits->len); j++)
            g_ptr_array_add(parts[i].edits, edits->pdata[j]);
    }
    crew_run(count, 1, part_run, parts);
    for (unsigned i = 0; i < count; i++) {
        if (ok && parts[i].error)
            ok = error_move(error, &parts[i].error);
        part_end(&parts[i], play);
    }
    return ok;
}

static bool batches_swap(Play *play, GPtrArray *edits, GError **error) {
    for (unsigned i = 0; i < edits->len;) {
        g_autoptr(GPtrArray) batch = g_ptr_array_new();
        g_autoptr(Drafts) drafts = drafts_new(play->top);
        if (!drafts)
            return true;
        for (size_t bytes = 0; i < edits->len && drafts_have_room(batch->len, bytes); i++) {
            g_ptr_array_add(batch, edits->pdata[i]);
            bytes += node_size(step_of(play, edits->pdata[i]).to);
        }
        play->drafts = drafts;
        if (!edits_run(play, batch, edit_draft, error) || !drafts_sync(drafts, error) ||
            !edits_run(play, batch, edit_swap, error))
            return false;
    }
    return true;
}

static bool passes_run(Play *play, GPtrArray *changes, GError **error) {
    g_autoptr(GPtrArray) edits = g_ptr_array_new();
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    for (unsigned i = 0; i < changes->len; i++) {
        Step step = step_of(play, changes->pdata[i]);
        g_ptr_array_add(step_is_edit(&step) ? edits : others, changes->pdata[i]);
    }
    if (play->force) {
        if (!edits_run(play, edits, edit_force, error))
            return false;
    } else {
        if (!edits_run(play, edits, step_recover, error) || !pass_run(play, others, step_recover, false, error))
            return false;
        moves_play(play, changes);
    }
    if (!pass_run(play, changes, step_clear, true, error))
        return false;
    if (!play->force && !batches_swap(play, edits, error))
        return false;
    return pass_run(play, changes, step_make, false, error);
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
    g_autoptr(GHashTable) settled = g_hash_table_new(NULL, NULL);
    Play play = {top, flags & STEPS_FORCE, flags & STEPS_BACKWARD, modes, settled, skipped};
    umask(022);
    bool ok = passes_run(&play, steps, error);
    modes_settle(&play);
    if (skipped)
        list_sort(skipped);
    return ok;
}
