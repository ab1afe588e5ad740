#include "service/ops/describe.h"

#include "common/base/flat-dict.h"
#include "service/audit/programs.h"
#include "service/lifecycle/timers.h"
#include "service/model/labels.h"
#include "service/model/operation.h"
#include "service/model/rules.h"
#include "service/net/ports.h"
#include "service/net/rules.h"
#include "service/ops/isolate.h"
#include "service/policy/admission.h"
#include "service/policy/limits.h"
#include "service/policy/policy.h"
#include "service/storage/checkpoint.h"
#include "service/storage/disk.h"

static GVariant *shares_describe(const Plan *plan, bool writable) {
    g_autoptr(GPtrArray) paths = list_new();
    for (unsigned i = 0; i < plan->shares->len; i++) {
        const Share *share = plan->shares->pdata[i];
        if (share->writable == writable)
            list_add(paths, share->path);
    }
    return value_bytes_list(list_strv(paths));
}

static GVariant *rules_list(const Sandbox *sandbox, const char *kind) {
    g_autoptr(GPtrArray) all = rules_of_kind(sandbox, kind);
    return value_texts(list_strv(all));
}

static GVariant *registries_describe(const Plan *plan) {
    g_autoptr(GPtrArray) aliases = list_new();
    for (unsigned i = 0; i < plan->rules->len; i++)
        if (dict_has(plan->rules->pdata[i], "alias"))
            list_add_unique(aliases, dict_string(plan->rules->pdata[i], "alias"));
    return value_texts(list_strv(aliases));
}

static GVariant *project_describe(const Sandbox *sandbox) {
    GVariant *project = sandbox->record->project;
    return value_text(!dict_has(project, "hash") && !dict_flag(project, "seen") ? NULL
                      : dict_flag(project, "trusted")                           ? "trusted"
                                                                                : "untrusted");
}

/* QUANTITY_NONE stands for "never" and "unlimited". */
static GVariant *seconds_describe(const Sandbox *sandbox, Setting setting) {
    guint64 usec = sandbox_setting(sandbox, setting);
    return value_number(usec == QUANTITY_NONE ? usec : (usec + SECONDS - 1) / SECONDS);
}

static GVariant *timers_describe(const Sandbox *sandbox) {
    return flat_dict_new("auto-stop", seconds_describe(sandbox, SETTING_AUTO_STOP), "auto-archive",
                         seconds_describe(sandbox, SETTING_AUTO_ARCHIVE), "auto-delete",
                         seconds_describe(sandbox, SETTING_AUTO_DELETE), "max-lifetime",
                         seconds_describe(sandbox, SETTING_MAX_LIFETIME), NULL);
}

static GVariant *limits_describe(const Sandbox *sandbox) {
    return flat_dict_new("memory", value_number(sandbox_setting(sandbox, SETTING_MEMORY)), "cpu-percent",
                         value_number(sandbox_setting(sandbox, SETTING_CPUS)), "tasks",
                         value_number(sandbox_setting(sandbox, SETTING_TASKS)), "disk",
                         value_number(sandbox_setting(sandbox, SETTING_DISK)), NULL);
}

static GVariant *usage_describe(const Sandbox *sandbox) {
    return flat_dict_new("cpu-usec", value_number(backend_of(sandbox)->cpu_time(sandbox)), "memory",
                         value_number(backend_of(sandbox)->memory(sandbox)), "tasks",
                         value_number(backend_of(sandbox)->tasks(sandbox)), "disk",
                         value_number(disk_own_total(sandbox)), "traffic", value_number(sandbox->usage.traffic),
                         "checkpoints", value_number(checkpoints_size(sandbox)), NULL);
}

/* A damaged record doesn't say which it is. */
static GVariant *isolation_describe(const Sandbox *sandbox) {
    return value_text(sandbox->state == STATE_DAMAGED ? NULL : ISOLATION_NAMES[plan_isolation(sandbox->record->plan)]);
}

static GVariant *accelerator_describe(const Sandbox *sandbox) {
    if (plan_isolation(sandbox->record->plan) != ISOLATION_VM)
        return NULL;
    return value_text(sandbox_is_emulated(sandbox) ? "emulate" : "kvm");
}

static GVariant *workspace_describe(const Sandbox *sandbox) {
    const char *project = sandbox_project(sandbox);
    return value_bytes(project ? project : "");
}

static GVariant *started_describe(const Sandbox *sandbox) {
    return sandbox_is_up(sandbox) ? value_number((guint64)(sandbox->record->started_at / SECONDS)) : NULL;
}

GVariant *sandbox_describe(Sandbox *sandbox) {
    const Plan *plan = sandbox->record->plan;
    g_autoptr(GPtrArray) weakened = sandbox_weakenings(sandbox);
    GVariant *image = sandbox->record->image;

    g_autoptr(GVariant) proxy = proxy_in_force(sandbox);
    g_autofree char *proxy_place = proxy_describe(proxy);
    g_autofree char *path = sandbox_bus_path(sandbox);

    g_autoptr(GPtrArray) unenforced = limits_unenforced(sandbox);
    const char *operation = operation_under_way(sandbox);
    g_autofree char *job = operation ? operation_bus_path(sandbox) : NULL;
    const char *template = sandbox->record->template;

    GVariant *programs = programs_describe(sandbox);
    GPtrArray *verifications = sandbox->record->verifications;
    return flat_dict_new("name", value_text(sandbox->name),                                           //
                         "workspace-mode", value_text(sandbox_workspace_mode(sandbox)),               //
                         "parent", value_text(sandbox->record->parent),                               //
                         "hidden", value_bytes_list(list_strv(sandbox->record->hidden)),              //
                         "checkpoints", value_flag(sandbox_has_checkpoints(sandbox)),                 //
                         "checkpoint-problem", value_text(checkpoints_problem(sandbox)),              //
                         "checkpointing", checkpoint_is_slow(sandbox) ? value_flag(true) : NULL,      //
                         "uncovered", checkpoints_describe_uncovered(sandbox),                        //
                         "verifications", dicts_pack(verifications),                                  //
                         "id", value_text(sandbox->id),                                               //
                         "state", value_text(state_name(sandbox->state)),                             //
                         "template", value_text(template ? template : ""),                            //
                         "workspace", workspace_describe(sandbox),                                    //
                         "labels", labels_describe(sandbox->record->labels),                          //
                         "unit", value_text(sandbox->units.service),                                  //
                         "slice", value_text(sandbox->units.slice),                                   //
                         "leader", value_number((guint64)backend_of(sandbox)->leader(sandbox)),       //
                         "owner-uid", value_number(sandbox->owner),                                   //
                         "created", value_number(sandbox->record->created),                           //
                         "started", started_describe(sandbox),                                        //
                         "ephemeral", value_flag(sandbox_is_ephemeral(sandbox)),                      //
                         "commands", value_number(g_hash_table_size(sandbox->processes)),             //
                         "programs", programs,                                                        //
                         "program-count", programs_count(sandbox),                                    //
                         "audit-programs", value_text(AUDIT_PROGRAMS_NAMES[policy_audit_programs()]), //
                         "network", value_text(MODE_NAMES[mode_in_force(sandbox)]),                   //
                         "deny", rules_list(sandbox, "deny"),                                         //
                         "host-ports", rules_list(sandbox, "host-port"),                              //
                         "ports", ports_describe(sandbox, false),                                     //
                         "proxy", value_text(proxy_place),                                            //
                         "project", project_describe(sandbox),                                        //
                         "allow", rules_list(sandbox, "allow"),                                       //
                         "registries", registries_describe(plan),                                     //
                         "ask", rules_list(sandbox, "ask"),                                           //
                         "allow-push", rules_list(sandbox, "allow-push"),                             //
                         "secrets", rules_list(sandbox, "secret"),                                    //
                         "ssh-keys", rules_list(sandbox, "ssh-key"),                                  //
                         "read-only", shares_describe(plan, false),                                   //
                         "read-write", shares_describe(plan, true),                                   //
                         "image", value_text(dict_string(image, "name")),                             //
                         "image-digest", value_text(dict_string(image, "digest")),                    //
                         "isolation", isolation_describe(sandbox),                                    //
                         "accelerator", accelerator_describe(sandbox),                                //
                         "containers", value_flag(plan->containers),                                  //
                         "devices", value_bytes_list(list_strv(plan->devices)),                       //
                         "services", dicts_pack(plan->services),                                      //
                         "pending", sandbox->record->pending ? value_flag(true) : NULL,               //
                         "weakened", value_texts(list_strv(weakened)),                                //
                         "path", g_variant_new_object_path(path),                                     //
                         "volumes", value_bytes_list(list_strv(plan->volumes)),                       //
                         "timers", timers_describe(sandbox),                                          //
                         "next", timers_describe_next(sandbox),                                       //
                         "limits", limits_describe(sandbox),                                          //
                         "unenforced", value_texts(list_strv(unenforced)),                            //
                         "usage", usage_describe(sandbox),                                            //
                         "operation", value_text(operation),                                          //
                         "job", job ? g_variant_new_object_path(job) : NULL,                          //
                         "paused-by",
                         value_text(sandbox->state == STATE_PAUSED ? sandbox->record->paused : NULL), //
                         "problem", value_text(sandbox->problem), NULL);
}

/* False for a key that takes the whole description. */
static bool part_describe(Sandbox *sandbox, const char *key, GVariant **value) {
    if (str_equal(key, "name")) {
        *value = value_text(sandbox->name);
    } else if (str_equal(key, "state")) {
        *value = value_text(state_name(sandbox->state));
    } else if (str_equal(key, "template")) {
        *value = value_text(sandbox->record->template ? sandbox->record->template : "");
    } else if (str_equal(key, "workspace")) {
        *value = workspace_describe(sandbox);
    } else if (str_equal(key, "labels")) {
        *value = labels_describe(sandbox->record->labels);
    } else if (str_equal(key, "id")) {
        *value = value_text(sandbox->id);
    } else if (str_equal(key, "created")) {
        *value = value_number(sandbox->record->created);
    } else if (str_equal(key, "started")) {
        *value = started_describe(sandbox);
    } else if (str_equal(key, "workspace-mode")) {
        *value = value_text(sandbox_workspace_mode(sandbox));
    } else if (str_equal(key, "isolation")) {
        *value = isolation_describe(sandbox);
    } else if (str_equal(key, "parent")) {
        *value = value_text(sandbox->record->parent);
    } else if (str_equal(key, "owner-uid")) {
        *value = value_number(sandbox->owner);
    } else if (str_equal(key, "ephemeral")) {
        *value = value_flag(sandbox_is_ephemeral(sandbox));
    } else if (str_equal(key, "operation")) {
        *value = value_text(operation_under_way(sandbox));
    } else if (str_equal(key, "ports")) {
        *value = ports_describe(sandbox, false);
    } else if (str_equal(key, "read-write")) {
        *value = shares_describe(sandbox->record->plan, true);
    } else if (str_equal(key, "search-path")) {
        char **env = (char **)list_strv(sandbox->record->plan->env);
        *value = value_bytes(sandbox->record->image ? NULL : g_environ_getenv(env, "PATH"));
    } else if (str_equal(key, "path")) {
        g_autofree char *path = sandbox_bus_path(sandbox);
        *value = g_variant_new_object_path(path);
    } else {
        return false;
    }
    return true;
}

GVariant *sandbox_describe_some(Sandbox *sandbox, const char *const *keys) {
    g_autoptr(GVariant) whole = NULL;
    g_autoptr(GPtrArray) entries = g_ptr_array_new();
    for (; *keys; keys++) {
        GVariant *value = NULL;
        g_autoptr(GVariant) found = NULL;
        if (!part_describe(sandbox, *keys, &value)) {
            whole = whole ? whole : g_variant_ref_sink(sandbox_describe(sandbox));
            value = found = dict_lookup(whole, *keys, NULL);
        }
        if (value)
            g_ptr_array_add(entries, dict_entry_new(*keys, value));
    }
    return dict_from_entries(entries);
}
