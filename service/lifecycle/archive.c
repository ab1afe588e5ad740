#include "service/lifecycle/archive.h"

#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/runtime.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/store.h"
#include "service/storage/memories.h"
#include "service/storage/tree.h"

typedef struct {
    char *home;
    char *home_draft;
    char *home_old;
    char *archive;
    char *archive_draft;
    /* The root's changes, if it has an image. Once the sandbox counts as archived, their archive is the truth. */
    char *root;
    char *root_draft;
    char *root_archive;
} Places;

static Places places_of(const Sandbox *sandbox) {
    const Tree *root = record_tree(sandbox->record, "root");
    g_autofree char *upper = root ? g_build_filename(sandbox->folder, root->upper, NULL) : NULL;
    return (Places){g_build_filename(sandbox->folder, "home", NULL),
                    g_build_filename(sandbox->folder, "home.new", NULL),
                    g_build_filename(sandbox->folder, "home.old", NULL),
                    g_build_filename(sandbox->folder, "home.tar.zst", NULL),
                    g_build_filename(sandbox->folder, "home.tar.zst.new", NULL),
                    root ? g_build_filename(upper, "data", NULL) : NULL,
                    root ? g_build_filename(upper, "draft", NULL) : NULL,
                    root ? g_build_filename(upper, "data.tar.zst", NULL) : NULL};
}

static void places_clear(Places *places) {
    g_free(places->home);
    g_free(places->home_draft);
    g_free(places->home_old);
    g_free(places->archive);
    g_free(places->archive_draft);
    g_free(places->root);
    g_free(places->root_draft);
    g_free(places->root_archive);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Places, places_clear)

/* mount, if not -1, is what to pack in place of source. */
static bool draft_make(Sandbox *sandbox, Operation *operation, const char *source, int mount, const char *draft,
                       const char *target, GError **error) {
    g_auto(Fds) fds = {0};
    g_auto(Places) places = places_of(sandbox);
    GVariant *request =
        dict_new("layer", value_flag(str_equal(draft, places.root_draft)), "source", value_bytes(source), "mount",
                 fds_copy(&fds, mount), "target", value_bytes(draft), NULL);
    g_autoptr(GVariant) reply = workers_run(&(Job){.name = operation->kind,
                                                   .program = "sandbox-files",
                                                   .user = sandbox->owner,
                                                   .request = request,
                                                   .fds = &fds,
                                                   .operation = operation},
                                            error);
    if (!reply)
        return false;
    if (rename(draft, target) != 0)
        return error_errno(error, "cannot rename %s", draft);
    return store_sync(sandbox, error);
}

/* A home on layers is packed as the sandbox sees it, and comes back as a plain folder. Until the record says so, the
 * layers are the truth. */
static bool layered_pack(Sandbox *sandbox, Operation *operation, const Places *places, GError **error) {
    g_autoptr(LayerHold) hold = layers_hold(sandbox->owner);
    g_autoptr(GPtrArray) mounts = g_ptr_array_new_with_free_func((GDestroyNotify)wire_free);
    trees_sweep(sandbox);
    g_autoptr(GVariant) reply =
        workers_run(&(Job){.name = "view",
                           .program = "sandbox-trees",
                           .user = sandbox->owner,
                           .request = tree_view(sandbox, record_tree(sandbox->record, "home"), false),
                           .events = mounts},
                    error);
    auto_fd int mount = reply && mounts->len == 1 ? wire_take_fd(mounts->pdata[0], "mount") : -1;
    if (!reply || !draft_make(sandbox, operation, places->home, mount, places->archive_draft, places->archive, error))
        return false;
    g_autoptr(Record) before = coded_copy(sandbox->record);
    record_remove_tree(sandbox->record, "home");
    if (!store_commit(sandbox, before, error))
        return false;
    trees_sweep(sandbox);
    layers_collect(sandbox->owner);
    return true;
}

static bool plain_pack(Sandbox *sandbox, Operation *operation, const Places *places, GError **error) {
    if (!store_throw_away(places->home_old, error))
        return false;
    if (!draft_make(sandbox, operation, places->home, -1, places->archive_draft, places->archive, error))
        return false;
    if (rename(places->home, places->home_old) != 0)
        return error_errno(error, "cannot rename %s", places->home);
    return true;
}

/* The folder stays until the sandbox counts as archived. */
static bool root_pack(Sandbox *sandbox, Operation *operation, const Places *places, GError **error) {
    if (!places->root || access(places->root, F_OK) < 0)
        return true;
    if (unlink(places->root_draft) != 0 && !store_throw_away(places->root_draft, error))
        return false;
    if (!draft_make(sandbox, operation, places->root, -1, places->root_draft, places->root_archive, error))
        return false;
    return layers_sync(sandbox->owner, error);
}

static bool root_unpack(Sandbox *sandbox, Operation *operation, const Places *places, GError **error) {
    if (!places->root || access(places->root_archive, F_OK) < 0)
        return true;
    /* After a power cut, a folder that was thrown away may be back with only some of its files. */
    bool unpacked = (unlink(places->root_draft) == 0 || store_throw_away(places->root_draft, error)) &&
                    store_throw_away(places->root, error) &&
                    draft_make(sandbox, operation, places->root_archive, -1, places->root_draft, places->root, error);
    if (!unpacked || !layers_sync(sandbox->owner, error)) {
        store_throw_away(places->root_draft, NULL);
        return false;
    }
    unlink(places->root_archive);
    return true;
}

static bool archive_run(Sandbox *sandbox, Operation *operation, const Caller *caller, GError **error) {
    g_auto(Places) places = places_of(sandbox);
    if (!sandbox_check_usable(sandbox, error))
        return false;
    if (sandbox_is_ephemeral(sandbox))
        return error_set(error, ERROR_INVALID, "a throwaway sandbox cannot be archived");
    if (sandbox->state == STATE_ARCHIVED)
        return true;
    /* Saved memory is a layer, and stays as it is if anything needs it. */
    memory_shed(sandbox);
    if (sandbox->state != STATE_SUSPENDED && !sandbox_stop_locked(sandbox, caller, "request", error))
        return false;
    if (!sandbox_is_at_rest(sandbox))
        return error_set(error, ERROR_BUSY, "'%s' is still being created", sandbox->name);
    /* An earlier stop may have failed half way, and left something that writes. */
    if (access(sandbox->run_folder, F_OK) == 0 && !runtime_end(sandbox, error))
        return false;
    bool layered = record_tree(sandbox->record, "home") != NULL;
    g_autofree char *caches = g_build_filename(sandbox->folder, "caches", NULL);
    if (!root_pack(sandbox, operation, &places, error) || (layered ? !layered_pack(sandbox, operation, &places, error)
                                                                   : !plain_pack(sandbox, operation, &places, error))) {
        if (places.root && access(places.root, F_OK) == 0)
            unlink(places.root_archive);
        unlink(places.archive_draft);
        if (layered || access(places.home, F_OK) == 0)
            unlink(places.archive);
        return error_prefix(error, "'%s' is not archived, and its home is unchanged: ", sandbox->name);
    }
    sandbox_enter(sandbox, STATE_ARCHIVED);
    audit(sandbox, EVENT_ARCHIVE, dict_new("caller-uid", caller ? value_number(caller->uid) : NULL, NULL), "archived");
    if (!sandbox_is_suspended(sandbox))
        store_throw_away(caches, NULL);
    /* The rename must be on disk before a file of the home is deleted, which anybody may do once it is queued. */
    if (store_sync(sandbox, NULL) && store_throw_away(places.home_old, NULL) &&
        (!places.root || store_throw_away(places.root, NULL)))
        store_delete_queued();
    return true;
}

static bool restore_run(Sandbox *sandbox, Operation *operation, GError **error) {
    g_auto(Places) places = places_of(sandbox);
    if (sandbox->state != STATE_ARCHIVED)
        return sandbox_check_usable(sandbox, error);
    if (!root_unpack(sandbox, operation, &places, error) || !store_throw_away(places.home_draft, error) ||
        !draft_make(sandbox, operation, places.archive, -1, places.home_draft, places.home, error)) {
        store_throw_away(places.home_draft, NULL);
        store_throw_away(places.home, NULL);
        store_delete_queued();
        return error_prefix(error, "'%s' is not restored, and its archive is unchanged: ", sandbox->name);
    }
    unlink(places.archive);
    sandbox_enter_rest(sandbox);
    /* Or its timer would archive it again at once. */
    sandbox->record->stopped_at = g_get_real_time();
    store_save(sandbox, NULL);
    audit(sandbox, EVENT_RESTORE, NULL, "restored");
    return true;
}

static bool operation_run(Sandbox *sandbox, Operation *operation, const Caller *caller, GError **error) {
    g_autoptr(GError) failure = NULL;
    if (operation->cancelled) {
        error_format(&failure, ERROR_CANCELLED, "the %s was cancelled", operation->kind);
    } else if (str_equal(operation->kind, "archive") ? archive_run(sandbox, operation, caller, &failure)
                                                     : restore_run(sandbox, operation, &failure)) {
        sandbox->usage.disk_stale = true;
        timers_sync(sandbox);
    }
    operation_finish(sandbox, operation, failure);
    if (failure)
        return error_move(error, &failure);
    return true;
}

bool sandbox_archive_locked(Sandbox *sandbox, const Caller *caller, GError **error) {
    /* One that a client has begun is waiting for the lock. */
    if (operation_under_way(sandbox))
        return error_set(error, ERROR_BUSY, "another job is under way");
    g_autoptr(Operation) operation = operation_begin(sandbox, "archive");
    return operation_run(sandbox, operation, caller, error);
}

bool sandbox_restore_locked(Sandbox *sandbox, GError **error) {
    if (sandbox->state != STATE_ARCHIVED)
        return true;
    /* A client's restore that is waiting for the lock is done here, under the number that the client knows. */
    if (operation_under_way(sandbox)) {
        g_autoptr(Operation) waiting = operation_ref(sandbox->operation);
        if (str_equal(waiting->kind, "restore") && !waiting->cancelled)
            return operation_run(sandbox, waiting, NULL, error);
    }
    g_autoptr(Operation) operation = operation_begin(sandbox, "restore");
    return operation_run(sandbox, operation, NULL, error);
}

typedef struct {
    Sandbox *sandbox;
    Operation *operation;
    Caller caller;
} Order;

static void order_main(void *data) {
    g_autofree Order *order = data;
    g_autoptr(Sandbox) sandbox = order->sandbox;
    g_autoptr(Operation) operation = order->operation;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    g_autoptr(GError) error = NULL;
    if (!operation->finished && !operation_run(sandbox, operation, &order->caller, &error))
        audit(sandbox, EVENT_FAILED, dict_new("reason", value_text(error->message), NULL), "%s", error->message);
}

static bool order_begin(Sandbox *sandbox, const char *kind, uid_t caller, GError **error) {
    const char *under_way = operation_under_way(sandbox);
    if (under_way) {
        if (!str_equal(under_way, kind))
            return error_set(error, ERROR_BUSY, "the %s of '%s' is still under way", under_way, sandbox->name);
        return true;
    }
    Order order = {sandbox_ref(sandbox), operation_begin(sandbox, kind), {caller, NULL}};
    fiber_spawn(order_main, g_memdup2(&order, sizeof order));
    return true;
}

bool archive_begin(Sandbox *sandbox, const Caller *caller, GError **error) {
    return order_begin(sandbox, "archive", caller->uid, error);
}

bool restore_begin(Sandbox *sandbox, GError **error) {
    return order_begin(sandbox, "restore", sandbox->owner, error);
}

void archive_interrupt(Sandbox *sandbox) {
    if (str_equal(operation_under_way(sandbox), "archive"))
        operation_cancel(sandbox->operation);
}

bool archive_reconcile(const Sandbox *sandbox) {
    g_auto(Places) places = places_of(sandbox);
    unlink(places.archive_draft);
    store_throw_away(places.home_draft, NULL);
    if (access(places.home_old, F_OK) == 0 && store_sync(sandbox, NULL))
        store_throw_away(places.home_old, NULL);
    if (access(places.home, F_OK) < 0)
        return access(places.archive, F_OK) == 0;
    /* The home's own rename may not be on disk yet. */
    if (access(places.archive, F_OK) == 0 && store_sync(sandbox, NULL))
        unlink(places.archive);
    return false;
}
