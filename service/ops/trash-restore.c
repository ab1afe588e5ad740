#include "service/ops/trash-restore.h"

#include "common/base/text.h"
#include "service/lifecycle/archive.h"
#include "service/lifecycle/timers.h"
#include "service/model/audit.h"
#include "service/model/rules.h"
#include "service/model/store.h"
#include "service/net/ports.h"
#include "service/ops/take-back.h"
#include "service/ops/trash.h"
#include "service/policy/admission.h"
#include "service/policy/policy.h"
#include "service/storage/tree.h"

static bool policy_admit(Sandbox *sandbox, const Request *request, GError **error) {
    g_autoptr(GPtrArray) weakenings = sandbox_weakenings(sandbox);
    g_autoptr(GPtrArray) approved = list_new();
    if (!policy_check_present(error) || !weakenings_admit(request, weakenings, approved, error))
        return false;
    weakenings_record(sandbox, approved);
    if (!admission_check_template(sandbox->record->template, error))
        return false;
    return root_admit(sandbox, error);
}

/* A part of a sandbox comes back beside that sandbox, so it is named as a fork would be. */
static char *name_choose(const TrashEntry *entry, const char *given, GError **error) {
    const char *wanted = given ? given : entry->name;
    if (!sandboxes_find_name(entry->owner, wanted))
        return g_strdup(wanted);
    if (given || entry->kind == TRASH_RM || entry->kind == TRASH_RUN) {
        error_format(
            error, ERROR_CONFLICT,
            "you already have a sandbox named '%s': give another name, as in `sandboxctl trash restore %s NEW`", wanted,
            entry->name);
        return NULL;
    }
    for (unsigned n = 1;; n++) {
        g_autofree char *name = g_strdup_printf("%.*s-%u", NAME_LIMIT - 5, wanted, n);
        if (!sandboxes_find_name(entry->owner, name))
            return g_steal_pointer(&name);
    }
}

static const Sandbox *port_holder(uid_t owner, guint16 host_port) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        g_autoptr(GVariant) wanted = g_variant_ref_sink(ports_wanted(sandboxes->pdata[i]));
        g_autoptr(GPtrArray) ports = dicts_unpack(wanted);
        for (unsigned j = 0; j < ports->len; j++)
            if (dict_number(ports->pdata[j], "host-port") == host_port ||
                dict_number(ports->pdata[j], "last") == host_port)
                return sandboxes->pdata[i];
    }
    return NULL;
}

static void ports_yield(Sandbox *sandbox, GPtrArray *notices) {
    g_autoptr(GPtrArray) rules = rules_own(sandbox);

    for (unsigned i = rules->len; i-- > 0;) {
        guint16 host_port = 0;
        guint16 port = 0;
        if (str_equal(dict_string(rules->pdata[i], "kind"), "publish"))
            publication_parse(dict_string(rules->pdata[i], "rule"), &host_port, &port, NULL);
        const Sandbox *holder = host_port ? port_holder(sandbox->owner, host_port) : NULL;
        if (!holder)
            continue;
        g_ptr_array_add(notices, g_strdup_printf("port %u is no longer published: '%s' has the host's port %u now",
                                                 port, holder->name, host_port));
        g_ptr_array_remove_index(rules, i);
    }
    rules_store(sandbox, rules);
    g_ptr_array_set_size(sandbox->record->ports, 0);
}

/* Commands without a name must go on meaning the sandbox that they mean now. */
static void folder_yield(Sandbox *sandbox, GPtrArray *notices) {
    const Sandbox *resident = sandboxes_find_folder(sandbox->owner, sandbox_workspace(sandbox), NULL);
    if (!resident || sandbox_is_ephemeral(sandbox) || sandbox->record->aside)
        return;
    if (resident->record->unnamed && !sandbox->record->unnamed)
        return;
    g_ptr_array_add(notices,
                    g_strdup_printf("'%s' stays its folder's sandbox, so use this one by name", resident->name));
    sandbox->record->aside = true;
}

static void record_renew(Sandbox *sandbox, const TrashEntry *entry, const char *name, GPtrArray *notices) {
    gint64 now = g_get_real_time();
    rules_end_run(sandbox);
    ports_yield(sandbox, notices);
    folder_yield(sandbox, notices);
    if (sandbox_is_ephemeral(sandbox)) {
        sandbox->record->ephemeral = false;
        sandbox->record->aside = true;
    }
    /* The placeholders that its files may have were derived from its ID. */
    if (!sandbox->record->salt)
        string_set(&sandbox->record->salt, entry->id);
    /* The next daemon would take it for a creation that was interrupted. */
    if (!sandbox->record->started_at)
        sandbox->record->started_at = now;
    /* Its timers start afresh, or one might delete it at once. */
    string_set(&sandbox->record->name, name);
    sandbox->record->stopped_at = now;
    string_set(&sandbox->record->paused, "");
}

static void restore_audit(Sandbox *sandbox, const TrashEntry *entry, const Caller *caller) {
    audit(sandbox, EVENT_TRASH,
          dict_new("action", value_text("restored"), "entry", value_text(entry->id), "caller-uid",
                   value_number(caller->uid), NULL),
          "restored from the trash, where it was '%s'", entry->name);
}

/* The record is written while the folder is still in the trash, so a crash leaves either the entry or the sandbox. */
static bool sandbox_move_back(Sandbox *sandbox, TrashEntry *entry, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
    sandbox_join(sandbox, STATE_NEW);
    /* Its files count as the entry's until they have moved. */
    sandbox->usage.disk = 0;
    if (!store_write_record(entry->folder, sandbox->record, error) || !trash_take(entry, sandbox->folder, error)) {
        sandbox_enter(sandbox, STATE_REMOVED);
        return false;
    }
    sandbox->usage.disk = entry->own_size;
    sandbox->usage.disk_stale = true;
    store_sync(sandbox, NULL);
    trees_sweep(sandbox);
    bool archived = archive_reconcile(sandbox);
    sandbox_enter_rest(sandbox);
    if (archived)
        sandbox_enter(sandbox, STATE_ARCHIVED);
    timers_sync(sandbox);
    return true;
}

static Sandbox *whole_restore(TrashEntry *entry, Record *record, const Request *request, GPtrArray *notices,
                              GError **error) {
    g_autofree char *id = id_generate();
    g_autoptr(Sandbox) sandbox = sandbox_blank(entry->owner, id);
    sandbox_take_record(sandbox, coded_ref(record));
    if (!policy_admit(sandbox, request, error) || !admission_check_count(entry->owner, error)) {
        g_prefix_error(error, "'%s' stays in the trash: ", entry->name);
        return NULL;
    }
    /* From here nothing waits until the sandbox has its name. */
    g_autofree char *name = name_choose(entry, dict_string(request->options, "name"), error);
    if (!name)
        return NULL;
    record_renew(sandbox, entry, name, notices);
    if (!sandbox_move_back(sandbox, entry, error))
        return NULL;
    if (entry->undone > 0)
        base_take_back(sandbox, entry->undone);
    const char *template = sandbox->record->template;
    const char *project = sandbox_project(sandbox);
    audit(sandbox, EVENT_CREATE, dict_new("template", value_text(template), "workspace", value_bytes(project), NULL),
          "created from the trash for %s", project ? project : "no project");
    return g_steal_pointer(&sandbox);
}

/* It can't run, but its files no longer expire. */
static Sandbox *damaged_restore(TrashEntry *entry, const GError *damage, GPtrArray *notices, GError **error) {
    g_autoptr(Sandbox) place = sandbox_blank(entry->owner, entry->id);
    if (!admission_check_count(entry->owner, error) || !trash_take(entry, place->folder, error))
        return NULL;
    Sandbox *sandbox = store_join_damaged(entry->owner, entry->id, damage->message);
    g_ptr_array_add(notices, g_strdup_printf("%s; an administrator can copy its files out", sandbox->problem));
    return sandbox;
}

static Sandbox *entry_restore(TrashEntry *entry, const Request *request, GPtrArray *notices, GError **error) {
    g_autoptr(GError) damage = NULL;
    g_autoptr(Record) record = store_read_record(entry->folder, &damage);
    entry->restoring = true;
    Sandbox *sandbox =
        record ? whole_restore(entry, record, request, notices, error) : damaged_restore(entry, damage, notices, error);
    entry->restoring = false;
    if (sandbox)
        restore_audit(sandbox, entry, request->caller);
    return sandbox;
}

Sandbox *trash_restore(const char *name, const Request *request, GPtrArray *notices, GError **error) {
    const char *given = dict_string(request->options, "name");
    if ((given && !name_check("sandbox", given, error)) || !request_authorize(request, ACTION_CREATE, error))
        return NULL;
    g_autoptr(GPtrArray) entries = trash_named(request->caller->uid, name, error);
    if (!entries)
        return NULL;
    TrashEntry *entry = entries->pdata[entries->len - 1];
    if (entry->restoring) {
        error_format(error, ERROR_BUSY, "'%s' is being restored already", entry->name);
        return NULL;
    }
    if (entries->len > 1)
        g_ptr_array_add(notices, g_strdup_printf("that was the latest of %u entries named '%s'; `sandboxctl trash` "
                                                 "lists the others",
                                                 entries->len, entry->name));
    return entry_restore(entry, request, notices, error);
}
