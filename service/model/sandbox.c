#include "service/model/sandbox.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "common/protocol/busvalue.h"
#include "service/model/audit.h"
#include "service/model/commands.h"
#include "service/model/operation.h"

#include <sys/random.h>

#define TO(state) (1U << (state))
#define TO_REST (TO(STATE_STOPPED) | TO(STATE_SUSPENDED))

static const struct {
    const char *name;
    unsigned next;
} states[STATES] = {
    [STATE_NEW] = {"creating", TO(STATE_RUNNING) | TO_REST | TO(STATE_REMOVED)}, /* a fork is made at rest */
    [STATE_RUNNING] = {"running", TO(STATE_PAUSED) | TO_REST},
    [STATE_PAUSED] = {"paused", TO(STATE_RUNNING)}, /* it is thawed to be stopped, so that it can handle SIGTERM */
    [STATE_STOPPED] = {"stopped", TO(STATE_RUNNING) | TO(STATE_SUSPENDED) | TO(STATE_ARCHIVED) | TO(STATE_REMOVED)},
    [STATE_SUSPENDED] = {"suspended", TO(STATE_RUNNING) | TO(STATE_STOPPED) | TO(STATE_ARCHIVED) | TO(STATE_REMOVED)},
    [STATE_ARCHIVED] = {"archived", TO_REST | TO(STATE_REMOVED)},
    [STATE_DAMAGED] = {"damaged", TO(STATE_REMOVED)},
    [STATE_REMOVED] = {"removed", 0},
};

static GHashTable *by_id;
static int unknown;
static FiberCond unknown_changed;

const char *state_name(State state) {
    return states[state].name;
}

bool state_can_become(State state, State next) {
    return states[state].next & TO(next);
}

static void sandbox_clear(void *data) {
    Sandbox *sandbox = data;
    g_hash_table_unref(sandbox->processes);
    coded_unref(sandbox->record);
    g_free(sandbox->backend_state);
    unit_names_clear(&sandbox->units);
    g_free(sandbox->id);
    g_free(sandbox->name);
    g_free(sandbox->folder);
    g_free(sandbox->problem);
    g_free(sandbox->dropped);
    g_free(sandbox->misfit);
    g_free(sandbox->resume_notice);
    g_free(sandbox->copies_told);
    g_free(sandbox->services.notice);
    g_free(sandbox->checkpoint_problem);
    g_clear_pointer(&sandbox->hosts, g_tree_unref);
    g_free(sandbox->summary);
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
    sandbox->record = coded_new(&record_schema);
    sandbox->record->user->uid = owner;
    sandbox->processes = process_table_new();
    unit_names_init(&sandbox->units, owner, sandbox->id);
    sandbox->run_folder = sandbox->units.run_folder;
    return sandbox;
}

void sandbox_take_record(Sandbox *sandbox, Record *record) {
    coded_unref(sandbox->record);
    sandbox->record = record;
}

void sandbox_join(Sandbox *sandbox, State state) {
    const Record *record = sandbox->record;
    string_set(&sandbox->name, record->name);
    sandbox->state = state;
    sandbox->last_process = record->last_process;
    sandbox->usage = (Usage){.active_at = record->started_at ? record->active_at : g_get_real_time(),
                             .sampled_at = record->sampled_at,
                             .cpu = record->cpu,
                             .disk_stale = true,
                             .disk = record->disk,
                             .traffic = record->traffic};
    if (!by_id)
        by_id = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)sandbox_unref);
    g_hash_table_insert(by_id, sandbox->id, sandbox_ref(sandbox));
    audit_state(sandbox);
}

Sandbox *sandbox_new(uid_t owner, const char *id, Record *record, State state) {
    Sandbox *sandbox = sandbox_blank(owner, id);
    sandbox_take_record(sandbox, record);
    sandbox_join(sandbox, state);
    return sandbox;
}

void sandbox_enter(Sandbox *sandbox, State state) {
    g_assert(state_can_become(sandbox->state, state));
    sandbox->state = state;
    if (!sandbox_is_up(sandbox))
        sandbox->services.has_volumes = false;
    audit_state(sandbox);
    fiber_cond_broadcast(&sandbox->entered);
    if (state == STATE_REMOVED)
        g_hash_table_remove(by_id, sandbox->id);
}

void sandbox_await_down(Sandbox *sandbox) {
    while (sandbox_is_up(sandbox))
        fiber_cond_wait(&sandbox->entered, DEADLINE_NEVER);
}

void sandbox_enter_rest(Sandbox *sandbox) {
    State rest = sandbox->record->memory ? STATE_SUSPENDED : STATE_STOPPED;
    if (sandbox->state != rest)
        sandbox_enter(sandbox, rest);
}

void sandbox_roll_back(Sandbox *sandbox, const Record *before) {
    coded_assign(sandbox->record, before, NULL);
    sandbox->revision++;
}

const char *sandbox_workspace(const Sandbox *sandbox) {
    return sandbox->record->workspace;
}

const char *sandbox_project(const Sandbox *sandbox) {
    return record_project(sandbox->record);
}

bool sandbox_shares_project(const Sandbox *sandbox) {
    return sandbox_project(sandbox) && !sandbox->record->reviewed;
}

bool sandbox_check_project(const Sandbox *sandbox, GError **error) {
    if (sandbox->record->plan->no_workspace)
        return error_set(error, ERROR_CONFLICT,
                         "that needs a project, and '%s' was made with --no-workspace: `sandboxctl cp` copies its "
                         "files, and `sandboxctl snapshot` keeps them",
                         sandbox->name);
    return true;
}

bool sandbox_is_ephemeral(const Sandbox *sandbox) {
    return sandbox->record->ephemeral;
}

const char *sandbox_workspace_mode(const Sandbox *sandbox) {
    if (sandbox->record->plan->no_workspace)
        return "none";
    if (sandbox->record->reviewed)
        return "review";
    const Share *share = share_find(sandbox->record->plan->shares, sandbox_workspace(sandbox));
    return share && !share->writable ? "read-only" : "direct";
}

bool sandbox_is_durable(const Sandbox *sandbox) {
    return !sandbox_is_ephemeral(sandbox) || (sandbox->record->reviewed && !sandbox->record->verifies);
}

char *sandbox_bus_path(const Sandbox *sandbox) {
    return g_strconcat(BUS_MANAGER_PATH "/sandbox/", sandbox->id, NULL);
}

bool sandbox_is_up(const Sandbox *sandbox) {
    return sandbox->state == STATE_RUNNING || sandbox->state == STATE_PAUSED;
}

bool sandbox_is_at_rest(const Sandbox *sandbox) {
    return sandbox->state == STATE_STOPPED || sandbox->state == STATE_SUSPENDED;
}

bool sandbox_is_suspended(const Sandbox *sandbox) {
    return sandbox->record->memory && !sandbox_is_up(sandbox);
}

bool sandbox_check_usable(const Sandbox *sandbox, GError **error) {
    if (sandbox->state == STATE_DAMAGED)
        return error_set(error, ERROR_FAILED, "%s; its files are kept for an administrator to recover",
                         sandbox->problem);
    if (sandbox->state == STATE_REMOVED)
        return error_set(error, ERROR_NOT_FOUND, "the sandbox '%s' has been removed", sandbox->name);
    return true;
}

guint64 sandbox_own_setting(const Sandbox *sandbox, Setting setting) {
    GVariant *chosen = sandbox->record->settings;
    if (dict_has(chosen, SETTING_NAMES[setting]))
        return dict_number(chosen, SETTING_NAMES[setting]);
    if (setting == SETTING_AUTO_STOP && sandbox_is_ephemeral(sandbox))
        return QUANTITY_NONE;
    return setting_default_in(setting, plan_isolation(sandbox->record->plan));
}

GVariant *sandbox_unmet_isolation(const Sandbox *sandbox) {
    g_autoptr(GVariant) asked = dict_lookup(sandbox->record->project, "asks", "a{sv}");
    Isolation isolation = ISOLATION_VM;
    if (!asked)
        return NULL;
    isolation_parse(dict_string(asked, "isolation"), &isolation, NULL);
    return isolation > plan_isolation(sandbox->record->plan) ? g_steal_pointer(&asked) : NULL;
}

const char *path_from_workspace(const Sandbox *sandbox, const char *path) {
    const char *workspace = sandbox_workspace(sandbox);
    return path_within(path, workspace) && !path_within(workspace, path) ? path + strlen(workspace) + 1 : path;
}

const char *sandbox_home(const Sandbox *sandbox) {
    return sandbox->record->user->home;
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

char *throwaway_name(const char *id) {
    return g_strdup_printf("run-%.8s", id);
}

void sandboxes_count_unknown(int change) {
    unknown += change;
    fiber_cond_broadcast(&unknown_changed);
}

void sandboxes_await_known(gint64 deadline) {
    while (unknown > 0 && fiber_cond_wait(&unknown_changed, deadline))
        continue;
}

void sandboxes_await_reconciled(void) {
    static gint64 deadline;
    if (!deadline)
        deadline = deadline_in(3 * SECONDS);
    sandboxes_await_known(deadline);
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
        if (!str_equal(sandbox_project(sandbox), folder) || sandbox_is_ephemeral(sandbox) || sandbox->record->aside)
            continue;
        /* The one that was made without a name stays the folder's own, whatever named ones join it. */
        if (sandbox->record->unnamed)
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

bool sandbox_is_reviewed(const Sandbox *sandbox) {
    return sandbox->record->reviewed;
}

bool apply_is_interrupted(const Sandbox *sandbox) {
    return sandbox->record->applying->len > 0;
}
