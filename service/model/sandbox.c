#include "service/model/sandbox.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/busvalue.h"
#include "service/lifecycle/process.h"
#include "service/model/audit.h"
#include "service/model/operation.h"
#include "service/ops/shares.h"
#include "service/ops/summary.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"

#include <sys/random.h>

#define TO(state) (1U << (state))

static const struct {
    const char *name;
    unsigned next;
} states[STATES] = {
    [STATE_NEW] = {"creating", TO(STATE_RUNNING) | TO(STATE_STOPPED) | TO(STATE_REMOVED)}, /* a fork is made stopped */
    [STATE_RUNNING] = {"running", TO(STATE_PAUSED) | TO(STATE_STOPPED)},
    [STATE_PAUSED] = {"paused", TO(STATE_RUNNING)}, /* it is thawed to be stopped, so that it can handle SIGTERM */
    [STATE_STOPPED] = {"stopped", TO(STATE_RUNNING) | TO(STATE_ARCHIVED) | TO(STATE_REMOVED)},
    [STATE_ARCHIVED] = {"archived", TO(STATE_STOPPED) | TO(STATE_REMOVED)},
    [STATE_DAMAGED] = {"damaged", TO(STATE_REMOVED)},
    [STATE_REMOVED] = {"removed", 0},
};

static GHashTable *by_id;

const char *state_name(State state) {
    return states[state].name;
}

static void sandbox_clear(void *data) {
    Sandbox *sandbox = data;
    g_hash_table_unref(sandbox->processes);
    g_variant_unref(sandbox->record);
    unit_names_clear(&sandbox->units);
    g_free(sandbox->id);
    g_free(sandbox->name);
    g_free(sandbox->folder);
    g_free(sandbox->problem);
    g_free(sandbox->dropped);
    g_free(sandbox->checkpoint_problem);
    g_clear_pointer(&sandbox->hosts, g_tree_unref);
    g_clear_pointer(&sandbox->summary, summary_free);
    g_clear_pointer(&sandbox->operation, operation_unref);
}

Sandbox *sandbox_ref(Sandbox *sandbox) {
    return g_rc_box_acquire(sandbox);
}

void sandbox_unref(Sandbox *sandbox) {
    g_rc_box_release_full(sandbox, sandbox_clear);
}

Sandbox *sandbox_blank(uid_t owner, const char *id) {
    Sandbox *sandbox = g_rc_box_new0(Sandbox);
    sandbox->id = g_strdup(id);
    sandbox->owner = owner;
    sandbox->folder = g_strdup_printf(STATE_FOLDER "/users/%u/%s", owner, id);
    sandbox->record = g_variant_ref_sink(dict_new(NULL));
    sandbox->processes = process_table_new();
    unit_names_init(&sandbox->units, owner, sandbox->id);
    return sandbox;
}

void sandbox_join(Sandbox *sandbox, const char *name, GVariant *record, State state) {
    sandbox->name = g_strdup(name);
    sandbox_set_record(sandbox, record);
    sandbox->state = state;
    sandbox->last_process = dict_number(record, "last-process");
    sandbox->usage = (Usage){.active_at = dict_has(record, "started-at") ? (gint64)dict_number(record, "active-at")
                                                                         : g_get_real_time(),
                             .sampled_at = (gint64)dict_number(record, "sampled-at"),
                             .cpu = dict_number(record, "cpu"),
                             .disk_stale = true,
                             .disk = dict_number(record, "disk"),
                             .traffic = dict_number(record, "traffic")};
    if (!by_id)
        by_id = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)sandbox_unref);
    g_hash_table_insert(by_id, sandbox->id, sandbox_ref(sandbox));
    audit_state(sandbox);
}

Sandbox *sandbox_new(uid_t owner, const char *id, const char *name, GVariant *record, State state) {
    Sandbox *sandbox = sandbox_blank(owner, id);
    sandbox_join(sandbox, name, record, state);
    return sandbox;
}

void sandbox_enter(Sandbox *sandbox, State state) {
    g_assert(states[sandbox->state].next & TO(state));
    sandbox->state = state;
    audit_state(sandbox);
    if (state == STATE_REMOVED)
        g_hash_table_remove(by_id, sandbox->id);
}

void sandbox_set_record(Sandbox *sandbox, GVariant *record) {
    g_autoptr(GVariant) old = sandbox->record;
    sandbox->record = g_variant_ref_sink(record);
}

const char *sandbox_workspace(const Sandbox *sandbox) {
    return dict_string(sandbox->record, "workspace");
}

bool sandbox_is_ephemeral(const Sandbox *sandbox) {
    return dict_flag(sandbox->record, "ephemeral");
}

const char *sandbox_workspace_mode(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autoptr(GPtrArray) shares = dict_children(plan, "shares");
    int share = share_find(shares, sandbox_workspace(sandbox));
    return dict_flag(sandbox->record, "reviewed")                       ? "review"
           : share >= 0 && !dict_flag(shares->pdata[share], "writable") ? "read-only"
                                                                        : "direct";
}

bool sandbox_is_durable(const Sandbox *sandbox) {
    return !sandbox_is_ephemeral(sandbox) ||
           (dict_flag(sandbox->record, "reviewed") && !dict_has(sandbox->record, "verifies"));
}

char *sandbox_bus_path(const Sandbox *sandbox) {
    return g_strconcat(BUS_MANAGER_PATH "/sandbox/", sandbox->id, NULL);
}

bool sandbox_is_up(const Sandbox *sandbox) {
    return sandbox->state == STATE_RUNNING || sandbox->state == STATE_PAUSED;
}

bool sandbox_check_usable(const Sandbox *sandbox, GError **error) {
    if (sandbox->state == STATE_DAMAGED)
        return error_set(error, ERROR_FAILED, "%s; its files are kept for an administrator to recover",
                         sandbox->problem);
    return sandbox->state != STATE_REMOVED ||
           error_set(error, ERROR_NOT_FOUND, "the sandbox '%s' has been removed", sandbox->name);
}

guint64 sandbox_own_setting(const Sandbox *sandbox, Setting setting) {
    g_autoptr(GVariant) chosen = dict_child(sandbox->record, "settings");
    if (dict_has(chosen, SETTING_NAMES[setting]))
        return dict_number(chosen, SETTING_NAMES[setting]);
    return setting == SETTING_AUTO_STOP && sandbox_is_ephemeral(sandbox) ? QUANTITY_NONE : setting_default(setting);
}

guint64 sandbox_setting(const Sandbox *sandbox, Setting setting) {
    guint64 own = sandbox_own_setting(sandbox, setting);
    return MIN(own, policy_ceiling(setting));
}

const char *path_from_workspace(const Sandbox *sandbox, const char *path) {
    const char *workspace = sandbox_workspace(sandbox);
    return path_within(path, workspace) && !path_within(workspace, path) ? path + strlen(workspace) + 1 : path;
}

char *sandbox_home(const Sandbox *sandbox) {
    g_autoptr(GVariant) user = dict_child(sandbox->record, "user");
    return g_strdup(dict_string(user, "home"));
}

GPtrArray *sandbox_weakenings(const Sandbox *sandbox) {
    g_autoptr(GVariant) plan = dict_child(sandbox->record, "plan");
    g_autofree char *home = sandbox_home(sandbox);
    return weakenings_of(plan, home);
}

bool id_is_valid(const char *id) {
    return strlen(id) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH;
}

char *id_generate(void) {
    guint64 number = 0;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        g_error("the kernel gives no random numbers");
    return g_strdup_printf("%016" G_GINT64_MODIFIER "x", number);
}

static int sandbox_compare(const void *a, const void *b) {
    return strcmp((*(Sandbox *const *)a)->name, (*(Sandbox *const *)b)->name);
}

GPtrArray *sandboxes_of(uid_t owner) {
    GPtrArray *found = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    g_autoptr(GList) all = by_id ? g_hash_table_get_values(by_id) : NULL;
    for (GList *link = all; link; link = link->next)
        if (owner == ANY_OWNER || ((Sandbox *)link->data)->owner == owner)
            g_ptr_array_add(found, sandbox_ref(link->data));
    g_ptr_array_sort(found, sandbox_compare);
    return found;
}

Sandbox *sandboxes_get(const char *id) {
    return by_id ? g_hash_table_lookup(by_id, id) : NULL;
}

Sandbox *sandboxes_find_name(uid_t owner, const char *name) {
    g_autoptr(GList) all = by_id ? g_hash_table_get_values(by_id) : NULL;
    for (GList *link = all; link; link = link->next) {
        Sandbox *sandbox = link->data;
        if (sandbox->owner == owner && str_equal(sandbox->name, name))
            return sandbox;
    }
    return NULL;
}

Sandbox *sandboxes_find_folder(uid_t owner, const char *folder, GError **error) {
    g_autoptr(GPtrArray) all = sandboxes_of(owner);
    g_autoptr(GPtrArray) names = list_new();
    Sandbox *found = NULL;
    for (unsigned i = 0; i < all->len; i++) {
        Sandbox *sandbox = all->pdata[i];
        if (!str_equal(sandbox_workspace(sandbox), folder) || sandbox_is_ephemeral(sandbox) ||
            dict_flag(sandbox->record, "aside"))
            continue;
        /* The one that was made without a name stays the folder's own, whatever named ones join it. */
        if (dict_flag(sandbox->record, "unnamed"))
            return sandbox;
        list_add(names, sandbox->name);
        found = sandbox;
    }
    if (names->len <= 1)
        return found;
    g_autofree char *joined = g_strjoinv(", ", (char **)list_strv(names));
    error_format(error, ERROR_CONFLICT, "this folder has several sandboxes; name one of them: %s", joined);
    return NULL;
}

Sandbox *sandboxes_find(uid_t owner, const char *name, const char *directory, GError **error) {
    g_autoptr(GError) failure = NULL;
    g_autofree char *folder = path_is_clean(directory) ? g_strdup(directory) : NULL;
    Sandbox *found = *name ? sandboxes_find_name(owner, name) : NULL;
    while (!*name && folder && !(found = sandboxes_find_folder(owner, folder, &failure)) && !failure &&
           !str_equal(folder, "/")) {
        char *parent = g_path_get_dirname(folder);
        g_free(folder);
        folder = parent;
    }
    g_autofree char *shown = text_quote(name);
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    else if (!found && *name)
        error_format(error, ERROR_NOT_FOUND, "you have no sandbox named %s; `sandboxctl list` shows yours", shown);
    else if (!found)
        error_format(error, ERROR_NOT_FOUND,
                     "this folder has no sandbox: make one with `sandboxctl start`, or name another");
    return found;
}
