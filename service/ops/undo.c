#include "service/ops/undo.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/layout.h"
#include "service/model/audit.h"
#include "service/model/project.h"
#include "service/ops/take-back.h"
#include "service/storage/checkpoint-care.h"
#include "service/storage/checkpoint.h"
#include "service/storage/review-job.h"
#include "service/storage/trash-store.h"
#include "service/storage/writers.h"

#include <sys/mman.h>

#define MOVED_HINT "; if the folder was moved, `sandboxctl set NAME --workspace DIR` brings them along"

/* The checkpoints that a request means. */
typedef struct {
    CheckpointStore *store; /* may have none */
    Sandbox *sandbox;       /* NULL if the folder has none to which the request could be put down */
    FiberLock *held;
} Subject;

static void subject_clear(Subject *subject) {
    g_clear_pointer(&subject->held, fiber_unlock);
    g_clear_pointer(&subject->store, checkpoint_store_unref);
    g_clear_pointer(&subject->sandbox, sandbox_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Subject, subject_clear)

static CheckpointStore *store_remembering(uid_t owner, const char *name) {
    g_autoptr(GPtrArray) stores = checkpoint_stores_of(owner);
    CheckpointStore *found = NULL;
    gint64 time = 0;
    for (unsigned i = 0; i < stores->len; i++) {
        CheckpointStore *store = stores->pdata[i];
        for (unsigned j = 0; j < store->checkpoints->len; j++) {
            const Checkpoint *checkpoint = store->checkpoints->pdata[j];
            if (checkpoint->time > time && str_equal(checkpoint->sandbox_name, name)) {
                found = store;
                time = checkpoint->time;
            }
        }
    }
    return found ? checkpoint_store_ref(found) : NULL;
}

static bool subject_find_named(Subject *subject, uid_t owner, const char *name, GError **error) {
    Sandbox *sandbox = sandboxes_find_name(owner, name);
    if (!sandbox) {
        subject->store = store_remembering(owner, name);
        if (subject->store)
            return true;
        return sandboxes_find(owner, name, NULL, error);
    }
    if (!sandbox_check_usable(sandbox, error) || !sandbox_check_project(sandbox, error))
        return false;
    subject->sandbox = sandbox_is_reviewed(sandbox) ? NULL : sandbox_ref(sandbox);
    subject->store = checkpoint_store_obtain(owner, sandbox_workspace(sandbox));
    if (!subject->sandbox && !checkpoint_latest(subject->store))
        return error_set(error, ERROR_CONFLICT,
                         "'%s' works on a copy, which has no checkpoints, and has applied nothing: see `sandboxctl "
                         "discard` and `restore`",
                         name);
    return true;
}

/* A sandbox without checkpoints ends the search too, or its undo would change the project around it. */
static bool subject_find_around(Subject *subject, uid_t owner, const char *directory, GError **error) {
    if (!path_is_clean(directory))
        return error_set(error, ERROR_INVALID, "the current folder is gone or was not given: name a sandbox");
    for (g_autofree char *folder = g_strdup(directory); *folder; *strrchr(folder, '/') = '\0') {
        g_autoptr(CheckpointStore) store = checkpoint_store_obtain(owner, folder);
        g_autoptr(GError) several = NULL;
        Sandbox *sandbox = sandboxes_find_folder(owner, folder, &several);
        if (!sandbox && !several && !checkpoint_latest(store))
            continue;
        subject->store = g_steal_pointer(&store);
        subject->sandbox = sandbox && !sandbox_is_reviewed(sandbox) ? sandbox_ref(sandbox) : NULL;
        return true;
    }
    return error_set(
        error, ERROR_NOT_FOUND,
        "this folder has no checkpoints: they are taken when a sandbox shares it, and kept for seven days" MOVED_HINT);
}

static bool subject_find(Subject *subject, const char *name, const Request *request, GError **error) {
    if (*name)
        return subject_find_named(subject, request->caller->uid, name, error);
    return subject_find_around(subject, request->caller->uid, dict_string(request->options, "directory"), error);
}

static bool subject_lock(Subject *subject, const Request *request, GError **error) {
    CheckpointStore *store = subject->store;
    subject->held = fiber_lock(&store->lock);
    if (checkpoint_latest(store))
        checkpoint_store_adopt_caller(store, (guint32)dict_number(store->user, "gid"), request->caller);
    return checkpoint_store_verify(store, error);
}

static bool subject_check_any(const Subject *subject, GError **error) {
    if (checkpoint_latest(subject->store))
        return true;
    g_autofree char *shown = text_quote(subject->store->workspace);
    if (subject->sandbox && subject->sandbox->record->no_checkpoints)
        return error_set(error, ERROR_NOT_FOUND, "%s has no checkpoints: '%s' was made with --no-checkpoints", shown,
                         subject->sandbox->name);
    return error_set(error, ERROR_NOT_FOUND,
                     "%s has no checkpoints: they are taken when a sandbox shares it directly, and kept for seven days",
                     shown);
}

static Checkpoint *checkpoint_named(const CheckpointStore *store, GVariant *options, const char *key, GError **error) {
    Checkpoint *found = checkpoint_find(store, dict_number(options, key));
    if (!found)
        error_format(error, ERROR_NOT_FOUND,
                     "there is no checkpoint %" G_GUINT64_FORMAT "; `sandboxctl checkpoints` lists those that are kept",
                     dict_number(options, key));
    return found;
}

static GVariant *checkpoint_describe(const Checkpoint *checkpoint) {
    return dict_new("id", value_number(checkpoint->id), "time", value_number((guint64)(checkpoint->time / SECONDS)),
                    "reason", value_text(REASON_NAMES[checkpoint->reason]), "size", value_number(checkpoint->size),
                    "sandbox", value_text(checkpoint->sandbox_name), NULL);
}

/* Sinks fields. */
static void subject_audit(const Subject *subject, Event event, GVariant *fields, const char *text) {
    g_autoptr(GVariant) own = g_variant_ref_sink(fields);
    GVariant *all = dict_with(own, "workspace", value_bytes(subject->store->workspace), "caller-uid",
                              value_number(subject->store->owner), NULL);
    if (subject->sandbox)
        audit(subject->sandbox, event, all, "%s", text);
    else
        audit_user(subject->store->owner, event, all, "%s in %s", text, subject->store->workspace);
}

GVariant *checkpoints_list(const char *name, const Request *request, GError **error) {
    g_auto(Subject) subject = {0};
    if (!subject_find(&subject, name, request, error))
        return NULL;
    if (subject.store->doubtful && !subject_lock(&subject, request, error))
        return NULL;
    g_autoptr(GPtrArray) rows = dicts_new();
    for (unsigned i = 0; i < subject.store->checkpoints->len; i++)
        dicts_add(rows, checkpoint_describe(subject.store->checkpoints->pdata[i]));
    return dicts_pack(rows);
}

/* Running sandboxes get a new one before their next command. */
static void sandboxes_uncover(const CheckpointStore *store) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(store->owner);
    for (unsigned i = 0; i < sandboxes->len; i++)
        if (str_equal(sandbox_project(sandboxes->pdata[i]), store->workspace))
            ((Sandbox *)sandboxes->pdata[i])->command_at = 0;
}

bool checkpoints_remove(const char *name, const Request *request, GError **error) {
    bool all = dict_flag(request->options, "all");
    if (all == dict_has(request->options, "id"))
        return error_set(error, ERROR_INVALID, "give either a checkpoint's id, or all");
    g_auto(Subject) subject = {0};
    if (!subject_find(&subject, name, request, error) || !subject_lock(&subject, request, error))
        return false;
    CheckpointStore *store = subject.store;
    const Checkpoint *chosen = all ? NULL : checkpoint_named(store, request->options, "id", error);
    if (!all && !chosen)
        return false;
    unsigned count = all ? store->checkpoints->len : 1;
    for (unsigned i = store->checkpoints->len; i-- > 0;)
        if (all || ((Checkpoint *)store->checkpoints->pdata[i])->id == dict_number(request->options, "id"))
            checkpoint_remove(store, i);
    sandboxes_uncover(store);
    g_autofree char *deleted = text_count(count, "checkpoint");
    g_autofree char *text = g_strdup_printf("deleted %s", deleted);
    subject_audit(&subject, EVENT_CHECKPOINT, dict_new("count", value_number(count), NULL), text);
    if (checkpoint_latest(store) && !checkpoint_store_save(store, error))
        return false;
    return checkpoint_store_collect(store, error);
}

typedef struct {
    GVariant *paths;
    Checkpoint *target; /* NULL until it is chosen */
    bool resumes;
} Undo;

static void undo_clear(Undo *undo) {
    g_clear_pointer(&undo->paths, g_variant_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Undo, undo_clear)

static bool undo_parse(Undo *undo, const CheckpointStore *store, GVariant *options, GError **error) {
    GVariant *paths = paths_settle(store->workspace, options, error);
    if (!paths)
        return false;
    undo->paths = g_variant_ref_sink(paths);
    if (dict_has(options, "to") && !(undo->target = checkpoint_named(store, options, "to", error)))
        return false;
    undo->resumes =
        store->undo.from && g_variant_n_children(paths) == 0 && (!undo->target || undo->target->id == store->undo.to);
    if (undo->resumes) {
        g_variant_unref(undo->paths);
        undo->paths = g_variant_ref_sink(value_bytes_list((const char *const *)store->undo.paths));
        undo->target = checkpoint_find(store, store->undo.to);
    }
    return true;
}

/* The reply has no "index" if no candidate differs from the present. */
static GVariant *undo_plan(Undo *undo, CheckpointStore *store, GError **error) {
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    g_autoptr(GPtrArray) states = list_new();
    for (unsigned i = 0; i < store->checkpoints->len; i++) {
        Checkpoint *checkpoint = store->checkpoints->pdata[i];
        if (undo->target ? checkpoint != undo->target : checkpoint->reason == REASON_INTERRUPTED_UNDO)
            continue;
        g_ptr_array_add(candidates, checkpoint);
        list_add(states, checkpoint->state);
    }
    GVariant *extra = dict_new("candidates", value_texts(list_strv(states)), "paths", undo->paths, "exactly",
                               value_flag(undo->target || g_variant_n_children(undo->paths) > 0), NULL);
    GVariant *reply = checkpoint_job_run(store, PROGRAM_UNDO, "plan", extra, NULL, error);
    if (dict_has(reply, "index") && dict_number(reply, "index") < candidates->len)
        undo->target = candidates->pdata[dict_number(reply, "index")];
    return reply;
}

/* Before anything is touched, the present and the intention are on disk. Doing it again finishes it. */
static bool undo_begin(const Undo *undo, CheckpointStore *store, GError **error) {
    const Checkpoint *saved =
        checkpoint_take_thoroughly(store, undo->resumes ? REASON_INTERRUPTED_UNDO : REASON_BEFORE_UNDO, error);
    if (!saved)
        return error_prefix(error, "nothing was changed, because the present state cannot be kept: ");
    store->undo.from = undo->resumes ? store->undo.from : saved->id;
    store->undo.to = undo->target->id;
    g_strfreev(store->undo.paths);
    store->undo.paths = g_variant_dup_bytestring_array(undo->paths, NULL);
    if (checkpoint_store_save(store, error) && checkpoint_store_sync(store, error))
        return true;
    store->undo.from = undo->resumes ? store->undo.from : 0;
    return error_prefix(error, "nothing was changed: ");
}

static GVariant *undo_play(const Undo *undo, const Subject *subject, GError **error) {
    CheckpointStore *store = subject->store;
    if (!undo_begin(undo, store, error))
        return NULL;
    guint64 saved = store->undo.from;
    GVariant *extra = dict_new("target", value_text(undo->target->state), "paths", undo->paths, NULL);
    g_autoptr(GVariant) reply = checkpoint_job_run(store, PROGRAM_UNDO, "restore", extra, NULL, error);
    if (!reply) {
        g_prefix_error(error,
                       "the undo is incomplete (run it again to finish it, or with --to %" G_GUINT64_FORMAT
                       " to take it back): ",
                       saved);
        return NULL;
    }
    store->undo.from = 0;
    g_autofree char *files = text_count(dict_number(reply, "count"), "file");
    g_autofree char *text = g_strdup_printf("took %s back to checkpoint %" G_GUINT64_FORMAT, files, undo->target->id);
    subject_audit(subject, EVENT_UNDO,
                  dict_new("checkpoint", value_number(undo->target->id), "count",
                           value_number(dict_number(reply, "count")), NULL),
                  text);
    /* Otherwise the undo of further damage would lead back to the earlier damage. */
    if (!checkpoint_take_thoroughly(store, REASON_AFTER_UNDO, NULL)) {
        sandboxes_uncover(store);
        checkpoint_store_save(store, NULL);
    }
    checkpoint_store_sync(store, NULL);
    return g_variant_ref_sink(dict_with(reply, "saved", value_number(saved), NULL));
}

/* The newest that is older than the target, and is not the same. */
static GVariant *earlier_describe(const CheckpointStore *store, const Checkpoint *target) {
    for (unsigned i = store->checkpoints->len; target && i-- > 0;) {
        const Checkpoint *checkpoint = store->checkpoints->pdata[i];
        if (checkpoint->id < target->id && !str_equal(checkpoint->state, target->state))
            return value_number(checkpoint->id);
    }
    return NULL;
}

/* The sandbox's name, if it has hooks or settings of its own. They are in no checkpoint. */
static GVariant *private_describe(const Sandbox *sandbox) {
    g_autofree char *path = sandbox ? g_build_filename(sandbox->folder, PRIVATE_STORE, NULL) : NULL;
    g_autoptr(GDir) listing = path ? g_dir_open(path, 0, NULL) : NULL;
    return listing && g_dir_read_name(listing) ? value_text(sandbox->name) : NULL;
}

GVariant *checkpoints_undo(const char *name, const Request *request, GError **error) {
    bool dry = dict_flag(request->options, "dry-run");
    g_auto(Subject) subject = {0};
    if (!subject_find(&subject, name, request, error) || !subject_check_any(&subject, error))
        return NULL;
    CheckpointStore *store = subject.store;
    g_autoptr(Writers) writers = dry ? NULL : writers_freeze(store, error);
    if (!dry && !writers)
        return NULL;
    g_auto(Undo) undo = {0};
    if (!subject_lock(&subject, request, error) || !subject_check_any(&subject, error) ||
        !undo_parse(&undo, store, request->options, error))
        return NULL;
    g_autoptr(GVariant) planned = undo_plan(&undo, store, error);
    if (!planned)
        return NULL;
    /* An interrupted one may have got as far as its last file, but not to the disk. */
    bool acts = !dry && undo.target && (dict_flag(planned, "differs") || undo.resumes);
    g_autoptr(GVariant) result = acts ? undo_play(&undo, &subject, error) : dict_child(planned, "changes");
    if (!result)
        return NULL;
    GVariant *whole = g_variant_ref_sink(
        dict_with(result, "workspace", value_bytes(store->workspace), "checkpoint",
                  undo.target ? checkpoint_describe(undo.target) : NULL, "earlier",
                  earlier_describe(store, undo.target), "private", private_describe(subject.sandbox), "resumes",
                  undo.resumes ? value_number(acts ? dict_number(result, "saved") : store->undo.from) : NULL, NULL));
    if (!acts)
        return whole;
    /* A sandbox's lock comes before the store's. */
    gint64 time = undo.target->time;
    g_autofree char *workspace = g_strdup(store->workspace);
    g_clear_pointer(&subject.held, fiber_unlock);
    g_clear_pointer(&writers, writers_thaw);
    trash_note_undo(store->owner, workspace, time);
    bases_take_back(store->owner, workspace, time);
    return whole;
}

static GVariant *subject_diff(Subject *subject, const Request *request, Fds *fds, GError **error) {
    const Sandbox *sandbox = subject->sandbox;
    if (!subject_lock(subject, request, error) || !subject_check_any(subject, error))
        return NULL;
    const Checkpoint *since = sandbox ? checkpoint_baseline(subject->store, sandbox->id) : NULL;
    since = since ? since : checkpoint_baseline(subject->store, NULL);
    if (dict_has(request->options, "since") &&
        !(since = checkpoint_named(subject->store, request->options, "since", error)))
        return NULL;
    bool wants_patch = dict_flag(request->options, "patch");
    auto_fd int patch = wants_patch ? memfd_create("patch", MFD_CLOEXEC) : -1;
    if (wants_patch && patch < 0) {
        error_format_errno(error, "cannot hold the patch");
        return NULL;
    }
    GVariant *paths = paths_settle(subject->store->workspace, request->options, error);
    if (!paths)
        return NULL;
    g_auto(Fds) passed = {0};
    g_autoptr(GVariant) hidden =
        sandbox ? g_variant_ref_sink(value_bytes_list(list_strv(sandbox->record->hidden))) : NULL;
    GVariant *extra = dict_new("since", value_text(since->state), "paths", paths, "out", fds_copy(&passed, patch),
                               "project", sandbox ? project_about(sandbox) : NULL, "hidden", hidden, NULL);
    g_autoptr(GVariant) reply = checkpoint_job_run(subject->store, PROGRAM_UNDO, "diff", extra, &passed, error);
    if (!reply)
        return NULL;
    lseek(patch, 0, SEEK_SET);
    return g_variant_ref_sink(dict_with(reply, "reviewed", value_flag(false), "since", checkpoint_describe(since),
                                        "patch", fds_give(fds, &patch), NULL));
}

GVariant *checkpoints_diff(const char *name, const Request *request, Fds *fds, GError **error) {
    g_auto(Subject) subject = {0};
    return subject_find(&subject, name, request, error) ? subject_diff(&subject, request, fds, error) : NULL;
}

GVariant *checkpoints_diff_sandbox(Sandbox *sandbox, const Request *request, Fds *fds, GError **error) {
    g_auto(Subject) subject = {0};
    if (!subject_find_named(&subject, sandbox->owner, sandbox->name, error))
        return NULL;
    if (!dict_has(request->options, "since") && !(sandbox_has_checkpoints(sandbox) && checkpoint_latest(subject.store)))
        return NULL;
    return subject_diff(&subject, request, fds, error);
}
