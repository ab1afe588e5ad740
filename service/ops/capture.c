#include "service/ops/capture.h"

#include "service/backend/backend.h"
#include "service/backend/freeze.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/saving.h"
#include "service/storage/disk.h"
#include "service/storage/tree.h"

#include <linux/limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

/* Well within the 256 bytes that name them all in a mount. */
#define DEPTH_LIMIT 14

/* A folder's own mode and attributes, without the overlay's. */
static GString *folder_traits(const char *path) {
    static char names[XATTR_LIST_MAX];
    static char value[XATTR_SIZE_MAX];
    struct stat st = {0};
    GString *traits = g_string_new(NULL);
    ssize_t length = stat(path, &st) == 0 ? listxattr(path, names, sizeof names) : 0;
    g_string_printf(traits, "%o", st.st_mode);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        ssize_t size = g_str_has_prefix(name, "trusted.") ? -1 : getxattr(path, name, value, sizeof value);
        if (size >= 0)
            g_string_append_len(g_string_append_len(traits, name, (gssize)strlen(name) + 1), value, size);
    }
    return traits;
}

static bool upper_is_untouched(const Sandbox *sandbox, const Tree *tree, const char *top_layer) {
    g_autofree char *path = g_build_filename(sandbox->folder, tree->upper, "data", NULL);
    g_autofree char *top = layer_path(sandbox->owner, top_layer);
    g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
    if (!listing)
        return access(path, F_OK) < 0;
    g_autoptr(GString) is = folder_traits(path);
    g_autoptr(GString) was = folder_traits(top);
    return !g_dir_read_name(listing) && g_string_equal(is, was);
}

/* The layer to share unchanged files with: the last capture's, or if that has been freed, the latest snapshot's. */
static char *capture_earlier(const Sandbox *sandbox, const char *name) {
    const char *captured = dict_string(sandbox->record->captures, name);
    GPtrArray *snapshots = sandbox->record->snapshots;
    g_autofree char *last = captured ? layer_path(sandbox->owner, captured) : NULL;
    if (!last || snapshots->len == 0 || access(last, F_OK) == 0)
        return g_steal_pointer(&last);
    const Snapshot *latest = snapshots->pdata[snapshots->len - 1];
    for (unsigned i = 0; i < latest->trees->len; i++) {
        const Tree *tree = latest->trees->pdata[i];
        if (tree->layers->len > 0 && str_equal(tree->name, name))
            return layer_path(sandbox->owner, tree->layers->pdata[tree->layers->len - 1]);
    }
    return NULL;
}

/* The copy of one tree. */
typedef struct {
    Sandbox *sandbox;
    const Tree *tree; /* has no layers for a plain home */
    char *layer;      /* NULL if the tree needs no new one */
    /* For a copy that is made while the sandbox runs: see job_capture_running(). */
    Subtask job;
    gint64 since;
    int line;
    int jobs_line;
    GError *failure;
} Capture;

static void capture_free(void *data) {
    Capture *capture = data;
    fd_close(&capture->line);
    subtask_join(&capture->job);
    g_clear_error(&capture->failure);
    g_free(capture->layer);
    g_free(capture);
}

static GPtrArray *captures_new(Sandbox *sandbox, GPtrArray *trees) {
    GPtrArray *captures = g_ptr_array_new_with_free_func(capture_free);
    for (unsigned i = 0; i < trees->len; i++)
        g_ptr_array_add(captures,
                        g_memdup2(&(Capture){sandbox, trees->pdata[i], .line = -1, .jobs_line = -1}, sizeof(Capture)));
    return captures;
}

static bool capture_is_needed(const Capture *capture) {
    GPtrArray *layers = capture->tree->layers;
    return layers->len == 0 || !upper_is_untouched(capture->sandbox, capture->tree, layers->pdata[layers->len - 1]);
}

static bool capture_flattens(const Capture *capture) {
    return capture->tree->layers->len >= DEPTH_LIMIT;
}

/* Names a new layer. Sinks extra. */
static bool capture_run(Capture *capture, const char *job, GVariant *given, const Fds *fds, GError **error) {
    g_autoptr(GVariant) extra = g_variant_ref_sink(given);
    Sandbox *sandbox = capture->sandbox;
    const Tree *tree = capture->tree;
    bool layered = tree->layers->len > 0;
    g_autofree char *earlier = capture_earlier(sandbox, tree->name);
    g_autofree char *source = layered ? NULL : g_build_filename(sandbox->folder, "home", NULL);
    g_autofree char *layer = layer_name_new();
    g_autofree char *target = layer_path(sandbox->owner, layer);
    GVariant *request = dict_with(extra, "source", value_bytes(source),                     //
                                  "view", layered ? tree_view(sandbox, tree, false) : NULL, //
                                  "flatten", value_flag(capture_flattens(capture)),         //
                                  "target", value_bytes(target),                            //
                                  "earlier", value_bytes(earlier), NULL);
    g_autoptr(GVariant) reply = trees_run(sandbox, job, request, fds, error);
    if (!reply)
        return error_prefix(error, "cannot keep the %s of '%s': ", tree_holds_project(tree) ? "workspace" : tree->name,
                            sandbox->name);
    string_set(&capture->layer, layer);
    return true;
}

static void running_main(void *data) {
    Capture *capture = data;
    g_auto(Fds) fds = {0};
    int root = backend_of(capture->sandbox)->open_root(capture->sandbox);
    GVariant *line = fds_give(&fds, &capture->jobs_line);
    GVariant *extra =
        dict_new("line", line, "root", fds_give(&fds, &root), "since", value_number((guint64)capture->since), NULL);
    capture_run(capture, "capture-running", extra, &fds, &capture->failure);
}

/* The job has a deadline, and the line is closed when it ends. */
static bool running_await(const Capture *capture) {
    if (capture->line < 0 || !fiber_wait_fd(capture->line, POLLIN, DEADLINE_NEVER))
        return false;
    g_autoptr(Wire) word = wire_receive(capture->line);
    return word != NULL;
}

static void running_tell(const Capture *capture, const char *word) {
    if (capture->line >= 0)
        wire_send(capture->line, word, 0, NULL, NULL);
}

/* A guest's files are in step only once it is frozen. Nothing could pause a sandbox at its disk limit, since its lock
 * is held. A set-up can cancel only one job at a time. */
static bool sandbox_can_run_on(Sandbox *sandbox) {
    return sandbox->state == STATE_RUNNING && sandbox->freezes == 0 && !backend_of(sandbox)->resident &&
           !disk_is_limited(sandbox) && !str_equal(operation_under_way(sandbox), "prepare");
}

/* Copies what can be copied while the sandbox runs. A write sets a file's times when it begins, and may go on for long,
 * so a freeze first lets those that are under way end. */
static bool captures_begin(GPtrArray *captures, Sandbox *sandbox, GError **error) {
    gint64 since = g_get_real_time();
    Freeze *frozen = freeze_begin(sandbox, error);
    if (!frozen)
        return false;
    freeze_end(frozen);
    for (unsigned i = 0; i < captures->len; i++) {
        Capture *capture = captures->pdata[i];
        int ends[2];
        if (!capture_is_needed(capture) || capture_flattens(capture) ||
            socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
            continue;
        capture->since = since;
        capture->line = ends[0];
        capture->jobs_line = ends[1];
        subtask_begin(&capture->job, running_main, capture);
    }
    for (unsigned i = 0; i < captures->len; i++)
        running_await(captures->pdata[i]);
    return true;
}

/* What was not copied while the sandbox ran, or failed then, is copied whole. */
static bool captures_settle(GPtrArray *captures, Sandbox *sandbox, GError **error) {
    g_autoptr(Freeze) frozen = freeze_begin(sandbox, error);
    if (!frozen)
        return false;
    for (unsigned i = 0; i < captures->len; i++)
        running_tell(captures->pdata[i], "frozen");
    for (unsigned i = 0; i < captures->len; i++) {
        Capture *capture = captures->pdata[i];
        if (running_await(capture))
            continue;
        fd_close(&capture->line);
        subtask_join(&capture->job);
        g_clear_error(&capture->failure);
        if (capture_is_needed(capture) && !capture_run(capture, "capture", dict_new(NULL), NULL, error))
            return false;
    }
    return true;
}

/* The tree with its new layer. */
static Tree *capture_finish(Capture *capture, GError **error) {
    running_tell(capture, "thawed");
    subtask_join(&capture->job);
    if (capture->failure) {
        g_propagate_error(error, g_steal_pointer(&capture->failure));
        return NULL;
    }
    if (!capture->layer)
        return coded_ref(capture->tree);
    Tree *captured = coded_copy(capture->tree);
    if (capture_flattens(capture))
        g_ptr_array_set_size(captured->layers, 0);
    list_add(captured->layers, capture->layer);
    Record *record = capture->sandbox->record;
    value_set(&record->captures, dict_with(record->captures, captured->name, value_text(capture->layer), NULL));
    return captured;
}

/* All are of one instant. *wrote is set if a layer was made. */
static GPtrArray *instant_capture(Sandbox *sandbox, GPtrArray *trees, bool *wrote, GError **error) {
    g_autoptr(GPtrArray) captures = captures_new(sandbox, trees);
    g_autoptr(GPtrArray) captured = coded_list_new();
    /* A copy that has failed goes when the caller's hold ends. */
    layers_collect(sandbox->owner);
    if (sandbox_can_run_on(sandbox) && !captures_begin(captures, sandbox, error))
        return NULL;
    if (!captures_settle(captures, sandbox, error))
        return NULL;
    for (unsigned i = 0; i < captures->len; i++) {
        Capture *capture = captures->pdata[i];
        Tree *tree = capture_finish(capture, error);
        if (!tree)
            return NULL;
        g_ptr_array_add(captured, tree);
        *wrote = *wrote || capture->layer;
    }
    return g_steal_pointer(&captured);
}

static GPtrArray *chosen_capture(Sandbox *sandbox, GPtrArray *trees, GError **error) {
    bool wrote = false;
    g_autoptr(GPtrArray) captured = instant_capture(sandbox, trees, &wrote, error);
    if (!captured || (wrote && !layers_sync(sandbox->owner, error)))
        return NULL;
    return g_steal_pointer(&captured);
}

/* Those to capture, with all that belongs in them written out. */
static GPtrArray *trees_prepare(Sandbox *sandbox, bool only_own, GError **error) {
    if (!sandbox_check_usable(sandbox, error) || !sandbox_restore_locked(sandbox, error))
        return NULL;
    if (backend_of(sandbox)->flush && !backend_of(sandbox)->flush(sandbox, error))
        return NULL;
    g_autoptr(GPtrArray) trees = coded_list_copy(sandbox->record->trees);
    const Tree *layered = record_tree(sandbox->record, "home");
    const char *home = sandbox_home(sandbox);
    for (unsigned i = trees->len; only_own && i-- > 0;)
        if (tree_holds_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    if (!layered)
        g_ptr_array_add(trees, tree_new("home", home, (const char *[]){NULL}));
    return g_steal_pointer(&trees);
}

GPtrArray *trees_capture(Sandbox *sandbox, bool only_own, GError **error) {
    g_autoptr(GPtrArray) trees = trees_prepare(sandbox, only_own, error);
    return trees ? chosen_capture(sandbox, trees, error) : NULL;
}

/* The next copy then takes only what has changed, so the machine stands still for less time. */
static bool project_copy_ahead(Sandbox *sandbox, const Caller *caller, GError **error) {
    g_autoptr(GPtrArray) trees = coded_list_new();
    g_autoptr(GPtrArray) notices = list_new();
    return trees_add_project(trees, sandbox, caller, notices, error);
}

GPtrArray *machine_capture(Sandbox *sandbox, const Caller *caller, Memory **memory, GPtrArray *notices,
                           GError **error) {
    Saving saving = {0};
    bool wrote = false;
    bool direct = sandbox_shares_project(sandbox);
    g_autoptr(GPtrArray) trees = saving_check(sandbox, error) ? trees_prepare(sandbox, false, error) : NULL;
    if (!trees || (direct && !project_copy_ahead(sandbox, caller, error)) || !saving_begin(&saving, sandbox, error))
        return NULL;
    g_autoptr(GPtrArray) captured = instant_capture(sandbox, trees, &wrote, error);
    bool whole = captured && (!direct || trees_add_project(captured, sandbox, caller, notices, error));
    g_autoptr(Memory) saved = saving_finish(&saving, notices, whole ? error : NULL);
    saving_proceed(sandbox);
    if (!whole || !saved || !layers_sync(sandbox->owner, error))
        return NULL;
    *memory = g_steal_pointer(&saved);
    return g_steal_pointer(&captured);
}

GPtrArray *trees_capture_project(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = coded_list_copy(sandbox->record->trees);
    for (unsigned i = trees->len; i-- > 0;)
        if (!tree_holds_project(trees->pdata[i]))
            g_ptr_array_remove_index(trees, i);
    return chosen_capture(sandbox, trees, error);
}

GVariant *seed_capture(Sandbox *sandbox, GError **error) {
    g_autoptr(GPtrArray) trees = trees_capture(sandbox, true, error);
    GVariant *image = sandbox->record->image;
    g_auto(GVariantDict) seed = G_VARIANT_DICT_INIT(NULL);
    for (unsigned i = 0; trees && i < trees->len; i++) {
        const Tree *tree = trees->pdata[i];
        GVariant *layers = value_texts(list_strv(tree->layers));
        bool root = str_equal(tree->name, "root");
        g_variant_dict_insert_value(&seed, root ? "image" : "layers",
                                    root ? dict_with(image, "seed", layers, NULL) : layers);
    }
    return trees ? g_variant_ref_sink(g_variant_dict_end(&seed)) : NULL;
}
