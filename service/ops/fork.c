#include "service/ops/fork.h"

#include "common/base/text.h"
#include "service/lifecycle/lifecycle.h"
#include "service/lifecycle/timers.h"
#include "service/model/labels.h"
#include "service/model/store.h"
#include "service/ops/capture.h"
#include "service/ops/derive.h"
#include "service/ops/snapshot.h"
#include "service/storage/disk.h"
#include "service/storage/tree.h"

#define FORKS_LIMIT 256
#define STARTS_AT_ONCE 4

/* The name itself for one fork, and otherwise the first free NAME-N. */
static char *fork_name(const Sandbox *parent, GVariant *options, GError **error) {
    const char *given = dict_string(options, "name");
    if (given && !name_check("sandbox", given, error))
        return NULL;
    if (given && !dict_has(options, "count") && sandboxes_find_name(parent->owner, given)) {
        error_format(error, ERROR_CONFLICT, "you already have a sandbox named '%s'", given);
        return NULL;
    }
    if (given && !dict_has(options, "count"))
        return g_strdup(given);
    for (unsigned n = 1;; n++) {
        g_autofree char *name = g_strdup_printf("%.*s-%u", NAME_LIMIT - 5, given ? given : parent->name, n);
        if (!sandboxes_find_name(parent->owner, name))
            return g_steal_pointer(&name);
    }
}

/* trees may lack a workspace, which the first fork then freezes for them all. */
static Sandbox *fork_make(const Sandbox *parent, const Record *record, GPtrArray *trees, const Request *request,
                          GPtrArray *notices, GError **error) {
    g_autofree char *name = quota_check_new(parent->owner, error) ? fork_name(parent, request->options, error) : NULL;
    if (!name)
        return NULL;
    g_autoptr(Sandbox) sandbox = derive_register(parent, name, "fork", coded_copy(record));
    sandbox->record->reviewed = sandbox_project(sandbox) != NULL;
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    for (unsigned i = 0; i < trees->len; i++)
        tree_install(sandbox, trees->pdata[i]);
    bool ready = !sandbox_is_reviewed(sandbox) || trees_hold_project(trees) ||
                 trees_freeze_project(sandbox, request->caller, notices, error);
    g_ptr_array_set_size(trees, 0);
    g_ptr_array_extend_and_steal(trees, coded_list_copy(sandbox->record->trees));
    gint64 now = g_get_real_time();
    sandbox->record->started_at = now;
    sandbox->record->stopped_at = now;
    if (!ready || !store_create(sandbox, error)) {
        sandbox_remove_locked(sandbox, NULL, "fork failed", NULL);
        return NULL;
    }
    sandbox_enter_rest(sandbox);
    timers_sync(sandbox);
    return g_steal_pointer(&sandbox);
}

static bool forks_make(const Sandbox *parent, const Record *record, GPtrArray *trees, const Request *request,
                       GPtrArray *forks, guint64 count, GPtrArray *notices, GError **error) {
    while (forks->len < count) {
        Sandbox *made = fork_make(parent, record, trees, request, notices, error);
        if (!made && forks->len > 0)
            return error_prefix(error, "only %u of the forks were made: ", forks->len);
        if (!made)
            return false;
        g_ptr_array_add(forks, made);
    }
    return true;
}

typedef struct {
    GPtrArray *forks;
    unsigned next;
    const Caller *caller;
    GPtrArray *notices;
} Starting;

static void starts_main(void *data) {
    Starting *starting = data;
    while (starting->next < starting->forks->len) {
        Sandbox *fork = starting->forks->pdata[starting->next++];
        g_autoptr(GError) error = NULL;
        if (!sandbox_start(fork, starting->caller, starting->notices, &error))
            g_ptr_array_add(starting->notices,
                            g_strdup_printf("'%s' is %s: %s", fork->name, state_name(fork->state), error->message));
    }
}

/* One that can't start now, as under a limit on running sandboxes, goes on with its first command. */
static void forks_start(GPtrArray *forks, const Caller *caller, GPtrArray *notices) {
    Starting starting = {forks, 0, caller, notices};
    Subtask starters[STARTS_AT_ONCE] = {0};
    for (size_t i = 0; i < STARTS_AT_ONCE; i++)
        subtask_begin(&starters[i], starts_main, &starting);
    for (size_t i = 0; i < STARTS_AT_ONCE; i++)
        subtask_join(&starters[i]);
}

/* If the memory no longer fits this machine, the first fork shows that, and none is left. */
static bool memory_try(Sandbox *fork, const Caller *caller, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&fork->lock);
    g_autoptr(GError) failure = NULL;
    if (sandbox_start_locked(fork, caller, -1, &failure) || !fork->misfit)
        return true;
    error_format(error, ERROR_UNSUPPORTED,
                 "no fork can go on from the snapshot's memory: %s. With --cold, they boot from its files",
                 fork->misfit);
    sandbox_remove_locked(fork, NULL, "fork failed", NULL);
    return false;
}

static bool request_check(const Sandbox *parent, const Request *request, guint64 count, GError **error) {
    g_autofree char *first = fork_name(parent, request->options, error);
    if (!first)
        return false;
    if (count == 0 || count > FORKS_LIMIT)
        return error_set(error, ERROR_LIMIT, "--count must be from 1 to %d", FORKS_LIMIT);
    if (!sandbox_check_usable(parent, error))
        return false;
    return derive_admit(parent, request, error);
}

/* *trees are those to start from. */
static Record *source_take(Sandbox *parent, GVariant *options, GPtrArray **trees, GError **error) {
    const char *label = dict_string(options, "label");
    g_autoptr(FiberLock) held = label ? NULL : sandbox_claim(parent);
    g_autoptr(Snapshot) snapshot = label ? snapshot_find(parent, label, error) : NULL;
    if (label && !snapshot)
        return NULL;
    *trees = snapshot ? coded_list_copy(snapshot->trees) : trees_capture(parent, false, error);
    layers_collect(parent->owner);
    if (!*trees)
        return NULL;
    Record *record = derive_fork_record(parent);
    if (snapshot && snapshot->memory && !dict_flag(options, "cold")) {
        record->memory = coded_copy(snapshot->memory);
        record->memory->forked = true;
    }
    return record;
}

GPtrArray *sandbox_fork(Sandbox *parent, const Request *request, GPtrArray *notices, GError **error) {
    guint64 count = dict_has(request->options, "count") ? dict_number(request->options, "count") : 1;
    if (!request_check(parent, request, count, error))
        return NULL;
    g_auto(GStrv) given = dict_strings(request->options, "set-label");
    g_autoptr(GPtrArray) labels = labels_edit(parent->record->labels, NULL, (const char *const *)given, error);
    if (!labels)
        return NULL;
    g_autoptr(LayerHold) hold = layers_hold(parent->owner);
    g_autoptr(GPtrArray) trees = NULL;
    g_autoptr(Record) record = source_take(parent, request->options, &trees, error);
    g_autoptr(GPtrArray) forks = g_ptr_array_new_with_free_func((GDestroyNotify)sandbox_unref);
    if (!record)
        return NULL;
    list_take(&record->labels, g_steal_pointer(&labels));
    if (!forks_make(parent, record, trees, request, forks, 1, notices, error))
        return NULL;
    if (record->memory && !memory_try(forks->pdata[0], request->caller, error))
        return NULL;
    if (!forks_make(parent, record, trees, request, forks, count, notices, error))
        return NULL;
    if (record->memory)
        forks_start(forks, request->caller, notices);
    return g_steal_pointer(&forks);
}
